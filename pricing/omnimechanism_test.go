package pricing_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
	"github.com/quoin/quoin/pricing"
)

const blind, shown = 0, 1

// trueLaw gives the chance of each outcome and answer in the simulated team.
func trueLaw(x []float64, arm int) (law [2][2]float64) {
	positive, ai := 1/(1+math.Exp(-6*(x[0]-0.5))), int(math.Round(x[0]))
	for outcome, chance := range []float64{1 - positive, positive} {
		right, copies := 0.6+0.35*x[1], 0.0
		if arm == shown && x[1] <= 0.5 {
			right = 0.85
		} else if arm == shown {
			copies = 0.6
		}
		law[outcome][ai] += chance * copies
		law[outcome][outcome] += chance * (1 - copies) * right
		law[outcome][1-outcome] += chance * (1 - copies) * (1 - right)
	}
	return law
}

func simulateLog(rows int, seed uint64) *pricing.Consultations {
	rng, features := rand.New(rand.NewPCG(seed, 1)), mat.NewDense(rows, 2, nil)
	log := &pricing.Consultations{Features: features}
	for i := range rows {
		x := []float64{rng.Float64(), rng.Float64()}
		features.SetRow(i, x)
		arm, propensity := shown, 0.2+0.6*x[1]
		if rng.Float64() > propensity {
			arm, propensity = blind, 1-propensity
		}
		law, cell := trueLaw(x, arm), 0
		for u := rng.Float64(); cell < 3 && u > law[cell/2][cell%2]; cell++ {
			u -= law[cell/2][cell%2]
		}
		log.Arms, log.Propensities = append(log.Arms, arm), append(log.Propensities, propensity)
		log.Outcomes, log.Answers = append(log.Outcomes, cell/2), append(log.Answers, cell%2)
	}
	return log
}

func alarmTask(falseAlarm, cost float64) pricing.Task {
	return pricing.Task{Loss: mat.NewDense(2, 2, []float64{0, 1 - falseAlarm, falseAlarm, 0}), Costs: []float64{cost, cost}, FollowAnswer: true}
}

// trueRisks integrates the risk of m's decisions, and of the oracle's.
func trueRisks(m *pricing.Omnimechanism, falseAlarm, cost float64) (risk, oracle float64) {
	const side = 48
	task := alarmTask(falseAlarm, cost)
	for _, x0 := range midpoints(side) {
		for _, x1 := range midpoints(side) {
			x := []float64{x0, x1}
			law := trueLaw(x, blind)
			risks := []float64{(1 - falseAlarm) * (law[1][0] + law[1][1]), falseAlarm * (law[0][0] + law[0][1])}
			for arm := range 2 {
				law = trueLaw(x, arm)
				risks = append(risks, cost+falseAlarm*law[0][1]+(1-falseAlarm)*law[1][0])
			}
			d := must(m.Decide(x, task))
			if d.Ask {
				d.Action = 2 + d.Arm
			}
			risk, oracle = risk+risks[d.Action], oracle+slices.Min(risks)
		}
	}
	return risk / (side * side), oracle / (side * side)
}

func TestOneFitServesEveryTask(t *testing.T) {
	t.Run("few draws", func(t *testing.T) {
		checkExcess(t, 2000, 4, 0.015)
		if !testing.Short() {
			checkExcess(t, 20000, 2, 0.004)
		}
	})
	t.Run("many draws", func(t *testing.T) {
		testenv.Long(t)
		checkExcess(t, 2000, 40, 0.015)
		checkExcess(t, 20000, 10, 0.004)
	})
}

func checkExcess(t *testing.T, rows, draws int, limit float64) {
	excess := make([]float64, draws)
	for seed := range excess {
		m := must(simulateLog(rows, uint64(seed)).Fit(t.Context(), nil))
		for setting := range 12 {
			risk, oracle := trueRisks(m, 0.25*float64(1+setting/4), []float64{0, 0.02, 0.05, 0.1}[setting%4])
			if excess[seed] = max(excess[seed], risk-oracle); setting == 5 {
				near(t, "the oracle's risk", oracle, 0.070, 0.001)
			}
		}
	}
	near(t, fmt.Sprint("greatest excess with ", rows, " rows"), slices.Max(excess), 0, limit)
	t.Logf("%d rows, %d draws: mean %.4f, greatest %.4f", rows, draws, stat.Mean(excess, nil), slices.Max(excess))
}

