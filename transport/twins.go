package transport

import (
	"math"
	"slices"
)

// Twins are points of a cloud with the same place and price, as the pixels of a
// photograph often are. Their ties make the simplex many times slower, so each
// family is solved as its eldest member, and shares out the answer afterward.
//
// twins[p] is the next twin of point p, or 0 if it is the last.
type twins []int32

// minTwinPairs is the size of a problem below which twins do little harm.
const minTwinPairs = 1 << 12

// mergeTwins moves each family's mass to its first point. A side with no twins is nil.
func (in *instance) mergeTwins() (merged *instance, families [2]twins) {
	c, ok := in.cost.(*pointCosts)
	if !ok || int64(in.size(sources))*int64(in.size(targets)) < minTwinPairs {
		return in, families
	}
	out := *in
	for s, points := range [2]*cloud{c.from, c.to} {
		if families[s] = findTwins(append(slices.Clip(points.axes), in.price[s]), in.mass[s]); families[s] == nil {
			continue
		}
		out.mass[s] = slices.Clone(in.mass[s])
		for p, next := range slices.Backward(families[s]) {
			if next != 0 {
				out.mass[s][p], out.mass[s][next] = out.mass[s][p]+out.mass[s][next], 0
			}
		}
	}
	return &out, families
}

// findTwins links the points with mass that agree in every trait.
func findTwins(traits [][]float64, mass []float64) (next twins) {
	youngest := make(map[uint64]int32, len(mass))
	for p := range mass {
		if mass[p] == 0 {
			continue
		}
		var hash uint64
		for _, trait := range traits {
			hash = (hash ^ math.Float64bits(trait[p])) * 0x9e3779b97f4a7c15
			hash ^= hash >> 32
		}
		elder, seen := youngest[hash]
		if seen && !slices.ContainsFunc(traits, func(trait []float64) bool { return trait[p] != trait[elder] }) {
			if next == nil {
				next = make(twins, len(mass))
			}
			next[elder] = int32(p)
		}
		youngest[hash] = int32(p)
	}
	return next
}

// shareOut gives each twin its family's potential, and fills the twins in turn
// from the family's flows. Each twin adds at most one entry to the plan.
func (next twins) shareOut(s side, mass []float64, res *Result) {
	if next == nil {
		return
	}
	out, room := res.sides()[s], slices.Clone(mass)
	turn := make([]int, len(mass)) // by eldest, the twin being filled
	for p, twin := range next {
		if turn[p] = p; twin != 0 {
			out.Potential[twin] = out.Potential[p]
		}
	}
	pour := func(eldest int, amount float64, give func(p int, amount float64)) {
		for amount > 0 {
			p, part := turn[eldest], amount
			rounding := massRounding * mass[p]
			if next[p] != 0 && amount > room[p]+rounding {
				part = room[p]
			}
			give(p, part)
			if amount, room[p] = amount-part, room[p]-part; next[p] != 0 && room[p] <= rounding {
				turn[eldest] = int(next[p])
			}
		}
	}
	entries := make([]Entry, 0, len(res.Plan.Entries)+len(mass))
	for _, e := range res.Plan.Entries {
		ends := [2]int{e.Source, e.Target}
		pour(ends[s], e.Value, func(p int, amount float64) {
			ends[s] = p
			entries = append(entries, Entry{ends[sources], ends[targets], amount})
		})
	}
	slices.SortFunc(entries, compareEntries)
	res.Plan.Entries = entries
	unmatched := slices.Clone(out.Unmatched)
	clear(out.Unmatched)
	for eldest, amount := range unmatched {
		pour(eldest, amount, func(p int, amount float64) { out.Unmatched[p] = amount })
	}
}
