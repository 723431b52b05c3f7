package sampling

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// A FlowMethod is a rule for the births of one step.
type FlowMethod int

// The rules. All become exact as the steps shrink.
const (
	FlowTauLeap   FlowMethod = iota // a Poisson number in each gap
	FlowBernoulli                   // at most one in each gap, so few steps give short sequences
	FlowEvents                      // one at a time, with a call of the model after each
)

// String returns the name of the method.
func (m FlowMethod) String() string { return option.Name(m, "tau_leap", "bernoulli", "events") }

// FlowOptions are the settings of [Flow.Sample].
type FlowOptions struct {
	Method FlowMethod

	// Steps divides the time. 0 means 100.
	Steps int

	// Motif holds elements that every sample contains, in order and unchanged.
	// Closed lists the gaps of it where nothing may be born. Gap g lies before
	// element g, so closing 1 to n−1 keeps n elements together.
	Motif  Sequence
	Closed []int

	// RateScale multiplies every rate. Nil means 1.
	RateScale *float64

	// MaxLength is a hard limit on the length. 0 means 4,096, which is the most.
	MaxLength int

	// Src seeds the draws. Nil means a fresh seed.
	Src rand.Source

	// Progress, if not nil, counts the finished sequences.
	Progress func(quoin.Progress)
}

// A FlowResult holds generated sequences.
type FlowResult struct {
	Sequences []Sequence

	// Truncated lists the sequences that lost a birth to MaxLength.
	Truncated []int
}

// Sample generates count sequences, at most 2²⁴. Each step moves the vectors by
// Euler's method and then inserts new elements. An error or a non-finite answer
// from the model stops the run with an error that names the step. If opts is nil,
// defaults are used.
func (f Flow) Sample(ctx context.Context, count int, opts *FlowOptions) (*FlowResult, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	r := flowRun{flowAsker: flowAsker{Flow: f}, FlowOptions: option.OrZero(opts)}
	r.Steps, r.MaxLength = cmp.Or(r.Steps, 100), cmp.Or(r.MaxLength, maxLength)
	err := cmp.Or(f.validate(), checkCount("count", count, 1<<24), checkCount("Steps", r.Steps, maxSamples),
		check.Within(pkg, "Method", r.Method, FlowTauLeap, FlowEvents), check.NonNegative(pkg, "RateScale", valueOr(r.RateScale, 1)),
		during(f.checkSequence(r.Motif), "Motif"), check.Within(pkg, "MaxLength", r.MaxLength, r.Motif.Len(), maxLength),
		check.Each(pkg, "Closed", r.Closed, func(pkg, name string, gap int) error { return check.Within(pkg, name, gap, 0, r.Motif.Len()) }))
	if err != nil {
		return nil, err
	}
	seed, result := parallel.NewSeed(r.Src), new(FlowResult)
	for done := 0; done < count; done = len(result.Sequences) {
		group := make([]*growth, min(f.batchSize(r.MaxLength), count-done))
		for i := range group {
			group[i] = r.start(seed.Stream(done + i))
		}
		for step := range r.Steps {
			if err := r.advance(ctx, group, step); err != nil {
				return nil, during(err, "step %d", step)
			}
		}
		for i, g := range group {
			if err := f.checkSequence(g.Sequence); err != nil {
				return nil, during(err, "sample %d", done+i)
			}
			if result.Sequences = append(result.Sequences, g.Sequence); g.truncated {
				result.Truncated = append(result.Truncated, done+i)
			}
		}
		option.Report(r.Progress, "sample", len(result.Sequences), count)
	}
	return result, nil
}

type flowRun struct {
	flowAsker
	FlowOptions
}

// A growth is a sequence under construction.
type growth struct {
	Sequence
	rng       *rand.Rand
	closed    []bool      // by gap
	targets   [][]float64 // by element: where a vector of the motif must end, or nil
	truncated bool
	clock     float64 // how much of this step's birth time is left, for FlowEvents
}

func (r *flowRun) start(rng *rand.Rand) *growth {
	n := r.Motif.Len()
	g := &growth{rng: rng, closed: make([]bool, n+1), targets: make([][]float64, n)}
	copy(g.targets, r.Motif.Vectors)
	for i := range n {
		noise := make([]float64, r.Dim)
		addNoise(noise, 1, rng)
		r.appendElement(&g.Sequence, r.Motif.symbol(i), noise)
	}
	for _, gap := range r.Closed {
		g.closed[gap] = true
	}
	return g
}

