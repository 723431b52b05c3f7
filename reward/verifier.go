package reward

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// The labels that are not counts. They fail, and stay in the denominators. They
// are far from any count, so that a stray −1 is an error.
const (
	Invalid   = math.MinInt32 + iota // a person found nothing that could be counted
	Rejected                         // the verifier said so
	Malformed                        // the verifier's output could not be read
)

// A Judgment is one output of a system, labeled by a person and by a verifier.
// Each passes it by counting Target. For a judge of pass or fail, Target is 1 and
// the counts are 1 and 0.
type Judgment struct {
	// Cluster names the task or prompt. Items of one cluster are resampled
	// together. An item with no name is a cluster of its own.
	Cluster string

	System string   // optional
	Slices []string // optional tags

	Target   int
	Human    int // a count, or Invalid
	Verifier int // a count, Rejected or Malformed
}

// A Profile says how far a verifier can stand in for people. Its String is a
// table. It is safe for concurrent use.
type Profile struct {
	// The shares that people and the verifier pass, and the second less the first.
	// A gap of 0 can hide any disagreement:
	//
	//	Gap = (1 − HumanScore)·FalsePass − HumanScore·FalseFail
	HumanScore, VerifierScore, Gap Figure

	Kappa     Figure // Cohen's, on pass and fail
	FalsePass Figure // of the items that people fail, those that the verifier passes
	FalseFail Figure // the reverse

	Fidelity         Figure // of the valid items, those where the counts agree
	FidelityAnswered Figure // the same of those that the verifier counted

	RejectRecall    Figure // of the invalid items, those rejected
	FalseReject     Figure // of the valid items, those rejected
	RejectPrecision Figure // of the rejected items, those invalid
	Compliance      Figure // of all items, those not malformed

	// Where both gave counts: the mean of the verifier's less the person's, and
	// the shares where that is above and below 0.
	MeanError, Over, Under Figure

	// PullToTarget is, where both gave counts and the person's is off target, the
	// share where the verifier's is on it.
	PullToTarget Figure

	// The profile of all items also has one for each system and slice, and
	// compares each pair of systems.
	Systems, Slices map[string]*Profile `json:",omitempty"`
	Distortions     []Distortion        `json:",omitempty"`

	tallies *groupTallies
}

// A Distortion says how a verifier bends the comparison of two systems.
type Distortion struct {
	A, B string

	// A's score less B's, by people and by the verifier, and the second
	// difference less the first.
	Human, Verifier, Gap Figure

	// Reversed reports that the verifier prefers one system and people the other.
	Reversed bool
}

