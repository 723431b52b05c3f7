package sampling

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/quoin/quoin/internal/linalg"
)

// A failure is the share of questions that an allocation k leaves unsolved,
//
//	F(k) = mean over q of exp(−Σ_j k[j]·hazards[j][q]),
//
// less the constant share that no setting ever solved. Without that constant the
// bound from the convexity of log F is tighter.
type failure struct {
	hazards   [][]float64 // by setting, then by solvable question
	questions int         // solvable or not

	exponents, shares, moved []float64 // by solvable question
	slopes                   []float64 // −∂ log F/∂k
	order                    []int
}

func (t Trials) failure(questions, settings int, use func(q int) bool) *failure {
	f := &failure{hazards: make([][]float64, settings), slopes: make([]float64, settings), order: make([]int, settings)}
	row := make([]float64, settings)
	for q := range questions {
		if !use(q) {
			continue
		}
		f.questions++
		for j := range row {
			row[j] = t.hazard(q, j)
		}
		if slices.Max(row) > 0 {
			for j, hazard := range row {
				f.hazards[j] = append(f.hazards[j], hazard)
			}
		}
	}
	for j := range f.order {
		f.order[j] = j
	}
	solvable := len(f.hazards[0])
	f.exponents, f.shares, f.moved = make([]float64, solvable), make([]float64, solvable), make([]float64, solvable)
	return f
}

// at returns log F(k), and leaves each question's exponent in f.exponents.
func (f *failure) at(k []float64) float64 {
	clear(f.exponents)
	for j, count := range k {
		if count > 0 {
			linalg.Axpy(-count, f.hazards[j], f.exponents)
		}
	}
	return f.logMean(f.exponents)
}

func (f *failure) logMean(exponents []float64) float64 {
	return linalg.LogSumExp(exponents) - math.Log(float64(f.questions))
}

// afterMove returns log F once amount has moved between two settings, starting
// from the last call of at.
func (f *failure) afterMove(from, to int, amount float64) float64 {
	for q, exponent := range f.exponents {
		f.moved[q] = exponent + amount*(f.hazards[from][q]-f.hazards[to][q])
	}
	return f.logMean(f.moved)
}

// passRate is the plug-in rate of k, accurate even when it is tiny.
func (f *failure) passRate(k []float64) float64 {
	f.at(k)
	sum := 0.0
	for _, exponent := range f.exponents {
		sum += passOf(exponent)
	}
	return sum / float64(f.questions)
}

// A box is a part of the search: the allocations between low and high. It holds
// a real point of them, and a bound that the failure of none is below.
type box struct {
	low, high, point []float64
	bound            float64
}

// relax moves b.point toward the least failure in the box, two settings at a
// time, and raises b.bound. It stops when the bound is within tolerance of the
// point's failure, or reaches cutoff.
func (f *failure) relax(ctx context.Context, b *box, tolerance, cutoff float64) error {
	for range 1000 + 200*len(b.point) {
		if err := ctx.Err(); err != nil {
			return err
		}
		logFailure := f.at(b.point)
		sum := linalg.ExpSum(f.shares, f.exponents, linalg.Max(f.exponents))
		linalg.Scale(f.shares, 1/sum, f.shares)
		for j, hazards := range f.hazards {
			f.slopes[j] = linalg.Dot(hazards, f.shares)
		}
		b.bound = max(b.bound, math.Exp(logFailure-f.linearGain(b)))
		if b.bound >= cutoff || math.Exp(logFailure)-b.bound <= tolerance || !f.improve(b, logFailure) {
			break
		}
	}
	return nil
}

// linearGain is the most that the tangent of log F falls within the box. It
// leaves f.order sorted by falling slope.
func (f *failure) linearGain(b *box) float64 {
	slices.SortStableFunc(f.order, func(i, j int) int { return cmp.Compare(f.slopes[j], f.slopes[i]) })
	spare := linalg.Sum(b.point) - linalg.Sum(b.low)
	gain := 0.0
	for _, j := range f.order {
		extra := min(spare, b.high[j]-b.low[j])
		spare -= extra
		gain += f.slopes[j] * (b.low[j] + extra - b.point[j])
	}
	return max(gain, 0)
}

// improve takes a Newton step toward the steepest setting that has room, from the
// one that promises most. It reports whether the point moved.
func (f *failure) improve(b *box, logFailure float64) bool {
	first := slices.IndexFunc(f.order, func(j int) bool { return b.point[j] < b.high[j] })
	if first < 0 {
		return false
	}
	to, from := f.order[first], -1
	var promise, amount float64
	for _, j := range f.order[first+1:] {
		lead := f.slopes[to] - f.slopes[j]
		if b.point[j] <= b.low[j] || lead <= 0 {
			continue
		}
		curvature := 0.0
		for q, share := range f.shares {
			difference := f.hazards[to][q] - f.hazards[j][q]
			curvature += difference * difference * share
		}
		if step := lead / curvature; lead*step > promise {
			from, promise, amount = j, lead*step, step
		}
	}
	if from < 0 {
		return false
	}
	amount = min(amount, b.high[to]-b.point[to], b.point[from]-b.low[from])
	for range 40 {
		// The allowance is for rounding, which hides the last small gains.
		if f.afterMove(from, to, amount) <= logFailure+1e-14 {
			b.point[to], b.point[from] = min(b.point[to]+amount, b.high[to]), max(b.point[from]-amount, b.low[from])
			return true
		}
		amount /= 2
	}
	return false
}
