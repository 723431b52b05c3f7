package bed

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// ChooseOptions are the settings of [Choose]. Zero fields mean the defaults.
type ChooseOptions struct {
	Criterion Criterion

	// Count is how many designs are run together; default 1. Repeats lets a
	// candidate be among them more than once.
	Count   int
	Repeats bool

	// Halving, for one of many candidates, keeps the better half and doubles
	// Outer until one is left.
	Halving bool

	// Starts and MaxIterations bound the search of a box; default 8 and 200.
	Starts, MaxIterations int

	Outer, Inner int         // as in GainOptions
	Level        float64     // of the intervals; default 0.95
	Workers      int         // 0 is GOMAXPROCS
	Src          rand.Source // nil is fresh
	Progress     func(quoin.Progress)
}

// A Choice is the result of [Choose].
type Choice struct {
	Designs [][]float64
	Indices []int // of the designs among the model's Candidates, if it has any

	// Gain is measured on fresh draws, since the best of noisy scores is too high.
	Gain *Gain

	// Ranking lists the candidates, best first, if one was to be chosen.
	Ranking []Rank
}

// A Rank is how one candidate fared.
type Rank struct {
	Index int
	Gain  quoin.Estimate

	// Shortfall is how much less it gained than the winner. The two were scored
	// on the same draws, so this is more precise than either gain.
	Shortfall quoin.Estimate
}

// Choose finds the designs that gain most. If opts is nil, it finds the one with
// the most expected information.
//
// It ranks the model's Candidates on common random numbers, or picks several
// greedily and then exchanges them one at a time until no exchange helps. With
// no candidates it searches the box from several starts, by a quasi-Newton
// method if the criterion is smooth and by Adam otherwise. These searches find
// local optima.
func Choose(ctx context.Context, model *Model, opts *ChooseOptions) (*Choice, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	o := option.OrZero(opts)
	e, err := newEstimator(model, GainOptions{Criterion: o.Criterion, Outer: o.Outer, Inner: o.Inner, Level: o.Level, Workers: o.Workers, Src: o.Src, Progress: o.Progress})
	if err != nil {
		return nil, err
	}
	o.Count, o.Starts, o.MaxIterations = cmp.Or(o.Count, 1), cmp.Or(o.Starts, 8), cmp.Or(o.MaxIterations, 200)
	if err := cmp.Or(size("Count", o.Count, 1, maxRounds), size("Starts", o.Starts, 1, 1<<12), size("MaxIterations", o.MaxIterations, 1, 1<<20)); err != nil {
		return nil, err
	}
	if o.Halving && (o.Count > 1 || e.candidates == nil) {
		return nil, unsupported("Halving picks one of the model's Candidates")
	}
	choice, search := new(Choice), e.draws
	search.seed = search.seed.Sub(-2)
	var designs []float64
	switch {
	case e.candidates == nil:
		designs, err = e.searchBox(ctx, o, search)
	case o.Count == 1:
		if choice.Ranking, err = e.rank(ctx, o.Halving, search); err == nil {
			choice.Indices = []int{choice.Ranking[0].Index}
		}
	default:
		choice.Indices, err = e.exchange(ctx, o.Count, o.Repeats, search)
	}
	if err != nil {
		return nil, err
	}
	designs = append(designs, e.gather(choice.Indices)...)
	if choice.Gain, err = e.gain(ctx, designs, e.draws); err != nil {
		return nil, err
	}
	choice.Designs = slices.Collect(slices.Chunk(designs, e.designDim))
	return choice, nil
}

// Matrix returns the designs as rows, as [EstimateGain] takes them, or nil if there are none.
func (c *Choice) Matrix() *mat.Dense {
	if c == nil || len(c.Designs) == 0 {
		return nil
	}
	flat := slices.Concat(c.Designs...)
	if len(flat) == 0 || len(flat) != len(c.Designs)*len(c.Designs[0]) {
		return nil
	}
	return mat.NewDense(len(c.Designs), len(c.Designs[0]), flat)
}

func (s *space) gather(indices []int) (designs []float64) {
	for _, i := range indices {
		designs = append(designs, s.candidate(i)...)
	}
	return designs
}

func bestScore(scores []score) int {
	best := 0
	for i, s := range scores {
		if s.gain.value > scores[best].gain.value {
			best = i
		}
	}
	return best
}

func (e *estimator) rank(ctx context.Context, halving bool, d draws) ([]Rank, error) {
	alive := make([]int, e.candidateCount())
	for i := range alive {
		alive[i] = i
	}
	var stages []map[int]statistic
	ranking, lastStage := make([]Rank, len(alive)), make([]int, len(alive))
	for more := true; more; {
		scores, err := e.score(ctx, query{changes: offers(0, e.gather(alive), e.designDim)}, d)
		if err != nil {
			return nil, err
		}
		gains := map[int]statistic{}
		for i, index := range alive {
			gains[index], lastStage[index] = scores[i].gain, len(stages)
		}
		slices.SortStableFunc(alive, func(i, j int) int { return cmp.Compare(gains[j].value, gains[i].value) })
		for place, index := range alive {
			ranking[place].Index = index
		}
		stages, alive = append(stages, gains), alive[:(len(alive)+1)/2]
		d.seed, d.outer = d.seed.Sub(-1), 2*d.outer
		more = halving && len(alive) > 1 && scores[0].accuracy != Exact && e.checkDraws(d) == nil
	}
	for place, r := range ranking {
		gains := stages[lastStage[r.Index]]
		ranking[place] = Rank{r.Index, gains[r.Index].estimate(e.level), gains[ranking[0].Index].minus(gains[r.Index]).estimate(e.level)}
	}
	return ranking, nil
}

// exchange picks count candidates. Every sweep uses the same draws, so the
// score only rises and the exchanges end.
func (e *estimator) exchange(ctx context.Context, count int, repeats bool, d draws) ([]int, error) {
	if !repeats && count > e.candidateCount() {
		return nil, check.Errorf(pkg, quoin.ErrInfeasible, "Count is %d with %d candidates and no Repeats", count, e.candidateCount())
	}
	var chosen []int
	// improve puts the best candidate in a slot, and reports whether that changed it.
	improve := func(slot int) (bool, error) {
		var open []int
		if slot < len(chosen) {
			open = append(open, chosen[slot])
		}
		for i := range e.candidateCount() {
			if at := slices.Index(chosen, i); at < 0 || repeats && at != slot {
				open = append(open, i)
			}
		}
		scores, err := e.score(ctx, query{designs: e.gather(chosen), changes: offers(slot, e.gather(open), e.designDim)}, d)
		if err != nil {
			return false, err
		}
		best := bestScore(scores)
		if slot == len(chosen) {
			chosen = append(chosen, open[best])
			return true, nil
		}
		const rounding = 1e-10
		if first := scores[0].gain.value; scores[best].gain.value-first <= rounding*max(first, -first) {
			return false, nil
		}
		chosen[slot] = open[best]
		return true, nil
	}
	for turn, settled := 0, 0; settled < count && turn < 100*count; turn++ {
		changed, err := improve(turn % count)
		if err != nil {
			return nil, err
		}
		if settled++; changed {
			settled = 1
		}
	}
	slices.Sort(chosen)
	return chosen, nil
}
