package linalg

var (
	siluKernel     = newKernel(siluPlain[float32], siluPlain[float64])
	reluKernel     = newKernel(reluPlain[float32], reluPlain[float64])
	logisticKernel = newKernel(logisticPlain[float32], logisticPlain[float64])
)

// SiLU replaces x with x/(1 + exp(-x)), and sets slopes to the derivative.
func SiLU[T Float](x, slopes []T) {
	require(len(x) == len(slopes))
	pick[func(x, slopes []T)](siluKernel)(x, slopes)
}

// ReLU replaces x with max(x, 0), and sets slopes to the derivative.
func ReLU[T Float](x, slopes []T) {
	require(len(x) == len(slopes))
	pick[func(x, slopes []T)](reluKernel)(x, slopes)
}

// Logistic sets dst to 1/(1 + exp(-x)). The two may be one slice.
func Logistic[T Float](dst, x []T) {
	require(len(dst) == len(x))
	pick[func(dst, x []T)](logisticKernel)(dst, x)
}

func siluPlain[T Float](x, slopes []T) {
	for i, v := range x {
		gate := 1 / (1 + expPlain(-v))
		x[i] = v * gate
		slopes[i] = gate + x[i]*(1-gate)
	}
}

func reluPlain[T Float](x, slopes []T) {
	for i, v := range x {
		x[i], slopes[i] = max(v, 0), 0
		if v > 0 {
			slopes[i] = 1
		}
	}
}

func logisticPlain[T Float](dst, x []T) {
	for i, v := range x {
		dst[i] = 1 / (1 + expPlain(-v))
	}
}
