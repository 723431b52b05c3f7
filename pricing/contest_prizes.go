package pricing

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/numeric"
	"github.com/quoin/quoin/internal/option"
)

// A prizeProblem is Design in terms of budgets for spreadOverTop. A creator
// values citations and pay alike, so one set of budgets serves for both: their
// sum is at least the citations, and the rest is pay. At each quadrature node,
// effort^exponent is linear in them.
type prizeProblem struct {
	citations, maxPay, exponent float64

	fixed  []float64  // the rewards that are kept, as budgets
	powers *mat.Dense // effort^exponent for a unit of each budget, by node
	worth  []float64  // of a unit of effort, by node

	// The present design, and what evaluate finds there.
	budgets, gradient, power []float64
	pay, revenue             float64
}

func newPrizeProblem(c *Contest, o *ContestOptions) *prizeProblem {
	p, kept := &prizeProblem{exponent: c.exponent()}, *c
	if !o.KeepCitations {
		p.citations, kept.Citations = c.Citations, 0
	}
	if !o.KeepPay {
		p.maxPay, kept.Pay = *cmp.Or(o.MaxPay, new(math.Inf(1))), nil
	}
	p.fixed = kept.rewards()
	for k, next := range slices.Concat(p.fixed[1:], p.fixed[len(p.fixed)-1:]) {
		p.fixed[k] = (p.fixed[k] - next) * float64(k+1)
	}
	return p
}

func (p *prizeProblem) tabulate(ctx context.Context, c *Contest, worth []float64) error {
	ranks, strata := len(worth), c.strata()
	law := newRankLaw(ranks)
	p.powers = mat.NewDense(len(strata)*len(law.nodes), ranks, nil)
	chances, startTop, start := make([]float64, ranks), make([]float64, ranks), make([]float64, ranks)
	// at leaves the chance of a top-k rank in chances. The last budget moves nobody.
	at := func(dst []float64, s stratum, quantile float64) {
		law.chances(chances, quantile)
		floats.CumSum(chances, chances)
		for k := range ranks - 1 {
			dst[k] = start[k] + max(0, chances[k]-startTop[k])/(s.cost*float64(k+1))
		}
	}
	for _, s := range strata {
		for i := range law.nodes {
			if err := ctx.Err(); err != nil {
				return err
			}
			quantile, weight := law.node(s, i)
			at(p.powers.RawRowView(len(p.worth)), s, quantile)
			p.worth = append(p.worth, float64(ranks)*weight*law.expect(worth, quantile))
		}
		at(start, s, s.high)
		copy(startTop, chances)
	}
	return nil
}

// leastPower keeps the slope and the curvature finite where there is no effort.
const leastPower = 1e-100

// evaluate finds what the efforts are worth, and its gradient in the budgets.
func (p *prizeProblem) evaluate() {
	total := floats.AddTo(make([]float64, len(p.fixed)), p.budgets, p.fixed)
	clear(p.gradient)
	p.revenue = 0
	for node, worth := range p.worth {
		row := p.powers.RawRowView(node)
		p.power[node] = linalg.Dot(row, total)
		power := max(p.power[node], leastPower)
		earned := worth * math.Pow(power, 1/p.exponent)
		p.revenue += earned
		linalg.Axpy(earned/(p.exponent*power), row, p.gradient)
	}
}

// residual bounds, by concavity, what a design that pays up to twice all rewards can gain.
func (p *prizeProblem) residual() float64 {
	best, reach := slices.Max(p.gradient), min(p.maxPay, 2*(p.citations+p.pay+floats.Sum(p.fixed))+p.revenue)
	gap := p.citations*best + reach*max(0, best-1) - (floats.Dot(p.gradient, p.budgets) - p.pay)
	return max(0, gap) / max(p.revenue, 1e-300)
}

// maximize alternates a trade between two budgets, which brings in the one that
// is needed most, with Newton's method projected on those in use. Neighboring
// budgets do almost the same, which stalls a gradient method, but few stay in use.
func (p *prizeProblem) maximize(ctx context.Context, o *ContestOptions) (residual float64, err error) {
	p.budgets, p.gradient, p.power = make([]float64, len(p.fixed)), make([]float64, len(p.fixed)), make([]float64, len(p.worth))
	p.budgets[0] = p.citations
	p.evaluate()
	for iteration, mayTrade := 0, true; ; iteration++ {
		if residual = p.residual(); residual <= cmp.Or(o.Tolerance, 1e-7) {
			return residual, nil
		} else if iteration == cmp.Or(o.MaxIterations, 10_000) {
			return 0, check.Errorf(pkg, quoin.ErrNotConverged, "the residual is still %.2g after MaxIterations = %d", residual, iteration)
		}
		if mayTrade {
			p.advance(p.trade())
		}
		if mayTrade = !p.advance(p.newton()); p.pay >= maxMagnitude/2 && o.MaxPay == nil {
			return 0, check.Errorf(pkg, quoin.ErrInfeasible, "more pay always earns more than it costs, so set MaxPay")
		}
		option.Report(o.Progress, "design", iteration+1, 0)
		if err := ctx.Err(); err != nil {
			return 0, err
		}
	}
}

