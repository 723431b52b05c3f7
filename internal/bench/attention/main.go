// This program times package attention beside PyTorch.
package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"

	"github.com/quoin/quoin/attention"
	"github.com/quoin/quoin/internal/bench"
	"github.com/quoin/quoin/internal/linalg"
)

type tensor = attention.Tensor[float32]

func main() {
	bench.Main("attention", func(r *bench.Run) error {
		s := suite{r, context.Background(), rand.New(rand.NewPCG(1, 1))}
		for _, work := range []struct {
			name string
			run  func(name string) error
		}{
			{"prefill", s.prefill}, {"decode", s.decode}, {"memory", s.memory},
			{"coreset", s.coreset}, {"stream", s.stream}, {"MiTA", s.mita}, {"delta rule", s.deltaRule},
		} {
			if !r.Wants(work.name) {
				continue
			}
			if err := work.run(work.name); err != nil {
				return err
			}
		}
		return nil
	})
}

type suite struct {
	*bench.Run
	ctx context.Context
	rng *rand.Rand
}

func (s suite) normals(heads, tokens, width int) tensor {
	return attention.HeadsFirst(heads, tokens, width, bench.Normals[float32](s.rng, heads*tokens*width))
}

// inputs returns Gaussian queries, keys and values, and room for the output.
func (s suite) inputs(heads, tokens, width int) (dst, q, k, v tensor) {
	return s.normals(heads, tokens, width), s.normals(heads, tokens, width), s.normals(heads, tokens, width), s.normals(heads, tokens, width)
}

func (s suite) pyTorch(q, k, v tensor, causal bool) (bench.Answer, error) {
	array := func(x tensor) bench.Array { return bench.NewArray(x.Data, x.Heads, x.Tokens, x.Width) }
	call := bench.Call{Function: "attend", Arrays: map[string]bench.Array{"q": array(q), "k": array(k), "v": array(v)}, Numbers: map[string]float64{"causal": 0}}
	if causal {
		call.Numbers["causal"] = 1
	}
	return s.Peer(call)
}