// ProfileVerifier audits an automatic judge against human labels on a sample.
// Every figure has its denominator and a cluster-bootstrap interval. All share
// the same draws, so differences between them are paired.
//
// It takes at most 2²⁴ items, 100 systems and 1000 slices. The order of items
// does not matter, if their clusters are named. If opts is nil, defaults are used.
func ProfileVerifier(ctx context.Context, items []Judgment, opts *BootstrapOptions) (*Profile, error) {
	if err := cmp.Or(check.Context(ctx, pkg), checkJudgments(items)); err != nil {
		return nil, err
	}
	bootstrap, err := newResampler(option.OrZero(opts))
	if err != nil {
		return nil, err
	}
	bySystem, bySlice := groupJudgments(items)
	if err := cmp.Or(check.Limit(pkg, "the number of systems", 100, len(bySystem)), check.Limit(pkg, "the number of slices", 1000, len(bySlice))); err != nil {
		return nil, err
	}
	systems, tags := slices.Sorted(maps.Keys(bySystem)), slices.Sorted(maps.Keys(bySlice))
	members := [][]int{nil}
	for _, name := range systems {
		members = append(members, bySystem[name])
	}
	for _, name := range tags {
		members = append(members, bySlice[name])
	}
	groups, err := tallyGroups(ctx, items, members, bootstrap)
	if err != nil {
		return nil, err
	}
	draws, err := resampleGroups(ctx, groups, bootstrap)
	if err != nil {
		return nil, err
	}
	profiles := make([]*Profile, len(groups))
	if err := parallel.For(ctx, bootstrap.Loop.Workers, len(groups), func(_, g int) error {
		profiles[g] = &Profile{tallies: groups[g]}
		for k, f := range factors {
			*f.field(profiles[g]) = groups[g].figure(draws, g, k)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	all := profiles[0]
	all.Systems, all.Slices = named(systems, profiles[1:]), named(tags, profiles[1+len(systems):])
	for a := range systems {
		for b := a + 1; b < len(systems); b++ {
			minus := func(factor int) Figure { return difference(draws, groups, 1+a, 1+b, factor) }
			d := Distortion{A: systems[a], B: systems[b], Human: minus(0), Verifier: minus(1), Gap: minus(2)}
			d.Reversed = d.Human.Value*d.Verifier.Value < 0
			if all.Distortions = append(all.Distortions, d); ctx.Err() != nil {
				return nil, ctx.Err()
			}
		}
	}
	return all, nil
}

func checkJudgments(items []Judgment) error {
	if err := cmp.Or(check.NotEmpty(pkg, "items", len(items)), check.Limit(pkg, "the number of items", 1<<24, len(items))); err != nil {
		return err
	}
	for i, item := range items {
		switch {
		case item.Target < 0:
			return check.NonNegative(pkg, fmt.Sprintf("items[%d].Target", i), item.Target)
		case item.Human < 0 && item.Human != Invalid:
			return check.Errorf(pkg, quoin.ErrOutOfRange, "items[%d].Human is %d, want a count or Invalid", i, item.Human)
		case item.Verifier < 0 && item.Verifier != Rejected && item.Verifier != Malformed:
			return check.Errorf(pkg, quoin.ErrOutOfRange, "items[%d].Verifier is %d, want a count, Rejected or Malformed", i, item.Verifier)
		}
	}
	return nil
}

func groupJudgments(items []Judgment) (bySystem, bySlice map[string][]int) {
	bySystem, bySlice = map[string][]int{}, map[string][]int{}
	for i, item := range items {
		if item.System != "" {
			bySystem[item.System] = append(bySystem[item.System], i)
		}
		for _, tag := range item.Slices {
			if members := bySlice[tag]; len(members) == 0 || members[len(members)-1] != i {
				bySlice[tag] = append(members, i)
			}
		}
	}
	return bySystem, bySlice
}

func named(names []string, profiles []*Profile) map[string]*Profile {
	if len(names) == 0 {
		return nil
	}
	byName := map[string]*Profile{}
	for i, name := range names {
		byName[name] = profiles[i]
	}
	return byName
}

// Minus returns each figure of p less that of other, with paired intervals, on
// p's draws. The two are systems or slices of one audit, or audits of two
// verifiers on the same clusters. The Denominator of a difference is the smaller
// of the two. Both must come straight from [ProfileVerifier].
func (p *Profile) Minus(ctx context.Context, other *Profile) (*Profile, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	if p == nil || other == nil || p.tallies == nil || other.tallies == nil {
		return nil, check.Errorf(pkg, quoin.ErrShape, "a profile is nil, or did not come from ProfileVerifier")
	}
	if !slices.Equal(p.tallies.names, other.tallies.names) {
		return nil, check.Errorf(pkg, quoin.ErrShape, "the profiles are of different clusters, so they cannot be paired")
	}
	groups := []*groupTallies{p.tallies, other.tallies}
	draws, err := resampleGroups(ctx, groups, p.tallies.bootstrap)
	if err != nil {
		return nil, err
	}
	out := &Profile{}
	for k, f := range factors {
		*f.field(out) = difference(draws, groups, 0, 1, k)
	}
	return out, nil
}

// String lists the figures, one a line, without systems and slices.
func (p *Profile) String() string {
	if p == nil {
		return "no profile"
	}
	lines := make([]string, len(factors))
	for k, f := range factors {
		figure := *f.field(p)
		text := figure.String()
		if figure.Defined {
			text = fmt.Sprintf("%s of %d", brief(figure.Estimate), figure.Denominator)
		}
		if figure.Dropped > 0 {
			text += fmt.Sprintf(", undefined in %d draws", figure.Dropped)
		}
		lines[k] = fmt.Sprintf("%-19s%s", f.name, text)
	}
	return strings.Join(lines, "\n")
}
