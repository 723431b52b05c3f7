package reward

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/nn"
)

const (
	maxBatchRows = 1 << 16
	chunkRows    = 64
)

// A Novelty scores how unfamiliar an input is, by random network distillation. A
// predictor learns a fixed random target on the inputs that it observes. The
// energy of an input is their squared difference there, averaged over the outputs:
// near 0 on familiar inputs, and about 1 or more far from them.
//
// Its memory does not grow with what it has seen. If you can keep every input,
// the distance to the nearest one is a better score.
//
// Energy, Energies and MarshalBinary change nothing, and any number of goroutines
// may call them at once. Other calls must not overlap any call. A call that fails
// leaves the Novelty as it was.
type Novelty struct {
	normalizer
	target    *nn.MLP[float64]
	bandwidth float64 // of a Fourier target; 0 for a network
	predictor predictor
	returns   returns

	tried, heldOut []float64 // the automatic search for a bandwidth

	spaces *sync.Pool // of *workspace
}

// A predictor learns the target.
type predictor interface {
	// network is what a workspace's tape runs.
	network() *nn.MLP[float64]

	// predict returns the outputs for at most chunkRows rows, in memory of w.
	predict(w *workspace, inputs linalg.Matrix[float64]) linalg.Matrix[float64]

	// observe scores the inputs as n does, and then learns them.
	observe(n *Novelty, w *workspace, energies []float64, inputs linalg.Matrix[float64]) error

	write(w *codec.Writer)
}

// A workspace is the scratch memory of one call.
type workspace struct {
	inputs            linalg.Matrix[float64]
	target, predictor *nn.Tape[float64]
	features          linalg.Matrix[float64] // the ridge predictor's last
	slopes, outputs   []float64
	energy            [1]float64
}

func (n *Novelty) borrow() *workspace {
	if w, ok := n.spaces.Get().(*workspace); ok {
		return w
	}
	return &workspace{inputs: linalg.NewMatrix[float64](chunkRows, len(n.mean)), target: n.target.NewTape(1), predictor: n.predictor.network().NewTape(1)}
}

// residuals returns the prediction less the target for the chunk of inputs that
// starts at row top, and sets the chunk's energies unless they are nil.
func (n *Novelty) residuals(w *workspace, energies []float64, inputs linalg.Matrix[float64], top int) linalg.Matrix[float64] {
	chunk := w.inputs.RowRange(0, min(chunkRows, inputs.Rows-top))
	for i := range chunk.Rows {
		n.apply(chunk.Row(i), inputs.Row(top+i))
	}
	targets, residuals := w.target.Forward(chunk), n.predictor.predict(w, chunk)
	for i := range chunk.Rows {
		target, residual := targets.Row(i), residuals.Row(i)
		if n.bandwidth > 0 {
			for j, phase := range target {
				target[j] = math.Sqrt2 * math.Cos(phase)
			}
		}
		if linalg.Axpy(-1, target, residual); energies != nil {
			energies[top+i] = linalg.Dot(residual, residual) / float64(len(residual))
		}
	}
	return residuals
}

func (n *Novelty) score(w *workspace, energies []float64, inputs linalg.Matrix[float64]) error {
	for top := 0; top < inputs.Rows; top += chunkRows {
		n.residuals(w, energies, inputs, top)
	}
	if !linalg.AllFinite(energies) {
		return diverged()
	}
	return nil
}

func diverged() error {
	return check.Errorf(pkg, quoin.ErrNotFinite, "the predictor overflows on this input")
}

func (n *Novelty) ready() error {
	if n == nil || n.target == nil {
		return check.Errorf(pkg, quoin.ErrShape, "the Novelty is nil or zero; make one with NewNovelty")
	}
	return nil
}

// Energy returns the novelty of x. It does not allocate.
func (n *Novelty) Energy(x []float64) (float64, error) { return n.single(x, false) }

// Observe returns the energy of x, and then learns x. It does not allocate.
func (n *Novelty) Observe(x []float64) (float64, error) { return n.single(x, true) }

// Energies sets dst to the energy of each row of x, which has at most 65,536.
func (n *Novelty) Energies(dst []float64, x mat.Matrix) error { return n.batch(dst, x, false) }

// ObserveBatch is [Novelty.Energies], and then learns all the rows: a network in
// one step of Adam, and a ridge predictor exactly. dst may be nil.
func (n *Novelty) ObserveBatch(dst []float64, x mat.Matrix) error { return n.batch(dst, x, true) }

func (n *Novelty) single(x []float64, learn bool) (float64, error) {
	if err := n.ready(); err != nil {
		return 0, err
	}
	w := n.borrow()
	defer n.spaces.Put(w)
	if err := n.run(w, w.energy[:], linalg.RowMajor(1, len(x), x), learn); err != nil {
		return 0, err
	}
	return w.energy[0], nil
}

func (n *Novelty) batch(dst []float64, x mat.Matrix, learn bool) error {
	rows, _, err := shape("x", x, 1<<28)
	if err := cmp.Or(n.ready(), err, check.Limit(pkg, "the number of rows of x", maxBatchRows, rows)); err != nil {
		return err
	}
	if len(dst) != rows && (dst != nil || !learn) {
		return check.Len(pkg, "dst", len(dst), rows)
	}
	w := n.borrow()
	defer n.spaces.Put(w)
	return n.run(w, dst, view(x), learn)
}

func (n *Novelty) run(w *workspace, energies []float64, inputs linalg.Matrix[float64], learn bool) error {
	if err := n.admit(inputs); err != nil {
		return err
	}
	if learn {
		return n.predictor.observe(n, w, energies, inputs)
	}
	return n.score(w, energies, inputs)
}

// Bandwidth returns that of the Fourier target, in units of the scaled input, or
// 0 for a network target.
func (n *Novelty) Bandwidth() float64 {
	if n == nil {
		return 0
	}
	return n.bandwidth
}

// BandwidthCurve returns the bandwidths that AutoBandwidth tried, descending, and
// the mean energy of held-out inputs at each. Both are nil without that option.
func (n *Novelty) BandwidthCurve() (bandwidths, energies []float64) {
	if n == nil || len(n.tried) == 0 {
		return nil, nil
	}
	return slices.Clone(n.tried), slices.Clone(n.heldOut)
}
