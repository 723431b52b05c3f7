package attention

import (
	"cmp"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

// Hardware is the nominal limits of one device, each at most 10³⁰.
type Hardware struct {
	// FLOPs is the peak operations a second, at least 1.
	FLOPs float64

	// Bandwidth and LinkBandwidth are bytes a second, from memory and to other
	// devices, at least 1. LinkBandwidth may be 0 if nothing is sent.
	Bandwidth, LinkBandwidth float64

	// Capacity is the bytes of memory. 0 means no limit.
	Capacity float64
}

// An Operator is a kind of kernel and the work that one run of it does, each
// amount at most 10³⁰.
type Operator struct {
	// Kind names the efficiencies that apply. [Design.Operators] gives "qkv",
	// "premix", "attention", "postmix", "out", "up", "activation", "down",
	// "all-reduce" and "head", and any other name will do for a kernel of your own.
	Kind string

	FLOPs, Bytes, LinkBytes float64

	// Count is how often it runs. 0 means once.
	Count int
}

// A Design is a model, served in some way on some hardware.
type Design struct {
	Model    Model
	Hardware Hardware

	// Batch is the number of sequences. 0 means 1.
	Batch int

	// Prompt is the tokens of each sequence in a prefill, and Context those that
	// it has cached when decoding. A Context of 0 means Prompt.
	Prompt, Context int64

	// Window, if positive, caps the cached tokens, as a sliding window or a
	// [HybridCache] does.
	Window int64

	// TensorParallel is the number of devices that split each layer. It divides
	// Model.Heads, and 0 means 1. KV heads are repeated if there are too few.
	TensorParallel int
}

// Operators returns the work of one device in a prefill and in a decoding step,
// for [Roofline.Predict]. If the weights and the cache do not fit the device, the
// error wraps [quoin.ErrInfeasible]. The table of operators is our own.
func (d Design) Operators() (prefill, decode []Operator, err error) {
	const maxTokens = 1 << 32
	d.Batch, d.TensorParallel, d.Context = cmp.Or(d.Batch, 1), cmp.Or(d.TensorParallel, 1), cmp.Or(d.Context, d.Prompt)
	d.Model, err = d.Model.resolve()
	if err = cmp.Or(err, d.Hardware.check(), check.Within(pkg, "Batch", d.Batch, 1, maxCount), check.Within(pkg, "Prompt", d.Prompt, 1, maxTokens),
		check.Within(pkg, "Context", d.Context, 1, maxTokens), check.NonNegative(pkg, "Window", d.Window),
		check.AtLeast(pkg, "TensorParallel", d.TensorParallel, 1)); err != nil {
		return nil, nil, err
	}
	if d.Model.Heads%d.TensorParallel != 0 {
		return nil, nil, check.Errorf(pkg, quoin.ErrShape, "TensorParallel is %d, want a divisor of Heads, %d", d.TensorParallel, d.Model.Heads)
	}
	capped := func(tokens int64) float64 { return float64(min(tokens, cmp.Or(d.Window, tokens))) }
	prompt, cached := float64(d.Prompt), capped(d.Prompt)
	meanVisible := cached - cached*(cached-1)/(2*prompt)
	prefill, weights := d.phase(prompt, meanVisible, cached)
	decode, _ = d.phase(1, capped(d.Context), capped(d.Context))
	held := weights + float64(d.Model.Layers)*d.cacheBytes(capped(max(d.Prompt, d.Context)))
	if d.Hardware.Capacity > 0 && held > d.Hardware.Capacity {
		return nil, nil, check.Errorf(pkg, quoin.ErrInfeasible, "weights and cache take %.4g bytes of a device, want at most its Capacity, %.4g", held, d.Hardware.Capacity)
	}
	return prefill, decode, nil
}

func (d Design) kvHeads() float64 { return float64(ceilDiv(d.Model.KVHeads, d.TensorParallel)) }

// cacheBytes is those of one layer on one device.
func (d Design) cacheBytes(tokens float64) float64 {
	return float64(d.Model.CacheBits) / 8 * float64(d.Model.HeadWidth+d.Model.ValueWidth) * float64(d.Batch) * d.kvHeads() * tokens
}

// phase returns the operators for so many new tokens a sequence, and the bytes of their weights.
func (d Design) phase(tokens, visible, cached float64) (operators []Operator, weightBytes float64) {
	m, devices := d.Model, float64(d.TensorParallel)
	rows, element := float64(d.Batch)*tokens, float64(m.Bits)/8
	width, heads, hidden := float64(m.Width), float64(m.Heads)/devices, float64(m.Hidden)/devices
	keyWidth, valueWidth := float64(m.HeadWidth), float64(m.ValueWidth)
	multiply := func(kind string, count int, rows, from, to, matrices float64) {
		weights := float64(m.WeightBits) / 8 * from * to * matrices
		operators = append(operators, Operator{Kind: kind, FLOPs: 2 * rows * from * to, Bytes: element*rows*(from+to) + weights, Count: count})
		weightBytes += float64(count) * weights
	}

	queries := heads * keyWidth
	if m.Virtual {
		queries = min(heads, float64(m.Heads/m.KVHeads)) * float64(m.PhysicalWidth)
	}
	multiply("qkv", m.Layers, rows, width, queries+d.kvHeads()*(keyWidth+valueWidth), 1)
	if m.Virtual {
		multiply("premix", m.Layers, rows*heads, float64(m.PhysicalWidth), keyWidth, d.kvHeads())
	}
	moved := rows * heads * (keyWidth + valueWidth)
	operators = append(operators, Operator{Kind: "attention", FLOPs: 2 * moved * visible, Bytes: element*moved + d.cacheBytes(cached), Count: m.Layers})
	if outputs := rows * heads * valueWidth; m.Virtual {
		operators = append(operators, Operator{Kind: "postmix", FLOPs: 4 * outputs * float64(m.PostmixRank), Bytes: 2 * element * outputs, Count: m.Layers})
	}
	multiply("out", m.Layers, rows, heads*valueWidth, width, 1)
	reductions := m.Layers
	if m.Hidden > 0 {
		multiply("up", m.Layers, rows, width, 2*hidden, 1)
		operators = append(operators, Operator{Kind: "activation", Bytes: 3 * element * rows * hidden, Count: m.Layers})
		multiply("down", m.Layers, rows, hidden, width, 1)
		reductions *= 2
	}
	if devices > 1 {
		operators = append(operators, Operator{Kind: "all-reduce", LinkBytes: 2 * (devices - 1) / devices * element * rows * width, Count: reductions})
	}
	if m.Vocabulary > 0 {
		multiply("head", 1, float64(d.Batch), width, float64(m.Vocabulary)/devices, 1)
	}
	return operators, weightBytes
}

// maxAmount keeps every time and ratio finite.
const maxAmount = 1e30

func (h Hardware) check() error {
	return cmp.Or(check.Within(pkg, "Hardware.FLOPs", h.FLOPs, 1, maxAmount), check.Within(pkg, "Hardware.Bandwidth", h.Bandwidth, 1, maxAmount),
		check.Within(pkg, "Hardware.LinkBandwidth", cmp.Or(h.LinkBandwidth, 1), 1, maxAmount), check.Within(pkg, "Hardware.Capacity", h.Capacity, 0, maxAmount))
}

// demands are an operator's seconds at nominal rates: compute, memory and link.
type demands [3]float64

func (h Hardware) demands(op Operator) (demands, error) {
	if err := cmp.Or(h.check(), check.Within(pkg, "Operator.FLOPs", op.FLOPs, 0, maxAmount), check.Within(pkg, "Operator.Bytes", op.Bytes, 0, maxAmount),
		check.Within(pkg, "Operator.LinkBytes", op.LinkBytes, 0, maxAmount), check.NonNegative(pkg, "Operator.Count", op.Count)); err != nil {
		return demands{}, err
	}
	if op.LinkBytes > 0 && h.LinkBandwidth == 0 {
		return demands{}, check.Errorf(pkg, quoin.ErrOutOfRange, "Hardware.LinkBandwidth is 0, but %q sends data", op.Kind)
	}
	return demands{op.FLOPs / h.FLOPs, op.Bytes / h.Bandwidth, op.LinkBytes / cmp.Or(h.LinkBandwidth, 1)}, nil
}

func (op Operator) runs() float64 { return float64(cmp.Or(op.Count, 1)) }
