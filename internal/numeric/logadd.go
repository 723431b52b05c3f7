package numeric

import "math"

// LogAdd returns log(eˣ + eʸ). Either may be −Inf.
func LogAdd(x, y float64) float64 {
	if x < y {
		x, y = y, x
	}
	if !(y-x > -40) {
		return x
	}
	return x + math.Log1p(math.Exp(y-x))
}

// Sigmoid returns 1/(1 + e⁻ˣ).
func Sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
