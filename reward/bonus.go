package reward

import (
	"cmp"
	"math"

	"github.com/quoin/quoin/internal/check"
)

const maxEnvironments = 1 << 20

// returns follows the discounted sum of energies along time in each environment,
// and the spread of all those sums by Welford's update.
type returns struct {
	discount             float64
	byEnvironment        []float64
	count, mean, squares float64
}

// Bonus turns the energy of an environment's next step into an exploration
// reward. It advances that environment's return R = Discount·R + energy, and
// divides the energy by the standard deviation of all returns so far, or by 1
// until that is positive. Environments are numbered from 0 to 2²⁰ − 1.
func (n *Novelty) Bonus(environment int, energy float64) (float64, error) {
	if err := cmp.Or(
		n.ready(),
		check.Within(pkg, "environment", environment, 0, maxEnvironments-1),
		check.Within(pkg, "energy", energy, 0, maxMagnitude),
	); err != nil {
		return 0, err
	}
	r := &n.returns
	if missing := environment + 1 - len(r.byEnvironment); missing > 0 {
		r.byEnvironment = append(r.byEnvironment, make([]float64, missing)...)
	}
	latest := r.discount*r.byEnvironment[environment] + energy
	r.byEnvironment[environment] = latest
	r.count++
	step := latest - r.mean
	r.mean += step / r.count
	if r.squares += step * (latest - r.mean); r.squares <= 0 {
		return energy, nil
	}
	return energy / (math.Sqrt(r.squares/r.count) + 1e-8), nil
}