// A shift changes some budgets, and the pay by their sum.
type shift struct {
	ranks   []int
	amounts []float64
	pay     float64
}

// trade moves a unit from the budget that earns least to the one that earns
// most. Money that the platform keeps counts as a budget that earns 1.
func (p *prizeProblem) trade() shift {
	to, from := floats.MaxIdx(p.gradient), -1
	for k, budget := range p.budgets {
		if budget > 0 && (from < 0 || p.gradient[k] < p.gradient[from]) {
			from = k
		}
	}
	switch {
	case p.pay < p.maxPay && (from < 0 || p.gradient[from] > 1):
		return shift{[]int{to}, []float64{1}, 1}
	case from < 0:
		return shift{}
	case p.pay > 0 && p.gradient[to] < 1:
		return shift{[]int{from}, []float64{-1}, -1}
	}
	return shift{[]int{to, from}, []float64{1, -1}, 0}
}

// newton returns the Newton step on the budgets in use, or no shift if there is none.
func (p *prizeProblem) newton() shift {
	var s shift
	for k, budget := range p.budgets {
		if budget > 0 {
			s.ranks = append(s.ranks, k)
		}
	}
	size := len(s.ranks)
	if size == 0 || p.exponent == 1 {
		return shift{}
	}
	// The multiplier of their sum is near the slope of the largest.
	free, multiplier := p.pay > 0 && p.pay < p.maxPay, p.gradient[floats.MaxIdx(p.budgets)]
	if free {
		multiplier = 1
	}
	root, targets := mat.NewDense(size, len(p.worth), nil), mat.NewDense(size, 2, nil)
	bends := make([]float64, len(p.worth))
	for node, worth := range p.worth {
		power := max(p.power[node], leastPower)
		bends[node] = math.Sqrt(worth*math.Pow(power, 1/p.exponent)*(p.exponent-1)) / (p.exponent * power)
	}
	scales := make([]float64, size) // bring the curvature's diagonal to 1
	for i, k := range s.ranks {
		row := mat.Col(root.RawRowView(i), k, p.powers)
		floats.Mul(row, bends)
		scales[i] = 1 / floats.Norm(row, 2)
		floats.Scale(scales[i], row)
		targets.SetRow(i, []float64{(p.gradient[k] - multiplier) * scales[i], scales[i]})
	}
	var curvature mat.SymDense
	curvature.SymOuterK(1, root)
	for i := range size {
		curvature.SetSym(i, i, 1+1e-12)
	}
	var factor mat.Cholesky
	if !linalg.AllFinite(scales) || !factor.Factorize(&curvature) || factor.SolveTo(targets, targets) != nil {
		return shift{}
	}
	s.amounts = floats.MulTo(make([]float64, size), scales, mat.Col(nil, 0, targets))
	if free {
		s.pay = floats.Sum(s.amounts)
		return s
	}
	floats.Mul(scales, mat.Col(nil, 1, targets))
	floats.AddScaled(s.amounts, -floats.Sum(s.amounts)/floats.Sum(scales), scales)
	s.amounts[slices.Index(s.ranks, floats.MaxIdx(p.budgets))] -= floats.Sum(s.amounts) // what rounding left
	return s
}

// advance takes the best multiple of a shift, and reports whether a bound cut it short.
func (p *prizeProblem) advance(s shift) (blocked bool) {
	limit, payBound := math.Inf(1), min(p.maxPay, maxMagnitude)
	if s.pay < 0 {
		payBound = 0
	}
	if s.pay != 0 {
		limit = (payBound - p.pay) / s.pay
	}
	rise := make([]float64, len(p.worth))
	for i, k := range s.ranks {
		if s.amounts[i] < 0 {
			limit = min(limit, -p.budgets[k]/s.amounts[i])
		}
		for node := range rise {
			rise[node] += s.amounts[i] * p.powers.At(node, k)
		}
	}
	if !check.IsFinite(limit) {
		return false
	}
	slope := func(length float64) (sum float64) {
		for node, worth := range p.worth {
			sum += worth * rise[node] * math.Pow(max(p.power[node]+length*rise[node], leastPower), 1/p.exponent-1)
		}
		return sum/p.exponent - s.pay
	}
	length := limit
	if slope(limit) <= 0 { // the best length may be of any magnitude
		length = math.Exp(numeric.Crossing(func(x float64) float64 { return slope(math.Exp(x)) }, -700, math.Log(limit), 1e-9))
	}
	length = min(length, limit)
	for i, k := range s.ranks {
		p.budgets[k] = shifted(p.budgets[k], s.amounts[i], length, 0)
	}
	p.pay = min(shifted(p.pay, s.pay, length, payBound), p.maxPay)
	p.evaluate()
	return length == limit
}

// shifted returns x + length·amount, and lands exactly on a bound that it reaches.
func shifted(x, amount, length, bound float64) float64 {
	if amount != 0 && length == (bound-x)/amount {
		return bound
	}
	return max(0, x+length*amount)
}
