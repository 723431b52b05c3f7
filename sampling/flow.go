package sampling

import (
	"cmp"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

const (
	maxLength       = 1 << 12
	maxElementWidth = 1 << 12 // symbols × dimensions
	flowBatch       = 64

	// birthsEnd is the time by which vectors are all born, so that they can settle.
	birthsEnd = 0.6
)

// A Sequence is a list of elements. Each is a symbol, a vector or both, so a
// field is either empty or has an entry for every element.
type Sequence struct {
	Symbols []int
	Vectors [][]float64
}

// Len returns the number of elements.
func (s Sequence) Len() int { return max(len(s.Symbols), len(s.Vectors)) }

// symbol returns the symbol of element i. Plain vectors all have symbol 0.
func (s Sequence) symbol(i int) int {
	if len(s.Symbols) == 0 {
		return 0
	}
	return s.Symbols[i]
}

// A Flow is a generalized Poisson flow: a model that generates the length of a
// sequence along with its elements. Each element is born at an independent,
// uniform time on a birth clock s from 0 to 1. The n elements born so far have
// n + 1 gaps, and the model gives each gap a rate of births, ideally
//
//	E[elements still missing from the gap] / (1 − s).
//
// Vectors also move, along x = (1 − t)·noise + t·x₁. Then s = min(t/0.6, 1), and
// otherwise s = t.
//
// A sequence has at most 4,096 elements, and Symbols·Dim is at most 4,096. The
// methods only read a Flow, so it is as safe for concurrent use as its Model.
type Flow struct {
	// Symbols is the size of the alphabet and Dim the length of a vector. Either may be 0.
	Symbols, Dim int

	// Model fills in the answers of a batch of queries. It must not change their
	// states, or keep any of their slices.
	Model func(batch []FlowQuery) error
}

// A FlowQuery asks a [Flow]'s model about one state. The answers come zeroed and
// at their right sizes. Gap g lies before element g.
type FlowQuery struct {
	State       Sequence
	Time, Birth float64 // t and s

	// Rate[g] is the rate of births in gap g, per unit of s. It and the new
	// elements are ignored when Birth is 1, which happens only with vectors.
	Rate []float64

	// Weight[g][c] is proportional to the chance that a birth in gap g has symbol c.
	Weight [][]float64

	// Mean[g] and StdDev[g] give a Gaussian for the vector of a birth in gap g, as
	// it is at Time. They hold Dim numbers for each symbol in turn, or just Dim
	// if there are no symbols.
	Mean, StdDev [][]float64

	// Velocity[i] is the derivative of vector i by t.
	Velocity [][]float64
}

// kinds counts the symbols, with one for plain vectors.
func (f Flow) kinds() int { return max(f.Symbols, 1) }

func (f Flow) birthClock(t float64) float64 {
	if f.Dim == 0 {
		return t
	}
	return min(t/birthsEnd, 1)
}

func (f Flow) checkElements() error {
	if err := cmp.Or(check.NonNegative(pkg, "Symbols", f.Symbols), check.NonNegative(pkg, "Dim", f.Dim)); err != nil {
		return err
	}
	if f.Symbols == 0 && f.Dim == 0 {
		return check.Errorf(pkg, quoin.ErrShape, "the elements have no symbols and no vectors, want one or both")
	}
	return check.Limit(pkg, "Symbols × Dim", maxElementWidth, f.kinds(), max(f.Dim, 1))
}

func (f Flow) validate() error { return cmp.Or(f.checkElements(), check.NotNil(pkg, "Model", f.Model)) }

func (f Flow) checkSequence(s Sequence) error {
	err := cmp.Or(check.Limit(pkg, "the length", maxLength, s.Len()),
		check.Len(pkg, "Symbols", len(s.Symbols), s.Len()*min(f.Symbols, 1)), check.Len(pkg, "Vectors", len(s.Vectors), s.Len()*min(f.Dim, 1)))
	for i, symbol := range s.Symbols {
		if err == nil && (symbol < 0 || symbol >= f.Symbols) {
			err = check.Within(pkg, fmt.Sprintf("Symbols[%d]", i), symbol, 0, f.Symbols-1)
		}
	}
	for i, vector := range s.Vectors {
		if err == nil && (len(vector) != f.Dim || !linalg.AllFinite(vector)) {
			name := fmt.Sprintf("Vectors[%d]", i)
			err = cmp.Or(check.Len(pkg, name, len(vector), f.Dim), check.Each(pkg, name, vector, check.Finite))
		}
	}
	return err
}

func (f Flow) checkData(data []Sequence) error {
	for i, s := range data {
		if err := f.checkSequence(s); err != nil {
			return during(err, "sequence %d", i)
		}
	}
	return check.NotEmpty(pkg, "data", len(data))
}

// An answerTable is one answer of a query, with the size that it should have.
type answerTable struct {
	name         string
	rows         *[][]float64
	count, width int
}

func (f Flow) tables(q *FlowQuery) [4]answerTable {
	n, vectors := q.State.Len(), min(f.Dim, 1)
	return [4]answerTable{
		{"Weight", &q.Weight, (n + 1) * min(f.Symbols, 1), f.Symbols},
		{"Mean", &q.Mean, (n + 1) * vectors, f.kinds() * f.Dim},
		{"StdDev", &q.StdDev, (n + 1) * vectors, f.kinds() * f.Dim},
		{"Velocity", &q.Velocity, n * vectors, f.Dim},
	}
}

func (f Flow) checkSizes(q *FlowQuery) error {
	err := check.Len(pkg, "Rate", len(q.Rate), q.State.Len()+1)
	for _, t := range f.tables(q) {
		err = cmp.Or(err, check.Len(pkg, t.name, len(*t.rows), t.count))
		for _, row := range *t.rows {
			if len(row) != t.width {
				return check.Len(pkg, "a row of "+t.name, len(row), t.width)
			}
		}
	}
	return err
}

// builtIn wraps one of our own models, since users can call it with any query.
func (f Flow) builtIn(model func(batch []FlowQuery)) Flow {
	f.Model = func(batch []FlowQuery) error {
		for i := range batch {
			q := &batch[i]
			last := math.Nextafter(1, float64(min(f.Dim, 1)))
			if err := cmp.Or(f.checkSequence(q.State), f.checkSizes(q), check.Within(pkg, "Time", q.Time, 0, 1), check.Within(pkg, "Birth", q.Birth, 0, last)); err != nil {
				return err
			}
		}
		model(batch)
		return nil
	}
	return f
}

// A flowAsker puts batches of queries to a model, and reuses their memory.
type flowAsker struct {
	Flow
	batch  []FlowQuery
	values []float64
	rows   [][]float64
}

// batchSize keeps the answers for states of the given length within 128 MiB.
func (f Flow) batchSize(length int) int {
	return max(1, min(flowBatch, (1<<24)/((length+1)*f.kinds()*(2*f.Dim+1))))
}

// carve takes n zeroed elements from the spare capacity of an arena.
func carve[T any](arena *[]T, n int) []T {
	if used := len(*arena); used+n > cap(*arena) {
		*arena = make([]T, 0, max(n, 2*cap(*arena)))
	}
	part := (*arena)[len(*arena):][:n:n]
	*arena = (*arena)[:len(*arena)+n]
	clear(part)
	return part
}

func (a *flowAsker) reset() { a.batch, a.values, a.rows = a.batch[:0], a.values[:0], a.rows[:0] }

func (a *flowAsker) add(state Sequence, t float64) {
	a.batch = append(a.batch, FlowQuery{State: state, Time: t, Birth: a.birthClock(t), Rate: carve(&a.values, state.Len()+1)})
	for _, t := range a.tables(&a.batch[len(a.batch)-1]) {
		rows, values := carve(&a.rows, t.count), carve(&a.values, t.count*t.width)
		for i := range rows {
			rows[i] = values[i*t.width:][:t.width:t.width]
		}
		*t.rows = rows
	}
}

func (a *flowAsker) ask() error {
	if err := a.Model(a.batch); err != nil {
		return failed("Model", err)
	}
	for i := range a.batch {
		if err := a.checkAnswer(&a.batch[i]); err != nil {
			return during(err, "from Model at time %.4g", a.batch[i].Time)
		}
	}
	return nil
}

func (f Flow) checkAnswer(q *FlowQuery) error {
	err := f.checkSizes(q)
	for _, velocity := range q.Velocity {
		err = cmp.Or(err, check.Each(pkg, "Velocity", velocity, check.Finite))
	}
	if err != nil || q.Birth == 1 {
		return err
	}
	if err := cmp.Or(check.Each(pkg, "Rate", q.Rate, check.NonNegative), check.Finite(pkg, "the sum of Rate", floats.Sum(q.Rate))); err != nil {
		return err
	}
	for g, rate := range q.Rate {
		if rate > 0 && f.Symbols > 0 {
			err = checkWeights("Weight", q.Weight[g])
		}
		if rate > 0 && f.Dim > 0 {
			err = cmp.Or(err, check.Each(pkg, "Mean", q.Mean[g], check.Finite), check.Each(pkg, "StdDev", q.StdDev[g], check.Positive))
		}
		if err != nil {
			return during(err, "gap %d", g)
		}
	}
	return nil
}
