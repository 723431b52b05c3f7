package pricing

import (
	"context"
	"fmt"
	"math"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/parallel"
)

// shareSlack keeps 0.29 of 100 people from being 28.
const shareSlack = 1 + 1e-12

// A queue is the order in which a program serves people.
type queue struct {
	knowledge
	entries []queued
}

// knowledge is the part of a Program that decides its queue.
type knowledge struct {
	improvement, missing float64
	subgroupOnly         bool
	band                 [2]float64
}

func (p *Program) knowledge() knowledge {
	return knowledge{p.Improvement, p.Missing, p.SubgroupOnly, p.Band}
}

type queued struct {
	predicted       float64 // +Inf for none
	weight, benefit float64
	person          int
}

// lineUp returns the queue for k, and keeps it for the next call.
func (s *study) lineUp(ctx context.Context, k knowledge) ([]queued, error) {
	if s.queue != nil && s.queue.knowledge == k {
		return s.queue.entries, nil
	}
	if k.subgroupOnly && !s.hasSubgroup {
		return nil, check.Errorf(pkg, quoin.ErrShape, "SubgroupOnly is set, and Population.Subgroup is nil")
	}
	if k.band != [2]float64{} && s.places == nil {
		if err := s.findPlaces(ctx); err != nil {
			return nil, err
		}
	}
	entries := make([]queued, len(s.people))
	for i, p := range s.people {
		entries[i] = queued{predicted: p.predicted, weight: p.weight, person: i}
		if s.improves(k, i) && p.predicted != p.need {
			entries[i].predicted = (1-k.improvement)*p.predicted + k.improvement*p.need
		}
	}
	if k.missing > 0 && s.lottery == nil {
		s.lottery = s.seed.Stream(-1).Perm(len(s.people))
	}
	for _, i := range s.lottery[:min(len(s.lottery), int(k.missing*shareSlack*float64(len(s.lottery))))] {
		entries[i].predicted = math.Inf(1)
	}
	if err := numeric.SortByKey(ctx, entries, func(q *queued) float64 { return q.predicted }, nil); err != nil {
		return nil, err
	}
	s.queue = &queue{k, entries}
	return entries, nil
}

func (s *study) improves(k knowledge, person int) bool {
	return (!k.subgroupOnly || s.people[person].subgroup) &&
		(k.band == [2]float64{} || k.band[0] <= s.places[person] && s.places[person] <= k.band[1])
}

// findPlaces puts people who tie at the middle of their block.
func (s *study) findPlaces(ctx context.Context) error {
	entries, err := s.lineUp(ctx, knowledge{})
	s.places = make([]float64, len(entries))
	var before, through float64
	first := 0
	for i, e := range entries {
		if through += e.weight; endsBlock(entries, i) {
			for ; first <= i; first++ {
				s.places[entries[first].person] = min(1, (before+through)/2/s.totals[0])
			}
			before = through
		}
	}
	return err
}

func endsBlock(entries []queued, i int) bool {
	return i+1 == len(entries) || entries[i+1].predicted != entries[i].predicted
}

// appraise returns a program's queue with the benefits filled in, except for WorstOff.
func (s *study) appraise(ctx context.Context, p *Program) ([]queued, error) {
	if err := p.check(); err != nil {
		return nil, err
	}
	entries, err := s.lineUp(ctx, p.knowledge())
	if err != nil || p.Benefit == WorstOff {
		return entries, err
	}
	if poorest := s.poorest(); p.Benefit == CashTransfer && s.sign*poorest.need <= 0 {
		return nil, outOfRange("Outcomes[%d] is %v, want > 0 for a cash transfer", poorest.row, s.sign*poorest.need)
	}
	for i := range entries {
		if i%4096 == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		e := &entries[i]
		who := &s.people[e.person]
		if e.benefit = p.benefit(s.sign * who.need); !(math.Abs(e.benefit) <= maxMagnitude) {
			return nil, checkNumber(pkg, fmt.Sprintf("the benefit for Outcomes[%d]", who.row), e.benefit)
		}
		if p.AvoidHarm && p.Benefit != CashTransfer && !math.IsInf(e.predicted, 1) && p.benefit(s.sign*e.predicted) < 0 {
			e.benefit = 0
		}
	}
	return entries, nil
}

func (s *study) poorest() *person {
	if s.sign < 0 {
		return &s.people[len(s.people)-1]
	}
	return &s.people[0]
}

// worstOff returns how many of s.people count as worst off in a sample.
func (s *study) worstOff(share float64, sample int) int {
	room, last := share*shareSlack*s.totals[sample], -1
	for i, count := range s.counts[sample] {
		if weight := s.people[i].weight; count > 0 {
			if weight > room && last >= 0 {
				break
			}
			last, room = i, room-float64(count)*weight
		}
	}
	for last+1 < len(s.people) && s.people[last+1].need == s.people[last].need {
		last++
	}
	return last + 1
}

// serve returns the welfare of a program in one sample. If it is not nil, visit
// is told the share served and the welfare after each whole block of ties.
func (s *study) serve(p *Program, entries []queued, sample int, visit func(served, welfare float64)) float64 {
	counts, total, needy := s.counts[sample], s.totals[sample], 0
	if p.Benefit == WorstOff {
		needy = s.worstOff(p.worstOffShare(), sample)
	}
	places := p.Capacity * total
	var served, welfare, blockWeight, blockBenefit float64
	for i := range entries {
		e := &entries[i]
		weight := float64(counts[e.person]) * e.weight
		if blockWeight += weight; p.Benefit != WorstOff {
			blockBenefit += weight * e.benefit
		} else if e.person < needy {
			blockBenefit += weight
		}
		if !endsBlock(entries, i) {
			continue
		}
		if served+blockWeight > places && p.Capacity < 1 {
			return (welfare + blockBenefit*(places-served)/blockWeight) / total
		}
		served, welfare, blockWeight, blockBenefit = served+blockWeight, welfare+blockBenefit, 0, 0
		if visit != nil {
			visit(served/total, welfare/total)
		}
	}
	return welfare / total
}

// welfare returns a program's welfare in the first few samples.
func (s *study) welfare(ctx context.Context, p Program, samples int) ([]float64, error) {
	entries, err := s.appraise(ctx, &p)
	if err != nil {
		return nil, err
	}
	welfare := make([]float64, samples)
	return welfare, parallel.For(ctx, s.opts.Workers, samples, func(_, sample int) error {
		welfare[sample] = s.serve(&p, entries, sample, nil)
		return nil
	})
}

// welfares returns the welfare of each program in every sample.
func (s *study) welfares(ctx context.Context, programs ...Program) (welfares [][]float64, err error) {
	welfares = make([][]float64, len(programs))
	for i := 0; i < len(programs) && err == nil; i++ {
		welfares[i], err = s.welfare(ctx, programs[i], len(s.counts))
	}
	return welfares, err
}

// fit returns the squared errors, in all and among those whom k can improve, and
// the squared deviations of the outcomes. lineUp must have seen k.
func (s *study) fit(k knowledge) (errs, improvable, deviations float64) {
	var mean float64
	for _, p := range s.people {
		mean += p.weight * (p.need - s.people[0].need) / s.totals[0]
	}
	for i, p := range s.people {
		miss, deviation := p.predicted-p.need, p.need-s.people[0].need-mean
		if s.improves(k, i) {
			miss *= 1 - k.improvement
			improvable += p.weight * miss * miss
		}
		errs += p.weight * miss * miss
		deviations += p.weight * deviation * deviation
	}
	return errs, improvable, deviations
}
