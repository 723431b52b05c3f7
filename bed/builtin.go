package bed

import (
	"cmp"
	"unsafe"

	"github.com/quoin/quoin/internal/check"
)

// A closedForm gives exact scores.
type closedForm interface {
	covers(e *estimator) bool
	score(e *estimator, designs []float64) (score, error)
}

// builtin ties a closed form to the prior and functions that it was derived for.
type builtin struct {
	form      closedForm
	prior     Prior // a pointer, and so comparable
	functions [3]unsafe.Pointer

	batch  batchGaussian // may be nil
	params int           // in each theta of batch
}

// A batchGaussian is a scalar Gaussian for many thetas at once. Scratch has five numbers for each.
type batchGaussian func(means, sds, scratch, thetas, design []float64)

func (m *Model) withBatch(params int, batch batchGaussian) {
	m.builtin = builtin{functions: m.functions(), batch: batch, params: params}
}

// functions identifies the closures. reflect would give their code, which two
// built-in models of one kind share whatever their constants.
func (m *Model) functions() [3]unsafe.Pointer {
	identity := func(field unsafe.Pointer) unsafe.Pointer { return *(*unsafe.Pointer)(field) }
	return [3]unsafe.Pointer{identity(unsafe.Pointer(&m.Gaussian)), identity(unsafe.Pointer(&m.Simulate)), identity(unsafe.Pointer(&m.LogLikelihood))}
}

func (m *Model) withClosedForm(form closedForm) *Model {
	m.builtin = builtin{form: form, prior: m.Prior, functions: m.functions()}
	return m
}

// closedForm returns nil once the user has changed what the form describes.
func (m *Model) closedForm() closedForm {
	if m.builtin.form == nil || m.builtin.prior != m.Prior || m.builtin.functions != m.functions() {
		return nil
	}
	return m.builtin.form
}

// checked returns a built-in model unless it or its constants are at fault.
func checked(m *Model, faults ...error) (*Model, error) {
	if err := cmp.Or(faults...); err != nil {
		return nil, err
	}
	if _, err := newProblem(m, likelihood); err != nil {
		return nil, err
	}
	return m, nil
}

// priorOr returns the user's prior, which must have dim elements, or else the usual one.
func priorOr(prior Prior, usual ...Marginal) (Prior, error) {
	if prior == nil {
		return Independent(usual...), nil
	}
	if err := checkPrior(prior); err != nil {
		return nil, err
	}
	return prior, check.Len(pkg, "a draw from Prior", prior.Dim(), len(usual))
}
