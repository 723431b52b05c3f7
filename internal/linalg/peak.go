package linalg

var spinKernel = newKernel(spinPlain[float32], spinPlain[float64])

// spinChains is enough independent sums to hide the latency of a multiply-add.
const spinChains = 12

// Spin runs rounds of multiply-adds that touch no memory, and returns how many
// floating-point operations that was. Timing it gives the core's peak.
func Spin[T Float](rounds int) float64 {
	pick[func(rounds int) T](spinKernel)(rounds)
	return 2 * spinChains * float64(Lanes[T]()) * float64(rounds)
}

func spinPlain[T Float](rounds int) T {
	var a, b, c, d, e, f T
	for range rounds * Lanes[T]() * spinChains / 6 {
		a, b, c, d, e, f = a*0.5+1, b*0.5+2, c*0.5+3, d*0.5+4, e*0.5+5, f*0.5+6
	}
	return a + b + c + d + e + f
}
