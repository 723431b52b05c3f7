// Sizing predicts what a transformer costs to serve with each kind of attention,
// and names the bottleneck.
//
//	go run ./examples/sizing -context 32768 -batch 16 -plot decode.png
//	go run ./examples/sizing -timings gpu_operator_times.csv -device a100
package main

import (
	"context"
	"errors"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/attention"
	"github.com/quoin/quoin/examples/internal/chart"
	"github.com/quoin/quoin/examples/internal/cli"
)

type report struct {
	Timings  int        `json:"timings"`
	Variants []estimate `json:"variants"`
}

type estimate struct {
	Name       string  `json:"name"`
	CacheBytes int64   `json:"cache_bytes_per_token"`
	Fits       bool    `json:"fits"`
	Prefill    float64 `json:"prefill_seconds"`
	Decode     float64 `json:"decode_seconds"`
	Memory     float64 `json:"decode_memory_share"`
}

type variant struct {
	name   string
	design attention.Design
}

func main() { cli.Main(run) }

func run(_ context.Context, p *cli.Program) error {
	var d attention.Design
	p.Flags.IntVar(&d.Model.Width, "width", 2048, "`width` of the residual stream")
	p.Flags.IntVar(&d.Model.Layers, "layers", 28, "`number` of layers")
	p.Flags.IntVar(&d.Model.Heads, "heads", 16, "`number` of query heads")
	p.Flags.IntVar(&d.Model.KVHeads, "kv-heads", 8, "`number` of KV heads")
	p.Flags.IntVar(&d.Model.HeadWidth, "head-width", 128, "`width` of a head")
	p.Flags.IntVar(&d.Model.Hidden, "hidden", 6144, "`width` of the feed-forward block")
	p.Flags.IntVar(&d.Model.Vocabulary, "vocabulary", 151936, "`size` of the vocabulary")
	p.Flags.IntVar(&d.Batch, "batch", 16, "`sequences` at once")
	p.Flags.Int64Var(&d.Prompt, "context", 8192, "`tokens` of each sequence")
	p.Flags.IntVar(&d.TensorParallel, "devices", 1, "`number` of devices that split each layer")
	p.Flags.Float64Var(&d.Hardware.FLOPs, "flops", 312e12, "peak `operations` a second; the defaults are an A100's")
	p.Flags.Float64Var(&d.Hardware.Bandwidth, "bandwidth", 2039e9, "memory `bytes` a second")
	p.Flags.Float64Var(&d.Hardware.LinkBandwidth, "link", 300e9, "link `bytes` a second")
	p.Flags.Float64Var(&d.Hardware.Capacity, "capacity", 80e9, "`bytes` of memory")
	timings := p.Flags.String("timings", "", "`table` of operator times on that hardware, as docs/data.md describes")
	device := p.Flags.String("device", "a100", "`name` in the table's device column")
	picture := p.PlotFlag("the time of a decoding step against the context")
	p.SeedFlag() // nothing here is random, but every example takes it
	if err := p.Parse("Sizing predicts the time and memory of serving a transformer."); err != nil {
		return err
	}

	var roofline attention.Roofline
	var out report
	if *timings == "" {
		p.Printf("No timings given: every kernel is assumed to reach 70%% of the hardware's rates.\n")
	} else {
		var err error
		if out.Timings, err = calibrate(&roofline, d.Hardware, *timings, *device); err != nil {
			return err
		}
		p.Printf("Calibrated on %d rows. Attention and the output head keep the assumed 70%%.\n", out.Timings)
	}

	p.Printf("%-16s %14s %11s %11s %14s\n", "attention", "cache B/token", "prefill s", "decode ms", "memory-bound")
	for _, v := range variants(d) {
		e, err := predict(&roofline, v)
		if err != nil {
			return err
		}
		if out.Variants = append(out.Variants, e); e.Fits {
			p.Printf("%-16s %14d %11.3g %11.3g %13.0f%%\n", e.Name, e.CacheBytes, e.Prefill, 1000*e.Decode, 100*e.Memory)
		} else {
			p.Printf("%-16s %14d   does not fit\n", e.Name, e.CacheBytes)
		}
	}
	if *picture != "" {
		if err := draw(*picture, &roofline, d); err != nil {
			return err
		}
	}
	return p.Emit(out)
}

func variants(plain attention.Design) []variant {
	virtual, quantized, hybrid := plain, plain, plain
	virtual.Model.Virtual, virtual.Model.KVHeads = true, 2-plain.Model.Heads%2
	quantized.Model.CacheBits = 5 // 4, and a 16-bit offset and step for every 32
	hybrid.Window = 64
	return []variant{{"grouped", plain}, {"virtual heads", virtual}, {"4-bit cache", quantized}, {"64 slots", hybrid}}
}

func predict(roofline *attention.Roofline, v variant) (estimate, error) {
	counts, err := v.design.Model.Account(0)
	if err != nil {
		return estimate{}, err
	}
	e := estimate{Name: v.name, CacheBytes: counts.CacheBytesPerToken}
	prefillWork, decodeWork, err := v.design.Operators()
	if errors.Is(err, quoin.ErrInfeasible) {
		return e, nil
	} else if err != nil {
		return e, err
	}
	prefill, err := roofline.Predict(v.design.Hardware, prefillWork...)
	if err != nil {
		return e, err
	}
	decode, err := roofline.Predict(v.design.Hardware, decodeWork...)
	if err != nil {
		return e, err
	}
	e.Fits, e.Prefill, e.Decode, e.Memory = true, prefill.Seconds, decode.Seconds, decode.Memory
	return e, nil
}

func draw(path string, roofline *attention.Roofline, d attention.Design) error {
	c := chart.New("Predicted decoding step", "tokens of context", "ms").LogX().LogY()
	for _, v := range variants(d) {
		var contexts, times []float64
		for v.design.Prompt = 128; v.design.Prompt <= 1<<17; v.design.Prompt *= 2 {
			e, err := predict(roofline, v)
			if err != nil {
				return err
			}
			contexts, times = append(contexts, float64(v.design.Prompt)), append(times, 1000*e.Decode)
		}
		c.Line(v.name, contexts, times)
	}
	return c.Save(path)
}
