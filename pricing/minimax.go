package pricing

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
)

const maxMinimaxValues = 2000

// The minimax mechanism solves a linear program with 2KT variables, but needs no
// solver. Buying late is best, so type k is described by her discounted
// quantity X_k, and she pays v_j a unit for the part between X_{j−1} and X_j.
// With W(z) the time at which weight z is left, her regret is
//
//	Σ_{j≤k} (v_j − v_{j−1}) · W(X_k − X_{j−1}).
//
// For a trial regret, give each type in turn the least quantity that meets it.
// The optimum is the least regret for which the last quantity fits in the total
// weight. The quantities of low types underflow, and differences between close
// types would cancel, so the differences themselves are kept, as logarithms.
type minimax struct {
	discount *Discount
	values   []float64
	rises    []float64 // v_j − v_{j−1}
	logAbove []float64 // log(X_k − X_{j−1}), for the latest type k
}

const minimaxTolerance = 1e-14

func solveMinimax(ctx context.Context, d *design, o *MechanismOptions) (*Direct, error) {
	values, err := minimaxGrid(o.Values, d.maxValue)
	if err != nil {
		return nil, err
	}
	m := &minimax{discount: d.assumed, values: values, rises: slices.Clone(values)}
	for j := 1; j < len(values); j++ {
		m.rises[j] -= values[j-1]
	}
	var trials int64
	excess := func(regret float64) float64 {
		trials++
		option.Report(o.Progress, "minimax", trials, 0)
		m.logAbove = m.logAbove[:0]
		for range values {
			if m.addType(regret); ctx.Err() != nil {
				return 0
			}
		}
		return m.logAbove[0] - math.Log(d.assumed.Total())
	}
	// The tariff is one mechanism, so its regret bounds the optimum.
	sums := d.assumed.block(0, d.assumed.rounds)
	bound := (sums.first/sums.weight - 0.5) * values[len(values)-1]
	regret := numeric.Crossing(excess, 0, bound, minimaxTolerance)

	direct := &Direct{Values: values}
	m.logAbove = m.logAbove[:0]
	for range values {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		m.addType(regret)
		direct.Paths = append(direct.Paths, m.path())
	}
	return direct, nil
}

func minimaxGrid(values []float64, maxValue float64) ([]float64, error) {
	if values == nil {
		values = make([]float64, 100)
		for k := range values {
			values[k] = float64(k+1) / 100 * maxValue
		}
		return values, nil
	}
	if err := cmp.Or(
		check.NotEmpty(pkg, "Values", len(values)),
		check.Limit(pkg, "the number of Values", maxMinimaxValues, len(values)),
		check.Each(pkg, "Values", values, checkScale),
		checkIncreasing("Values", values),
	); err != nil {
		return nil, err
	}
	return slices.Clone(values), check.Within(pkg, "the last of Values", values[len(values)-1], 0, maxValue)
}

// addType gives the next type the least quantity that keeps her within regret.
// It searches over the time at which her own share of that quantity starts.
func (m *minimax) addType(regret float64) {
	k, d := len(m.logAbove), m.discount
	slack := func(start float64) float64 {
		logOwn, sum := d.logLeftAt(start), m.rises[k]*start
		for j, logAbove := range m.logAbove {
			sum += m.rises[j] * d.timeAt(numeric.LogAdd(logAbove, logOwn))
		}
		return regret - sum
	}
	rounds := float64(d.rounds)
	start := numeric.Crossing(slack, min(rounds, regret/m.values[k]), min(rounds, regret/m.rises[k]), minimaxTolerance)
	logOwn := d.logLeftAt(start)
	for j := range m.logAbove {
		m.logAbove[j] = numeric.LogAdd(m.logAbove[j], logOwn)
	}
	m.logAbove = append(m.logAbove, logOwn)
}

// path returns the contracts of the latest type. She buys from the first of
// her times on, and at the j-th her price rises to v_j.
func (m *minimax) path() []Run {
	var path []Run
	var t int64
	var steady Contract // the contract once the rises so far are in force
	for j := 0; j < len(m.logAbove); {
		round := max(t, int64(m.discount.timeAt(m.logAbove[j])))
		if round >= m.discount.rounds {
			break
		}
		path = extend(path, steady, round-t)
		partial := steady
		for ; j < len(m.logAbove); j++ {
			share := min(1, float64(round+1)-m.discount.timeAt(m.logAbove[j]))
			if share <= 0 {
				break
			}
			partial.Quantity = max(partial.Quantity, share)
			partial.Payment += share * m.rises[j]
			steady = Contract{1, m.values[j]}
		}
		path, t = extend(path, partial, 1), round+1
	}
	return extend(path, steady, m.discount.rounds-t)
}