func TestEvaluateAndAudit(t *testing.T) {
	train, fresh := simulateLog(2000, 1), simulateLog(8000, 2)
	m := must(train.Fit(t.Context(), nil))
	truth, _ := trueRisks(m, 0.5, 0.02)
	r := must(m.Evaluate(t.Context(), fresh, alarmTask(0.5, 0.02), nil))
	for _, e := range []quoin.Estimate{r.InversePropensity, r.DoublyRobust} {
		near(t, "risk", e.Value, truth, 4*e.StdErr)
		near(t, "standard error", e.StdErr, 0.002, 0.001)
	}
	near(t, "audit on its own rows", must(m.Audit(t.Context(), train, nil)), 2, 1)
	crude := must(train.Fit(t.Context(), &pricing.OmnimechanismOptions{MaxIterations: 1}))
	if own := must(crude.Audit(t.Context(), train, nil)); own <= 3 {
		t.Errorf("the audit gives %v to a fit that was cut short", own)
	}
	swapped := *fresh
	swapped.Arms = make([]int, len(fresh.Arms))
	for i, arm := range fresh.Arms {
		swapped.Arms[i] = 1 - arm
	}
	if good, bad := must(m.Audit(t.Context(), fresh, nil)), must(m.Audit(t.Context(), &swapped, nil)); bad < 5*good {
		t.Errorf("the audit gives %v with the arms swapped and %v without", bad, good)
	}

	var want float64
	for _, x0 := range midpoints(100) {
		for _, x1 := range midpoints(100) {
			with, without, ai := trueLaw([]float64{x0, x1}, shown), trueLaw([]float64{x0, x1}, blind), int(math.Round(x0))
			want += (with[0][ai] + with[1][ai] - without[0][ai] - without[1][ai]) / 1e4
		}
	}
	ai := make([]int, len(fresh.Arms))
	for i := range ai {
		ai[i] = int(math.Round(fresh.Features.At(i, 0)))
	}
	got := must(fresh.Impressionability(t.Context(), ai, shown, blind, nil))
	near(t, "impressionability", got.Value, want, 4*got.StdErr)
	near(t, "its standard error", got.StdErr, 0.011, 0.003)
}

func TestAskingDoesNotPayOnRealCards(t *testing.T) {
	if testing.Short() {
		t.Skip("fits five folds")
	}
	rows := realRows(t, "human_ai_cards.csv")
	features := func(row []string) []float64 {
		return []float64{parse(row[2]), float64(strings.Count(row[1], "A")), float64(strings.Count(row[1], "C"))}
	}
	var ours, aiAlone [12]float64
	for fold := range 5 {
		log, values := &pricing.Consultations{}, []float64{}
		for _, row := range rows {
			if arm := int(parse(row[6])); int(parse(row[0]))%5 != fold {
				values, log.Arms, log.Propensities = append(values, features(row)...), append(log.Arms, arm), append(log.Propensities, 0.5)
				log.Answers, log.Outcomes = append(log.Answers, int(parse(row[3+arm]))), append(log.Outcomes, int(parse(row[5])))
			}
		}
		log.Features = mat.NewDense(len(log.Arms), 3, values)
		m := must(log.Fit(t.Context(), nil))
		for setting := range ours {
			falseAlarm, cost := 0.25*float64(1+setting/4), []float64{0, 0.02, 0.05, 0.1}[setting%4]
			task, decisions := alarmTask(falseAlarm, cost), map[[2]string]*pricing.Decision{}
			for _, row := range rows {
				if int(parse(row[0]))%5 != fold {
					continue
				}
				key, outcome := [2]string(row[1:3]), int(parse(row[5]))
				if decisions[key] == nil {
					decisions[key] = must(m.Decide(features(row), task))
				}
				if d := decisions[key]; d.Ask {
					ours[setting] += cost + task.Loss.At(int(parse(row[3+d.Arm])), outcome)
				} else {
					ours[setting] += task.Loss.At(d.Action, outcome)
				}
				if parse(row[2]) > falseAlarm {
					aiAlone[setting] += task.Loss.At(1, outcome)
				} else {
					aiAlone[setting] += task.Loss.At(0, outcome)
				}
			}
		}
	}
	for setting := range ours {
		n := float64(len(rows))
		near(t, fmt.Sprint("risk in setting ", setting), ours[setting]/n, aiAlone[setting]/n, 0.002)
		t.Logf("setting %d: %.4f against %.4f", setting, ours[setting]/n, aiAlone[setting]/n)
	}
}

