package reward

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/linalg"
)

// Every factor of a profile is a function of these sums over items.
const (
	tallyItems = iota
	tallyHumanPass
	tallyHumanFail
	tallyVerifierPass
	tallyFalsePass
	tallyFalseFail
	tallyValid
	tallyInvalid
	tallyRejected
	tallyRightlyRejected
	tallyWellFormed
	tallyCounted
	tallyAgreed
	tallyOver
	tallyError
	tallyOffTarget
	tallyPulled
	tallyKinds
)

type tally [tallyKinds]float64

func tallyOf(item *Judgment) tally {
	human, verifier, valid := item.Human == item.Target, item.Verifier == item.Target, item.Human != Invalid
	counted, rejected := valid && item.Verifier >= 0, item.Verifier == Rejected
	return tally{
		tallyItems:           1,
		tallyHumanPass:       indicator(human),
		tallyHumanFail:       indicator(!human),
		tallyVerifierPass:    indicator(verifier),
		tallyFalsePass:       indicator(verifier && !human),
		tallyFalseFail:       indicator(human && !verifier),
		tallyValid:           indicator(valid),
		tallyInvalid:         indicator(!valid),
		tallyRejected:        indicator(rejected),
		tallyRightlyRejected: indicator(rejected && !valid),
		tallyWellFormed:      indicator(item.Verifier != Malformed),
		tallyCounted:         indicator(counted),
		tallyAgreed:          indicator(counted && item.Verifier == item.Human),
		tallyOver:            indicator(counted && item.Verifier > item.Human),
		tallyError:           indicator(counted) * (float64(item.Verifier) - float64(item.Human)),
		tallyOffTarget:       indicator(counted && !human),
		tallyPulled:          indicator(counted && !human && verifier),
	}
}

// A factor is one figure of a profile.
type factor struct {
	name        string
	field       func(*Profile) *Figure
	numerator   func(*tally) float64
	denominator int
	reason      string // for being undefined
}

func sumOf(kind int) func(*tally) float64 { return func(t *tally) float64 { return t[kind] } }

const neverBothCounted = "no item has two counts"

// factors starts with the three that a Distortion compares.
var factors = [...]factor{
	{"human score", func(p *Profile) *Figure { return &p.HumanScore }, sumOf(tallyHumanPass), tallyItems, ""},
	{"verifier score", func(p *Profile) *Figure { return &p.VerifierScore }, sumOf(tallyVerifierPass), tallyItems, ""},
	{"gap", func(p *Profile) *Figure { return &p.Gap }, func(t *tally) float64 { return t[tallyFalsePass] - t[tallyFalseFail] }, tallyItems, ""},
	{"kappa", func(p *Profile) *Figure { return &p.Kappa }, func(t *tally) float64 {
		n := t[tallyItems]
		chance := t[tallyHumanPass]*t[tallyVerifierPass] + t[tallyHumanFail]*(n-t[tallyVerifierPass])
		return n * kappaOf(n, n-t[tallyFalsePass]-t[tallyFalseFail], chance)
	}, tallyItems, oneCategory},
	{"false pass", func(p *Profile) *Figure { return &p.FalsePass }, sumOf(tallyFalsePass), tallyHumanFail, "people fail no item"},
	{"false fail", func(p *Profile) *Figure { return &p.FalseFail }, sumOf(tallyFalseFail), tallyHumanPass, "people pass no item"},
	{"fidelity", func(p *Profile) *Figure { return &p.Fidelity }, sumOf(tallyAgreed), tallyValid, "no item is valid"},
	{"fidelity, answered", func(p *Profile) *Figure { return &p.FidelityAnswered }, sumOf(tallyAgreed), tallyCounted, neverBothCounted},
	{"reject recall", func(p *Profile) *Figure { return &p.RejectRecall }, sumOf(tallyRightlyRejected), tallyInvalid, "no item is invalid"},
	{"false reject", func(p *Profile) *Figure { return &p.FalseReject }, func(t *tally) float64 {
		return t[tallyRejected] - t[tallyRightlyRejected]
	}, tallyValid, "no item is valid"},
	{"reject precision", func(p *Profile) *Figure { return &p.RejectPrecision }, sumOf(tallyRightlyRejected), tallyRejected, "no item is rejected"},
	{"compliance", func(p *Profile) *Figure { return &p.Compliance }, sumOf(tallyWellFormed), tallyItems, ""},
	{"mean error", func(p *Profile) *Figure { return &p.MeanError }, sumOf(tallyError), tallyCounted, neverBothCounted},
	{"over", func(p *Profile) *Figure { return &p.Over }, sumOf(tallyOver), tallyCounted, neverBothCounted},
	{"under", func(p *Profile) *Figure { return &p.Under }, func(t *tally) float64 {
		return t[tallyCounted] - t[tallyAgreed] - t[tallyOver]
	}, tallyCounted, neverBothCounted},
	{"pull to target", func(p *Profile) *Figure { return &p.PullToTarget }, sumOf(tallyPulled), tallyOffTarget, "no item with two counts is off target"},
}

