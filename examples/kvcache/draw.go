package main

import (
	"context"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/examples/internal/chart"
)

type curve struct{ entries, kilobytes, divergences []float64 }

// draw scores every kind of cache at several sizes.
func (e *experiment) draw(ctx context.Context, path string, progress func(quoin.Progress)) error {
	var names []string
	curves := map[string]*curve{}
	add := func(name string, c contender, entries int) error {
		score, err := e.Score(ctx, c.newCache)
		if !slices.Contains(names, name) {
			names, curves[name] = append(names, name), new(curve)
		}
		line := curves[name]
		line.entries, line.kilobytes = append(line.entries, float64(entries)), append(line.kilobytes, float64(score.Bytes)/1000)
		line.divergences = append(line.divergences, score.KL)
		return err
	}
	budgets := []int{16, 32, 64, 128}
	for i, budget := range budgets {
		progress(quoin.Progress{Stage: "plot", Done: int64(i), Total: int64(len(budgets))})
		contenders, err := e.withBudget(ctx, budget)
		for j := 0; j < len(contenders) && err == nil; j++ {
			err = add(contenders[j].name, contenders[j], budget)
		}
		if err != nil {
			return err
		}
	}
	for _, bits := range []int{3, 4, 5, 6} {
		c, err := quantized(ctx, bits, e.teacher, e.rng)
		if err == nil {
			err = add("3 to 6 bits", c, 0)
		}
		if err != nil {
			return err
		}
	}
	const divergence = "KL (nats)"
	byEntries := chart.New("Entries read", "entries a head", divergence).LogX().LogY()
	byBytes := chart.New("Memory, counting everything kept", "kB", divergence).LogX().LogY()
	for _, name := range names {
		if line := curves[name]; line.entries[0] > 0 {
			byEntries.Line("", line.entries, line.divergences)
		}
		byBytes.Line(name, curves[name].kilobytes, curves[name].divergences)
	}
	return chart.Save(path, byEntries, byBytes)
}