// Arm 2 always gives the next label, which is useless to follow and perfect as evidence.
func TestManyArmsAndLabels(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	log := &pricing.Consultations{Features: mat.NewDense(1800, 1, nil), Propensities: slices.Repeat([]float64{1.0 / 3}, 1800)}
	for i := range 1800 {
		arm, outcome := i%3, i/3%3
		log.Arms, log.Outcomes = append(log.Arms, arm), append(log.Outcomes, outcome)
		log.Answers = append(log.Answers, []int{rng.IntN(3), (outcome + rng.IntN(4)/3) % 3, (outcome + 1) % 3}[arm])
	}
	m, x := must(log.Fit(t.Context(), nil)), []float64{0}
	if d := must(m.Decide(x, pricing.Task{})); !d.Ask || d.Arm != 2 || !slices.Equal(d.Actions, []int{2, 0, 1}) {
		t.Errorf("got %+v, want to decode arm 2", d)
	}
	if d := must(m.Decide(x, pricing.Task{FollowAnswer: true})); !d.Ask || d.Arm != 1 {
		t.Errorf("got %+v, want to follow arm 1", d)
	}
	if d := must(m.Decide(x, pricing.Task{Costs: []float64{1, 1, 1}})); d.Ask {
		t.Errorf("got %+v, want to act alone", d)
	}
	near(t, "forecast", must(m.Forecast(x))[2].At(0, 1), 1.0/3, 1e-12)
}

func TestFitIgnoresRowOrderAndWorkers(t *testing.T) {
	log := simulateLog(1500, 1)
	features := log.Features.(*mat.Dense)
	features.Apply(func(_, _ int, x float64) float64 { return math.Round(10*x) / 10 }, features)
	before := must(must(log.Fit(t.Context(), &pricing.OmnimechanismOptions{Workers: 1})).MarshalBinary())
	log.Features = mat.NewDense(1500, 2, slices.Concat(features.RawMatrix().Data[1400:], features.RawMatrix().Data[:1400]))
	log.Propensities = slices.Concat(log.Propensities[700:], log.Propensities[:700])
	for _, column := range []*[]int{&log.Arms, &log.Answers, &log.Outcomes} {
		*column = slices.Concat((*column)[700:], (*column)[:700])
	}
	if after := must(must(log.Fit(t.Context(), &pricing.OmnimechanismOptions{Workers: 8})).MarshalBinary()); !bytes.Equal(before, after) {
		t.Error("the fits differ")
	}
}

// The squares of these features underflow before the squares of their sums do.
func TestTinyFeaturesGiveFiniteForecasts(t *testing.T) {
	for exponent := -170; exponent <= -155; exponent++ {
		log := simulateLog(500, 1)
		features := log.Features.(*mat.Dense)
		features.Scale(math.Pow10(exponent), features)
		m := new(pricing.Omnimechanism)
		if err := m.UnmarshalBinary(must(must(log.Fit(t.Context(), nil)).MarshalBinary())); err != nil {
			t.Fatalf("features of 1e%d: %v", exponent, err)
		}
		near(t, "total chance", mat.Sum(must(m.Forecast(features.RawRowView(0)))[0]), 1, 1e-12)
	}
}

func TestZeroPropensityIsClippedOnlyOnRequest(t *testing.T) {
	log := simulateLog(50, 1)
	log.Propensities[7] = 0
	if _, err := log.Fit(t.Context(), nil); !errors.Is(err, quoin.ErrOutOfRange) || !strings.Contains(err.Error(), "Propensities[7]") {
		t.Errorf("got %v, want an error that names the row", err)
	}
	log.MinPropensity = 0.1
	if _, err := log.Fit(t.Context(), nil); err != nil {
		t.Error(err)
	}
}
