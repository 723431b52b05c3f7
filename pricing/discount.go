package pricing

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/numeric"
)

const (
	maxRounds       int64 = 1e12
	maxListedRounds int64 = 1e7
)

// A Discount gives the number of rounds T, and the weight γ_t that a buyer
// puts on each: 1 = γ_0 ≥ γ_1 ≥ … Rounds count from 0. A Discount never
// changes, and is safe for concurrent use.
type Discount struct {
	rounds int64

	// Without listed weights, γ_t = bias·factor^t for t ≥ 1.
	bias, factor, log2Factor float64

	// weights are as given, not rescaled, so that exact mode sees no rounding.
	// tails[t] is the weight left in round t, in units of that round.
	weights, tails []float64
	rate           float64 // positive if the weights are hyperbolic
}

// NewGeometricDiscount returns the weights 1, γ, γ², … for up to 10¹² rounds.
// A factor of 0 is a buyer who cares only for the present round, in every
// round, and a factor of 1 is one who does not discount.
func NewGeometricDiscount(factor float64, rounds int64) (*Discount, error) {
	return NewQuasiHyperbolicDiscount(1, factor, rounds)
}

// NewQuasiHyperbolicDiscount returns the weights 1, βδ, βδ², … for up to 10¹²
// rounds, with the bias β in (0, 1] and the factor δ in [0, 1].
func NewQuasiHyperbolicDiscount(bias, factor float64, rounds int64) (*Discount, error) {
	if err := cmp.Or(
		check.Positive(pkg, "bias", bias),
		checkShare(pkg, "bias", bias),
		checkShare(pkg, "factor", factor),
		checkRounds(rounds, maxRounds),
	); err != nil {
		return nil, err
	}
	return &Discount{rounds: rounds, bias: bias, factor: factor, log2Factor: math.Log2(factor)}, nil
}

// NewHyperbolicDiscount returns the weights 1/(1 + rate·t) for up to 10⁷
// rounds. It takes 16 bytes a round.
func NewHyperbolicDiscount(rate float64, rounds int64) (*Discount, error) {
	if err := cmp.Or(checkAmount(pkg, "rate", rate), checkRounds(rounds, maxListedRounds)); err != nil {
		return nil, err
	}
	weights := make([]float64, rounds)
	for t := range weights {
		weights[t] = 1 / (1 + rate*float64(t))
	}
	return listedDiscount(weights, rate), nil
}

// NewDiscount returns the given weights, rescaled so that the first is 1. They
// must be positive and must not increase, and there may be up to 10⁷.
func NewDiscount(weights []float64) (*Discount, error) {
	if err := cmp.Or(
		check.NotEmpty(pkg, "weights", len(weights)),
		check.Limit(pkg, "rounds", maxListedRounds, len(weights)),
		check.Each(pkg, "weights", weights, check.Positive),
		checkNonincreasing("weights", weights),
	); err != nil {
		return nil, err
	}
	if last := len(weights) - 1; weights[last]/weights[0] == 0 {
		return nil, outOfRange("weights[%d] is %v, which is 0 once rescaled", last, weights[last])
	}
	return listedDiscount(slices.Clone(weights), 0), nil
}

func listedDiscount(weights []float64, rate float64) *Discount {
	d := &Discount{rounds: int64(len(weights)), weights: weights, tails: make([]float64, len(weights)+1), rate: rate}
	for t := d.rounds - 1; t >= 0; t-- {
		d.tails[t] = 1 + d.decay(t, 1)*d.tails[t+1]
	}
	return d
}

func checkRounds(rounds, limit int64) error {
	if rounds > limit {
		return check.Errorf(pkg, quoin.ErrTooLarge, "rounds is %d, over the limit of %d", rounds, limit)
	}
	return check.Positive(pkg, "rounds", rounds)
}

func checkDiscount(name string, d *Discount) error {
	if d.Rounds() == 0 {
		return check.Errorf(pkg, quoin.ErrShape, "%s is nil or was not made by a constructor", name)
	}
	return nil
}

// Rounds returns the number of rounds T.
func (d *Discount) Rounds() int64 {
	if d == nil {
		return 0
	}
	return d.rounds
}

// Weight returns γ_t, or 0 for a round outside [0, T).
func (d *Discount) Weight(round int64) float64 {
	if round < 0 || round >= d.Rounds() {
		return 0
	}
	return d.decay(0, round)
}

// Total returns the sum of the weights.
func (d *Discount) Total() float64 {
	if d.Rounds() == 0 {
		return 0
	}
	return d.tail(0)
}

// Patience returns H, the most that all remaining rounds are ever worth in
// units of the present one. Regret grows with H, which can far exceed
// [Discount.Total]. For a geometric discount and long T, both are 1/(1−γ).
func (d *Discount) Patience() float64 {
	switch {
	case d.Rounds() == 0:
		return 0
	case d.listed():
		return slices.Max(d.tails)
	}
	return max(d.tail(0), d.tail(1))
}

// String describes d, as in "geometric 0.9 over 1000 rounds".
func (d *Discount) String() string {
	switch {
	case d.Rounds() == 0:
		return "no rounds"
	case d.rate > 0:
		return fmt.Sprintf("hyperbolic %v over %d rounds", d.rate, d.rounds)
	case d.listed():
		return fmt.Sprintf("listed weights over %d rounds", d.rounds)
	case d.bias < 1:
		return fmt.Sprintf("quasi-hyperbolic %v, %v over %d rounds", d.bias, d.factor, d.rounds)
	}
	return fmt.Sprintf("geometric %v over %d rounds", d.factor, d.rounds)
}

func (d *Discount) listed() bool { return d.weights != nil }

