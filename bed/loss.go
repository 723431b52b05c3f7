package bed

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/stat/combin"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// A LossKind is a way to charge for the error e = action − target.
type LossKind int

// The built-in losses. Sums and means run over coordinates.
const (
	Squared        LossKind = iota // Σ e²
	Absolute                       // Σ |e|
	Pinball                        // Σ max(−q·e, (1−q)·e), least at the quantile q
	LogSquared                     // log(Σ e² + ε), which rewards each further digit alike
	SquaredPlusLog                 // mean of e² + log(e² + ε)

	// LogScore is −log q(target), where q is a normal with independent
	// coordinates. The action lists its means and then its log standard deviations.
	LogScore
)

// String returns the name of the constant, in lower case with underscores.
func (k LossKind) String() string {
	return option.Name(k, "squared", "absolute", "pinball", "log_squared", "squared_plus_log", "log_score")
}

// A Loss is the price of taking an action when the truth is theta. The zero
// Loss, like a nil one, is the squared error of an estimate of theta. Its
// functions are called as those of a [Model] are.
type Loss struct {
	Kind LossKind

	// Quantile is the q of Pinball. Zero means 0.5.
	Quantile float64

	// Epsilon is the ε of the logarithmic losses. Zero means 0.01 for LogSquared
	// and 1e-6 for SquaredPlusLog.
	Epsilon float64

	// Target, if set, computes what is to be estimated. It is otherwise theta.
	Target func(target, theta []float64)

	// Dim is the length of the target, or with Func of the action. Zero means that of theta.
	Dim int

	// Objects, if above 1, says that the target lists that many exchangeable
	// objects of equal length, and takes the least loss over their orderings.
	// It is at most 6.
	Objects int

	// Func, if set, is the loss, in place of Kind. Gradient may give its
	// derivative by the action; central differences are used otherwise.
	Func     func(action, theta []float64) float64
	Gradient func(dAction, action, theta []float64)

	// Actions, if positive, limits the action of Func to one number among 0, 1, ..., Actions−1.
	Actions int
}

// A rule is a Loss that has been checked.
type rule struct {
	Loss
	params    int
	actionDim int
	orderings [][]int // for each, where in the target each coordinate of the action looks
}

func newRule(loss *Loss, params int) (*rule, error) {
	r := &rule{Loss: option.OrZero(loss), params: params}
	r.Dim, r.Objects, r.Quantile = cmp.Or(r.Dim, params), cmp.Or(r.Objects, 1), cmp.Or(r.Quantile, 0.5)
	if r.Kind == SquaredPlusLog {
		r.Epsilon = cmp.Or(r.Epsilon, 1e-6)
	}
	r.Epsilon = cmp.Or(r.Epsilon, 0.01)
	if err := cmp.Or(check.Within(pkg, "Loss.Kind", r.Kind, Squared, LogScore), size("Loss.Dim", r.Dim, 1, maxDim),
		size("Loss.Objects", r.Objects, 1, 6), size("Loss.Actions", r.Actions, 0, maxDim),
		check.Between(pkg, "Loss.Quantile", r.Quantile, 0, 1), check.Positive(pkg, "Loss.Epsilon", r.Epsilon)); err != nil {
		return nil, err
	}
	switch {
	case r.Func == nil && (r.Actions > 0 || r.Gradient != nil):
		return nil, missing("Loss.Actions and Loss.Gradient need Loss.Func")
	case r.Func != nil && (r.Kind != Squared || r.Target != nil || r.Objects > 1):
		return nil, unsupported("Loss.Func takes the place of Kind, Target and Objects")
	case r.Func == nil && r.Target == nil && r.Dim != params:
		return nil, check.Errorf(pkg, quoin.ErrShape, "Loss.Dim is %d with no Target, want %d", r.Dim, params)
	case r.Dim%r.Objects != 0:
		return nil, check.Errorf(pkg, quoin.ErrShape, "Loss.Objects is %d, want a divisor of the target's length %d", r.Objects, r.Dim)
	case r.Kind == LogScore && r.Objects > 1:
		return nil, unsupported("LogScore takes no Objects")
	}
	r.actionDim = r.Dim
	if r.Actions > 0 {
		r.actionDim = 1
	} else if r.Kind == LogScore {
		r.actionDim = 2 * r.Dim
	}
	width := r.Dim / r.Objects
	for _, objects := range combin.Permutations(r.Objects, r.Objects) {
		ordering := make([]int, r.Dim)
		for k := range ordering {
			ordering[k] = objects[k/width]*width + k%width
		}
		r.orderings = append(r.orderings, ordering)
	}
	return r, nil
}

// A judge applies a rule on one goroutine.
type judge struct {
	*rule
	scratch []float64
}

func (r *rule) newJudge() *judge { return &judge{r, floats64(r.Dim)} }

// target is valid until the next call.
func (j *judge) target(theta []float64) []float64 {
	if j.Target == nil {
		return theta
	}
	clear(j.scratch)
	j.Target(j.scratch, theta)
	return j.scratch
}

// charge is one coordinate's part of the loss, and its derivative.
func (r *rule) charge(e float64) (value, slope float64) {
	switch r.Kind {
	case Absolute:
		return math.Abs(e), math.Copysign(1, e)
	case Pinball:
		if e < 0 {
			return -r.Quantile * e, -r.Quantile
		}
		return (1 - r.Quantile) * e, 1 - r.Quantile
	case SquaredPlusLog:
		count := float64(r.Dim)
		return (e*e + math.Log(e*e+r.Epsilon)) / count, 2 * e * (1 + 1/(e*e+r.Epsilon)) / count
	}
	return e * e, 2 * e
}

// match returns the ordering of the target with the least total charge.
func (r *rule) match(action, target []float64) (best []int, least float64) {
	for i, ordering := range r.orderings {
		var total float64
		for k, at := range ordering {
			value, _ := r.charge(action[k] - target[at])
			total += value
		}
		if i == 0 || total < least {
			best, least = ordering, total
		}
	}
	return best, least
}

// loss returns the loss, and unless dAction is nil sets it to the derivative.
func (j *judge) loss(dAction, action, theta []float64) float64 {
	if j.Func != nil {
		if dAction != nil && j.Gradient != nil {
			clear(dAction)
			j.Gradient(dAction, action, theta)
		} else {
			for k := range dAction {
				dAction[k] = slopeAt(action, k, func() float64 { return j.Func(action, theta) })
			}
		}
		return j.Func(action, theta)
	}
	target := j.target(theta)
	if j.Kind == LogScore {
		return logScore(dAction, action, target)
	}
	ordering, total := j.match(action, target)
	outer := 1.0
	if j.Kind == LogSquared {
		total, outer = math.Log(total+j.Epsilon), 1/(total+j.Epsilon)
	}
	for k := range dAction {
		_, slope := j.charge(action[k] - target[ordering[k]])
		dAction[k] = outer * slope
	}
	return total
}

func logScore(dAction, action, target []float64) (total float64) {
	for k, x := range target {
		logSD := action[len(target)+k]
		sd := math.Exp(logSD)
		z := (action[k] - x) / sd
		total += z*z/2 + logSD + logRoot2Pi
		if dAction != nil {
			dAction[k], dAction[len(target)+k] = z/sd, 1-z*z
		}
	}
	return total
}

// slopeAt differentiates f, which reads x, by x[k].
func slopeAt(x []float64, k int, f func() float64) float64 {
	center := x[k]
	step := 1e-6 * max(math.Abs(center), 1e-2)
	x[k] = center + step
	above := f()
	x[k] = center - step
	below := f()
	x[k] = center
	return (above - below) / (2 * step)
}