// groupTallies are the sums of a system or slice, in each cluster that it occurs in.
type groupTallies struct {
	clusters []int
	sums     linalg.Matrix[float64] // kinds × clusters
	total    tally

	names     []string // of all the audit's clusters
	bootstrap resampler
}

// clusterNumbers numbers the named clusters in sorted order, and then each item that has none.
func clusterNumbers(clusters []string) (numbers []int, names []string) {
	numbers, names = numberSorted(clusters)
	if names[0] != "" {
		return numbers, names
	}
	names = names[1:]
	for i := range numbers {
		if numbers[i]--; numbers[i] < 0 {
			numbers[i], names = len(names), append(names, "")
		}
	}
	return numbers, names
}

// tallyGroups sums the items that each list of members names. A nil list is all items.
func tallyGroups(ctx context.Context, items []Judgment, members [][]int, bootstrap resampler) ([]*groupTallies, error) {
	clusters, everything := make([]string, len(items)), make([]int, len(items))
	for i := range items {
		clusters[i], everything[i] = items[i].Cluster, i
	}
	numbers, names := clusterNumbers(clusters)
	bootstrap.Loop.Progress = nil // a profile outlives the call
	groups, column := make([]*groupTallies, len(members)), make([]int, len(names))
	for g, list := range members {
		if list == nil {
			list = everything
		}
		group := &groupTallies{names: names, bootstrap: bootstrap}
		for _, i := range list {
			group.clusters = append(group.clusters, numbers[i])
		}
		slices.Sort(group.clusters)
		group.clusters = slices.Clone(slices.Compact(group.clusters))
		for k, cluster := range group.clusters {
			column[cluster] = k
		}
		group.sums = linalg.NewMatrix[float64](tallyKinds, len(group.clusters))
		for _, i := range list {
			for kind, x := range tallyOf(&items[i]) {
				group.sums.Data[kind*group.sums.Cols+column[numbers[i]]] += x
				group.total[kind] += x
			}
			if i%1024 == 0 && ctx.Err() != nil {
				return nil, ctx.Err()
			}
		}
		groups[g] = group
	}
	return groups, nil
}

// resampleGroups returns a row for each factor of each group in turn.
func resampleGroups(ctx context.Context, groups []*groupTallies, bootstrap resampler) (replicates, error) {
	clusters := len(groups[0].names)
	return bootstrap.replicate(ctx, clusters, len(groups)*len(factors), func() statistic {
		sums, gathered := new(tally), make([]float64, clusters)
		return func(dst, counts []float64) {
			for g, group := range groups {
				for k, cluster := range group.clusters {
					gathered[k] = counts[cluster]
				}
				linalg.Gemv(sums[:], group.sums, gathered[:len(group.clusters)])
				for k := range factors {
					dst[g*len(factors)+k] = ratio(factors[k].numerator(sums), sums[factors[k].denominator])
				}
			}
		}
	})
}

func (t *groupTallies) figure(draws replicates, group, factor int) Figure {
	row := draws.Row(group*len(factors) + factor)
	if len(t.clusters) < 2 {
		row = row[:1]
	}
	return draws.figure(row, int(t.total[factors[factor].denominator]), factors[factor].reason)
}

// difference returns a factor of group a less that of group b.
func difference(draws replicates, groups []*groupTallies, a, b, factor int) Figure {
	row := floats.SubTo(make([]float64, draws.Cols), draws.Row(a*len(factors)+factor), draws.Row(b*len(factors)+factor))
	if min(len(groups[a].clusters), len(groups[b].clusters)) < 2 {
		row = row[:1]
	}
	kind := factors[factor].denominator
	return draws.figure(row, int(min(groups[a].total[kind], groups[b].total[kind])), "on one side or both, "+factors[factor].reason)
}