// stationary reports whether the weights are geometric from round t on.
func (d *Discount) stationary(t int64) bool { return !d.listed() && (t > 0 || d.bias == 1) }

func (d *Discount) equal(e *Discount) bool {
	return d == e || d.rounds == e.rounds && d.bias == e.bias && d.factor == e.factor && slices.Equal(d.weights, e.weights)
}

// Sums from round 0 stop seeing late rounds, whose choices still decide the
// revenue. So decay, span and tail are in units of the round they start from.

// decay returns γ_{t+n}/γ_t.
func (d *Discount) decay(t, n int64) float64 {
	switch {
	case n == 0:
		return 1
	case t+n >= d.rounds:
		return 0
	case d.listed():
		return d.weights[t+n] / d.weights[t]
	case t == 0:
		return d.bias * power(d.factor, d.log2Factor, n)
	}
	return power(d.factor, d.log2Factor, n)
}

// span returns the weight of the n rounds from t on.
func (d *Discount) span(t, n int64) float64 {
	n = min(n, d.rounds-t)
	switch {
	case n <= 1:
		return float64(max(n, 0))
	case d.listed():
		return d.tails[t] - d.decay(t, n)*d.tails[t+n]
	case !d.stationary(t):
		return 1 + d.decay(0, 1)*d.span(1, n-1)
	case d.factor == 1:
		return float64(n)
	}
	switch exponent := float64(n) * d.log2Factor; {
	case exponent < -60:
		return 1 / (1 - d.factor)
	case exponent < -1:
		return (1 - math.Exp2(exponent)) / (1 - d.factor)
	default:
		return -math.Expm1(exponent*math.Ln2) / (1 - d.factor)
	}
}

// tail returns the weight of all rounds from t on.
func (d *Discount) tail(t int64) float64 { return d.span(t, d.rounds) }

// left is tail in units of round 0.
func (d *Discount) left(t int64) float64 { return d.Weight(t) * d.tail(t) }

// power returns base^n. Unlike math.Pow, its error does not grow with n, and
// powers of ½ are still exact, which keeps exact ties exact.
func power(base, log2Base float64, n int64) float64 {
	switch n {
	case 0:
		return 1
	case 1:
		return base
	}
	return math.Exp2(float64(n) * log2Base)
}

func (d *Discount) logWeight(t int64) float64 {
	if d.listed() || t == 0 {
		return math.Log(d.Weight(t))
	}
	logWeight := float64(t) * d.log2Factor * math.Ln2
	if d.bias < 1 {
		logWeight += math.Log(d.bias)
	}
	return logWeight
}

// logLeftAt returns the log of the weight that is left at a fractional time.
func (d *Discount) logLeftAt(time float64) float64 {
	t := int64(time)
	if t >= d.rounds {
		return math.Inf(-1)
	}
	return d.logWeight(t) + math.Log(d.tail(t)-(time-float64(t)))
}

// timeAt is the inverse of logLeftAt, clamped to [0, T].
func (d *Discount) timeAt(logLeft float64) float64 {
	t := d.roundAt(logLeft)
	return max(0, float64(t)+(d.tail(t)-math.Exp(logLeft-d.logWeight(t))))
}

// roundAt returns the round during which the log of the weight left falls to logLeft.
func (d *Discount) roundAt(logLeft float64) int64 {
	if d.listed() {
		left := math.Exp(logLeft)
		return int64(sort.Search(int(d.rounds)-1, func(t int) bool { return d.left(int64(t)+1) < left }))
	}
	if d.bias < 1 {
		logLeft -= math.Log(d.bias)
	}
	rounds := float64(d.rounds)
	var time float64
	if d.factor == 1 {
		time = rounds - math.Exp(logLeft)
	} else {
		logFactor := d.log2Factor * math.Ln2
		time = numeric.LogAdd(logLeft+math.Log(1-d.factor), rounds*logFactor) / logFactor
	}
	return int64(min(max(time, 0), rounds-1))
}

// A block sums over consecutive rounds, in units of the first. With y_t the
// weight from round t to the end of the block:
type block struct {
	rounds  float64
	weight  float64 // Σ γ_t
	squares float64 // Σ γ_t²
	first   float64 // Σ y_t, which is also Σ (t+1) γ_t
	second  float64 // Σ y_t²
}

// then appends b, whose first round has weight decay. No term is negative, so
// nothing cancels, even for a factor next to 1.
func (a block) then(decay float64, b block) block {
	later := decay * b.weight
	return block{
		rounds:  a.rounds + b.rounds,
		weight:  a.weight + later,
		squares: a.squares + decay*decay*b.squares,
		first:   a.first + a.rounds*later + decay*b.first,
		second:  a.second + later*(2*a.first+a.rounds*later) + decay*decay*b.second,
	}
}

// block returns the sums over n rounds from t, in O(log n) unless the weights are listed.
func (d *Discount) block(t, n int64) block {
	one := block{1, 1, 1, 1, 1}
	switch {
	case n == 0:
		return block{}
	case n == 1:
		return one
	case d.listed():
		var b block
		for s := t + n - 1; s >= t; s-- {
			b = one.then(d.decay(s, 1), b)
		}
		return b
	case n%2 == 1 || !d.stationary(t):
		return one.then(d.decay(t, 1), d.block(t+1, n-1))
	}
	if felt := 2 - 128/d.log2Factor; d.factor < 1 && float64(n) > 2*felt {
		b := d.block(t, int64(felt)) // later rounds weigh under 2⁻¹²⁸
		b.rounds = float64(n)
		return b
	}
	half := d.block(t, n/2)
	return half.then(d.decay(t, n/2), half)
}
