package bed

import (
	"math"

	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
)

// Each nested estimator averages a function of one row of log-likelihoods: that
// of an outcome under the theta that produced it, the truth, and under M other
// draws, the contrasts. With v the softmax of all M+1:
//
//	upper        truth − log mean exp(contrasts)
//	contrastive  truth − log mean exp(all)
//	gain         the Rényi divergence of order α of v from uniform
//
// At α = 1 the gain is log(M+1) + Σ v log v. The draws are exchangeable, so it
// has the mean of the contrastive term and less variance.
type terms struct{ gain, contrastive, upper float64 }

// tiltOf returns the tilt at which the soft mean of gains is Sibson's information.
func tiltOf(alpha float64) float64 { return (alpha - 1) / alpha }

// A contraster reduces rows on one goroutine.
type contraster struct {
	alpha     float64
	omitTruth bool
	scratch   []float64
}

// reduce takes the truth last in logs, and overwrites them. Contrasts that are
// negligible may be left out of logs, but not out of count.
func (c *contraster) reduce(logs []float64, count int) terms {
	if len(c.scratch) < len(logs) {
		c.scratch = floats64(max(len(logs), min(2*len(c.scratch), count+1)))
	}
	truth, contrasts := logs[len(logs)-1], logs[:len(logs)-1]
	logMass, meanLog := c.entropyParts(contrasts, truth)
	logTotal := numeric.LogAdd(logMass, truth)
	t := terms{contrastive: truth - logTotal + math.Log(float64(count+1)), upper: truth - logMass + math.Log(float64(count))}
	if !c.omitTruth {
		share := math.Exp(truth - logTotal)
		logMass, meanLog, contrasts, count = logTotal, share*truth+(1-share)*meanLog, logs, count+1
	}
	logCount := math.Log(float64(count))
	switch {
	case math.IsInf(logMass, -1):
		t.gain = logCount
	case c.alpha == 1:
		t.gain = logCount + meanLog - logMass
	default:
		t.gain = c.renyi(contrasts, logMass, count)
	}
	t.gain = min(max(t.gain, 0), logCount)
	return t
}

// entropyParts returns log Σ exp(l), and the mean of l under its softmax. A guess
// of the largest l that is good to 200 nats saves looking for it.
func (c *contraster) entropyParts(logs []float64, peak float64) (logMass, meanLog float64) {
	weights := c.scratch[:len(logs)]
	mass := linalg.ExpSum(weights, logs, peak)
	if !(mass > 1e-250 && mass < 1e100) {
		if peak = linalg.Max(logs); math.IsInf(peak, -1) {
			return peak, 0
		}
		mass = linalg.ExpSum(weights, logs, peak)
	}
	total := linalg.Dot(weights, logs)
	if math.IsNaN(total) { // 0 times −Inf, which counts as 0
		total = 0
		for j, w := range weights {
			if w > 0 {
				total += w * logs[j]
			}
		}
	}
	return peak + math.Log(mass), total / mass
}

// renyi returns the divergence of the softmax of logs from the uniform on count points.
func (c *contraster) renyi(logs []float64, logMass float64, count int) float64 {
	weights, logCount := c.scratch[:len(logs)], math.Log(float64(count))
	if c.alpha >= 0.001 && c.alpha <= 0.999 {
		linalg.Scale(weights, c.alpha, logs)
		return logCount + (linalg.LogSumExp(weights)-c.alpha*logMass)/(c.alpha-1)
	}
	for j := range logs {
		logs[j] += logCount - logMass
	}
	linalg.Fill(weights, 1/float64(count))
	return divergence(logs, weights, c.alpha)
}

// divergence returns log(Σ w·r^α)/(α−1), the Rényi divergence of a posterior w·r
// from its prior w, given log r. It overwrites the weights.
func divergence(logRatios, weights []float64, alpha float64) float64 {
	if alpha < 0.5 {
		return alpha / (alpha - 1) * softMean(logRatios, weights, alpha)
	}
	for i, l := range logRatios {
		if weights[i] > 0 {
			weights[i] *= math.Exp(l)
		}
	}
	return softMean(logRatios, weights, alpha-1)
}