func (r *flowRun) askAll(ctx context.Context, group []*growth, t float64) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	r.reset()
	for _, g := range group {
		r.add(g.Sequence, t)
	}
	if err := r.ask(); err != nil {
		return err
	}
	for i, g := range group {
		for gap, closed := range g.closed {
			if closed {
				r.batch[i].Rate[gap] = 0
			}
		}
	}
	return nil
}

func (r *flowRun) advance(ctx context.Context, group []*growth, step int) error {
	from, to := float64(step)/float64(r.Steps), float64(step+1)/float64(r.Steps)
	span := r.birthClock(to) - r.birthClock(from)
	exposure := span * valueOr(r.RateScale, 1)
	if r.Method != FlowEvents || r.Dim > 0 {
		if err := r.askAll(ctx, group, from); err != nil {
			return err
		}
		for i, g := range group {
			g.move(r.batch[i].Velocity, from, to)
			if r.Method != FlowEvents && exposure > 0 {
				r.insert(g, r.batch[i], r.leap(g, r.batch[i].Rate, exposure))
			}
		}
	}
	if r.Method != FlowEvents || exposure == 0 {
		return ctx.Err()
	}
	return r.events(ctx, slices.Clone(group), min(from+span/2/r.birthSpeed(), to), exposure)
}

// move takes an Euler step. The motif's vectors head straight for their targets.
func (g *growth) move(velocities [][]float64, from, to float64) {
	for i, vector := range g.Vectors {
		if g.targets[i] == nil {
			floats.AddScaled(vector, to-from, velocities[i])
			continue
		}
		for d, target := range g.targets[i] {
			vector[d] = target + (vector[d]-target)*(1-to)/(1-from)
		}
	}
}

// leap returns the gap of each birth of one step, in random order.
func (r *flowRun) leap(g *growth, rates []float64, exposure float64) (gaps []int) {
	if r.Method == FlowBernoulli {
		for gap, rate := range rates {
			if g.rng.Float64() < rate*exposure {
				gaps = append(gaps, gap)
			}
		}
		g.rng.Shuffle(len(gaps), func(i, j int) { gaps[i], gaps[j] = gaps[j], gaps[i] })
		return gaps
	}
	total := floats.Sum(rates)
	if total == 0 {
		return nil
	}
	births := distuv.Poisson{Lambda: min(total*exposure, 16*maxLength), Src: g.rng}.Rand()
	for range min(int(births), r.MaxLength+1) {
		gap, _ := numeric.Locate(rates, total*g.rng.Float64())
		gaps = append(gaps, gap)
	}
	return gaps
}

// events holds the time at t, and draws births one by one until the exposure is spent.
func (r *flowRun) events(ctx context.Context, group []*growth, t, exposure float64) error {
	for _, g := range group {
		g.clock = exposure
	}
	for len(group) > 0 {
		if err := r.askAll(ctx, group, t); err != nil {
			return err
		}
		for i, g := range group {
			total := floats.Sum(r.batch[i].Rate)
			if g.clock -= g.rng.ExpFloat64() / total; g.clock > 0 && r.batch[i].Birth < 1 {
				gap, _ := numeric.Locate(r.batch[i].Rate, total*g.rng.Float64())
				r.insert(g, r.batch[i], []int{gap})
			} else {
				g.clock = 0
			}
		}
		group = slices.DeleteFunc(group, func(g *growth) bool { return g.clock == 0 || g.truncated })
	}
	return nil
}

// insert draws an element for each of the gaps, which index the state of q.
func (r *flowRun) insert(g *growth, q FlowQuery, gaps []int) {
	if room := r.MaxLength - g.Len(); len(gaps) > room {
		gaps, g.truncated = gaps[:room], true
	}
	slices.Sort(gaps)
	for _, gap := range slices.Backward(gaps) { // so that earlier gaps keep their index
		symbol := 0
		if r.Symbols > 0 {
			symbol, _ = numeric.Locate(q.Weight[gap], floats.Sum(q.Weight[gap])*g.rng.Float64())
			g.Symbols = slices.Insert(g.Symbols, gap, symbol)
		}
		if r.Dim > 0 {
			// Inserting the mean instead of a draw would collapse the spread.
			vector := make([]float64, r.Dim)
			for d := range vector {
				vector[d] = q.Mean[gap][symbol*r.Dim+d] + q.StdDev[gap][symbol*r.Dim+d]*g.rng.NormFloat64()
			}
			g.Vectors, g.targets = slices.Insert(g.Vectors, gap, vector), slices.Insert(g.targets, gap, nil)
		}
		g.closed = slices.Insert(g.closed, gap, false)
	}
}