func (s suite) prefill(name string) error {
	const heads, tokens = 8, 4096
	peak := s.PeakFlops()
	s.Report("FMA peak", "%.0f GFLOP/s", peak/1e9)
	for _, width := range []int{64, 128} {
		dst, q, k, v := s.inputs(heads, tokens, width)
		for _, causal := range []bool{false, true} {
			work, flops := fmt.Sprintf("%s, width %d", name, width), 4*heads*tokens*tokens*float64(width)
			if causal {
				work, flops = work+", causal", flops/2
			}
			ours, err := s.Time(func() error { return attention.Exact(s.ctx, dst, q, k, v, &attention.ExactOptions{Causal: causal}) })
			if err != nil {
				return err
			}
			theirs, err := s.pyTorch(q, k, v, causal)
			if err != nil {
				return err
			}
			s.Compare(work, ours, "PyTorch", theirs.Seconds, fmt.Sprintf("%.0f GFLOP/s, %.0f%% of peak", flops/ours/1e9, 100*flops/ours/peak))
			if err := bench.Agree(work, dst.Data, theirs.Values, 1e-4); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s suite) decode(name string) error {
	const heads, kvHeads, keys, width = 32, 8, 16384, 128
	dst, q, k, v := s.normals(heads, 1, width), s.normals(heads, 1, width), s.normals(kvHeads, keys, width), s.normals(kvHeads, keys, width)
	ours, err := s.Time(func() error { return attention.Exact(s.ctx, dst, q, k, v, &attention.ExactOptions{Causal: true}) })
	if err != nil {
		return err
	}
	bandwidth, rate := s.Bandwidth(k.Data, v.Data), 4*float64(len(k.Data)+len(v.Data))/ours
	// PyTorch does best with the heads of a group passed as rows.
	theirs, err := s.pyTorch(attention.HeadsFirst(kvHeads, heads/kvHeads, width, q.Data), k, v, false)
	if err != nil {
		return err
	}
	s.Compare(name, ours, "PyTorch", theirs.Seconds, fmt.Sprintf("%.0f GB/s, %.0f%% of the read bandwidth", rate/1e9, 100*rate/bandwidth))
	return bench.Agree(name, dst.Data, theirs.Values, 1e-4)
}

func (s suite) memory(name string) error {
	dst, q, k, v := s.inputs(1, 65536, 64)
	var before, after runtime.MemStats
	runtime.GC() // twice, to empty the pools of scratch space
	runtime.GC()
	runtime.ReadMemStats(&before)
	err := attention.Exact(s.ctx, dst, q, k, v, &attention.ExactOptions{Causal: true})
	runtime.ReadMemStats(&after)
	s.Report(name, "%.2f MB allocated at 65,536 tokens", float64(after.TotalAlloc-before.TotalAlloc)/1e6)
	return err
}

func (s suite) coreset(name string) error {
	_, q, k, v := s.inputs(1, 4096, 64)
	ours, err := s.Time(func() error {
		_, err := attention.Compress(s.ctx, k, v, 256, &attention.CoresetOptions[float32]{Probes: q.Slice(0, 512)})
		return err
	})
	if err != nil {
		return err
	}
	theirs, err := s.pyTorch(q, k, v, false)
	s.Compare(name, ours, "PyTorch", theirs.Seconds, fmt.Sprintf("the time of %.1f exact passes", ours/theirs.Seconds))
	return err
}

// growth reports how the time of a call on one head grows with ten times the tokens.
func (s suite) growth(name string, tokens, width int, call func(dst, q, k, v tensor) error) error {
	prepare := func(tokens int) func() error {
		dst, q, k, v := s.inputs(1, tokens, width)
		return func() error { return call(dst, q, k, v) }
	}
	seconds, err := s.Tenfold(prepare(tokens), prepare(10*tokens))
	if err != nil {
		return err
	}
	s.Report(name+", 10x the tokens", "%s\tfrom %s\t%.3gx the time", bench.Duration(seconds[1]), bench.Duration(seconds[0]), seconds[1]/seconds[0])
	return nil
}

func (s suite) stream(name string) error {
	return s.growth(name, 16384, 16, func(_, _, k, v tensor) error {
		stream := attention.CoresetStream[float32]{Size: 256, QueryNorm: new(2.0)}
		if err := stream.Add(s.ctx, k, v); err != nil {
			return err
		}
		_, err := stream.Coreset(s.ctx)
		return err
	})
}

func (s suite) mita(name string) error {
	call := func(dst, q, k, v tensor) error {
		_, err := attention.MiTA(s.ctx, dst, q, k, v, &attention.MiTAOptions[float32]{Landmarks: 64, Top: 256})
		return err
	}
	dst, q, k, v := s.inputs(1, 16384, 64)
	ours, err := s.Time(func() error { return call(dst, q, k, v) })
	if err != nil {
		return err
	}
	theirs, err := s.pyTorch(q, k, v, false)
	if err != nil {
		return err
	}
	s.Compare(name, ours, "PyTorch", theirs.Seconds, "tail mode against exact attention")
	return s.growth(name, 16384, 64, call)
}

func (s suite) deltaRule(name string) error {
	const tokens, width = 4096, 128
	dst, q, k, v := s.inputs(1, tokens, width)
	state := attention.HeadsFirst[float32](1, width, width, nil)
	opts := attention.LinearOptions[float32]{Decay: s.normals(1, tokens, 1), Strength: s.normals(1, tokens, 1), Normalize: true}
	linalg.Fill(opts.Decay.Data, 0.98)
	linalg.Fill(opts.Strength.Data, 0.5)
	call := func() error {
		clear(state.Data)
		return attention.Linear(s.ctx, dst, state, q, k, v, &opts)
	}
	opts.Chunk = 1
	recurrent, err := s.Time(call)
	if err != nil {
		return err
	}
	outputs := make([]float64, len(dst.Data))
	for i, x := range dst.Data {
		outputs[i] = float64(x)
	}
	for workers, note := range []string{"chunkwise", "chunkwise on one thread, as the recurrence is"} {
		opts.Chunk, opts.Workers = 0, workers
		chunkwise, err := s.Time(call)
		if err != nil {
			return err
		}
		s.Compare(name, chunkwise, "our recurrence", recurrent, note)
	}
	return bench.Agree(name, dst.Data, outputs, 1e-4)
}
