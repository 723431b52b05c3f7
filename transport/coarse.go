package transport

import (
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/parallel"
)

const (
	groupSize     = 4
	landmarks     = 12
	smallestSide  = 48      // a side of at most this many points is not coarsened
	maxStoredLazy = 1 << 21 // pairs of a coarse copy of computed costs worth storing
)

// A profile is a point's costs to the landmarks of the other side, less their
// mean. Points with like profiles are interchangeable, or nearly.
type profile [landmarks]float64

// coarseStart guesses the potentials of a side from the solution of a problem
// with a quarter of the points. It returns nil if it has no guess.
func (j *job) coarseStart(in *instance, s side) ([]float64, error) {
	if _, sparse := in.cost.(*sparseCosts); sparse || max(in.size(sources), in.size(targets)) <= smallestSide {
		return nil, nil
	}
	coarse, leaders, err := j.coarsen(in)
	if err != nil {
		return nil, err
	}
	e, err := j.run(coarse, nil, rough)
	if errors.Is(err, errNoGuess) || errors.Is(err, errOverflow) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	potentials, caps := e.potentials(), in.price[s]
	if in.budget != nil {
		caps = filled(len(caps), floats.Max(potentials[s]))
	}
	leaders[s] = nil
	guess, err := j.transform(in.subset(leaders).cost, s, potentials[s.other()], caps)
	return settle(guess), err
}

// coarsen merges like points. A group has its members' total mass, and the
// costs and price of its leader.
func (j *job) coarsen(in *instance) (coarse *instance, leaders [2][]int32, err error) {
	profiles, err := j.profiles(in.cost)
	if err != nil {
		return nil, leaders, err
	}
	mass, workers := in.mass, j.workers
	if min(in.size(sources), in.size(targets)) < 512 {
		workers = 1
	}
	parallel.Do(workers, 2, func(_, s int) {
		if size := in.size(side(s)); size > smallestSide && groupSize*size >= in.size(side(s).other()) {
			leaders[s], mass[s] = group(j.ctx, profiles[s], in.mass[s])
		}
	})
	if err := j.ctx.Err(); err != nil {
		return nil, leaders, err
	}
	coarse = in.subset(leaders)
	coarse.mass = mass
	if worthStoring(coarse.cost) {
		coarse.cost, err = materialize(j.ctx, coarse.cost, j.workers)
	}
	return coarse, leaders, err
}

func worthStoring(c costs) bool {
	n, m := c.dims()
	small := int64(n)*int64(m) <= maxStoredLazy
	switch c := c.(type) {
	case *lazyCosts:
		return small || c.inMemory
	case *pointCosts:
		return small && len(c.weights) > treeAxes
	}
	return false
}

func (j *job) profiles(c costs) (profiles [2][]profile, err error) {
	n, m := c.dims()
	marks := [2][]int32{pickLandmarks(n), pickLandmarks(m)}
	profiles = [2][]profile{make([]profile, n), make([]profile, m)}
	err = eachRow(j.ctx, c.subset(nil, marks[targets]), j.workers, func(_, i int, _ []int32, values []float64) error {
		copy(profiles[sources][i][:], values)
		return nil
	})
	if err != nil {
		return profiles, err
	}
	err = eachRow(j.ctx, c.subset(marks[sources], nil), 1, func(_, k int, _ []int32, values []float64) error {
		for p, value := range values {
			profiles[targets][p][k] = value
		}
		return nil
	})
	standardize(profiles[sources], len(marks[targets]))
	standardize(profiles[targets], len(marks[sources]))
	j.evaluations += landmarks * int64(n+m)
	return profiles, err
}

// pickLandmarks takes one point from each of a few equal runs of indices.
func pickLandmarks(n int) []int32 {
	marks := make([]int32, min(n, landmarks))
	for k := range marks {
		low, high := k*n/len(marks), (k+1)*n/len(marks)
		marks[k] = int32(low + scatter(uint32(k*k+1), high-low))
	}
	return marks
}

// standardize brings the first used costs of each profile to a typical size of
// 1, clips forbidden and huge ones, and removes their mean.
func standardize(profiles []profile, used int) {
	const clip = 64
	var sample []float64
	for k := range uint32(128) {
		if x := math.Abs(profiles[scatter(k, len(profiles))][int(k)%used]); x > 0x1p-1020 && x <= math.MaxFloat64 {
			sample = append(sample, x)
		}
	}
	scale := 1.0
	if len(sample) > 0 {
		scale = 1 / lowest(sample, len(sample)/2)
	}
	for i := range profiles {
		values, mean := profiles[i][:used], 0.0
		for k, x := range values {
			if x *= scale; !(math.Abs(x) < clip) {
				x = math.Copysign(clip, x)
			}
			values[k] = x
			mean += x / float64(used)
		}
		for k := range values {
			values[k] -= mean
		}
	}
}

// group returns the leaders of groups of like points, in order, and the masses
// of those groups.
func group(ctx context.Context, profiles []profile, mass []float64) (leaders []int32, groupMass []float64) {
	items := make([]keyed, len(profiles))
	for i := range items {
		items[i].index = int32(i)
	}
	bisect(ctx, profiles, items)
	gathered := make([]float64, len(mass))
	for members := range slices.Chunk(items, groupSize) {
		var center profile
		for _, member := range members {
			floats.AddScaled(center[:], 1/float64(len(members)), profiles[member.index][:])
		}
		leader, least := members[0].index, math.Inf(1)
		for _, member := range members {
			if d := center.distance(&profiles[member.index]); d < least {
				leader, least = member.index, d
			}
		}
		for _, member := range members {
			gathered[leader] += mass[member.index]
		}
	}
	leaders = pointsWhere(gathered, func(x float64) bool { return x > 0 })
	return leaders, gather(gathered, leaders)
}

// bisect orders the items so that each run of groupSize is a cluster, by
// halving them again and again along the line between two far members.
func bisect(ctx context.Context, profiles []profile, items []keyed) {
	if len(items) <= groupSize || ctx.Err() != nil {
		return
	}
	from := farthest(profiles, items, &profiles[items[0].index])
	to := farthest(profiles, items, from)
	var direction profile
	floats.SubTo(direction[:], to[:], from[:])
	for k, item := range items {
		items[k].key = direction.dot(&profiles[item.index])
	}
	half := splitPoint(len(items), groupSize)
	selectLowest(items, half)
	bisect(ctx, profiles, items[:half])
	bisect(ctx, profiles, items[half:])
}

// farthest returns the profile most unlike from, among a sample of the items.
func farthest(profiles []profile, items []keyed, from *profile) *profile {
	best, most := from, 0.0
	for k := 0; k < len(items); k += 1 + len(items)/32 {
		p := &profiles[items[k].index]
		if d := p.distance(from); d > most {
			best, most = p, d
		}
	}
	return best
}

func (p *profile) distance(q *profile) float64 {
	var even, odd float64
	for k := 0; k < landmarks; k += 2 {
		a, b := p[k]-q[k], p[k+1]-q[k+1]
		even, odd = even+a*a, odd+b*b
	}
	return even + odd
}

func (p *profile) dot(q *profile) float64 {
	var even, odd float64
	for k := 0; k < landmarks; k += 2 {
		even, odd = even+p[k]*q[k], odd+p[k+1]*q[k+1]
	}
	return even + odd
}
