package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin/internal/bench"
	"github.com/quoin/quoin/reward"
)

// A workload makes its input for so many rows, and returns the call to time.
type workload func(ctx context.Context, rng *rand.Rand, rows int) func() error

func errOf[T any](_ T, err error) error { return err }

func scaling(r *bench.Run) error {
	for _, c := range []struct {
		name    string
		rows    int
		prepare workload
	}{
		{"state-lift, paper mode", 10_000, lift(embeddings, reward.LiftOptions{Paper: true})},
		{"state-lift, embeddings", 1000, lift(embeddings, reward.LiftOptions{})},
		{"state-lift, text", 1000, lift(text, reward.LiftOptions{})},
		{"state-lift, text, no test", 2000, lift(text, reward.LiftOptions{Permutations: new(0)})},
		{"state-lift, embeddings, no test", 2000, lift(embeddings, reward.LiftOptions{Permutations: new(0)})},
		{"verifier profile", 10_000, verifier},
		{"disagreement", 20_000, disagreement(false)},
		{"disagreement and calibration", 5000, disagreement(true)},
		{"selectivity", 10_000, selectivity},
		{"concept detector", 2000, concept},
		{"update geometry, 256 columns", 1024, update},
	} {
		work := fmt.Sprintf("%s, %d rows and ten times", c.name, c.rows)
		if !r.Wants(work) {
			continue
		}
		var calls [2]func() error
		var megabytes [2]float64
		for k, rows := range []int{c.rows, 10 * c.rows} {
			calls[k] = c.prepare(context.Background(), rand.New(rand.NewPCG(1, 1)), rows)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			if err := calls[k](); err != nil {
				return err
			}
			runtime.ReadMemStats(&after)
			megabytes[k] = float64(after.TotalAlloc-before.TotalAlloc) / 1e6
		}
		seconds, err := r.Tenfold(calls[0], calls[1])
		if err != nil {
			return err
		}
		r.Report(work, "%s, %s\t%.1fx the time\t%.1f MB, %.1f MB allocated\t%.1fx the memory",
			bench.Duration(seconds[0]), bench.Duration(seconds[1]), seconds[1]/seconds[0], megabytes[0], megabytes[1], megabytes[1]/megabytes[0])
	}
	return nil
}

// text has states of 80 words and actions of 20, from a Zipf vocabulary of a million.
func text(rng *rand.Rand, rows int) reward.Steps {
	zipf := rand.NewZipf(rng, 1.1, 2, 1e6)
	words := func(count int) string {
		var b strings.Builder
		for range count {
			fmt.Fprintf(&b, "w%x ", zipf.Uint64())
		}
		return b.String()
	}
	steps := reward.Steps{Labels: bench.Normals[float64](rng, rows)}
	for i := range rows {
		steps.IDs, steps.States, steps.Actions = append(steps.IDs, strconv.Itoa(i/5)), append(steps.States, words(80)), append(steps.Actions, words(20))
	}
	return steps
}

func lift(generate func(*rand.Rand, int) reward.Steps, opts reward.LiftOptions) workload {
	return func(ctx context.Context, rng *rand.Rand, rows int) func() error {
		steps := generate(rng, rows)
		return func() error { return errOf(reward.StateLift(ctx, steps, &opts)) }
	}
}

func verifier(ctx context.Context, rng *rand.Rand, rows int) func() error {
	items := make([]reward.Judgment, rows)
	for i := range items {
		items[i] = reward.Judgment{Cluster: strconv.Itoa(i / 12), System: strconv.Itoa(i % 3), Target: 1, Human: rng.IntN(3), Verifier: rng.IntN(3)}
	}
	return func() error { return errOf(reward.ProfileVerifier(ctx, items, nil)) }
}

func disagreement(calibrate bool) workload {
	return func(ctx context.Context, rng *rand.Rand, rows int) func() error {
		scores, outcomes := normals(rng, rows, 4), bench.Normals[float64](rng, rows)
		return func() error {
			res, err := reward.Disagreement(ctx, scores, []reward.Oracle{{Name: "a"}, {Name: "b"}, {Name: "c"}, {Name: "d"}}, nil)
			if err != nil || !calibrate {
				return err
			}
			return errOf(res.Calibrate(ctx, outcomes, nil, nil))
		}
	}
}

func selectivity(ctx context.Context, rng *rand.Rand, rows int) func() error {
	on, off := bench.Normals[float64](rng, rows), normals(rng, rows, 11)
	return func() error { return errOf(reward.Selectivity(ctx, on, off, reward.LowerIsBetter, nil)) }
}

func concept(ctx context.Context, rng *rand.Rand, rows int) func() error {
	samples := make([]reward.Sample, rows)
	for i := range samples {
		samples[i] = reward.Sample{Vectors: []mat.Matrix{normals(rng, 16, 64)}, Positive: i%2 == 0}
	}
	return func() error { return errOf(reward.NewConceptDetector(ctx, samples[:rows/2], samples[rows/2:], nil)) }
}

func update(ctx context.Context, rng *rand.Rand, rows int) func() error {
	before, after := make([]uint16, rows*256), make([]uint16, rows*256)
	for i := range before {
		weight := rng.NormFloat64()
		before[i], after[i] = reward.RoundBFloat16(float32(weight)), reward.RoundBFloat16(float32(weight+1e-3*rng.NormFloat64()))
	}
	return func() error { return errOf(reward.UpdateGeometry(ctx, before, after, 256, nil)) }
}
