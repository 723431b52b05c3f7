package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/examples/internal/labeled"
	"github.com/quoin/quoin/reward"
)

// scores are the AUROC, against familiar rows, of two kinds of stranger.
type scores struct {
	Novel  quoin.Estimate `json:"novel"`  // rows of unseen classes
	Blends quoin.Estimate `json:"blends"` // means of two familiar rows of different classes
}

// scoreTable learns the even rows of the familiar classes, and scores the odd rows.
func scoreTable(ctx context.Context, p *cli.Program, path, class string, familiar int, opts reward.NoveltyOptions) (map[string]scores, error) {
	set, err := labeled.Read(path, class)
	if err != nil {
		return nil, err
	}
	isFamiliar := func(class int) bool { return class < familiar }
	training, known, novel := set.Rows(0, isFamiliar), set.Rows(1, isFamiliar), set.Rows(1, func(class int) bool { return !isFamiliar(class) })
	if len(training) < 2 || len(known) == 0 || len(novel) == 0 {
		return nil, fmt.Errorf("%s: want even and odd rows with %s under %d, and odd rows without; change -familiar", path, class, familiar)
	}
	var groups [3][][]float64
	for k, i := range known {
		groups[0] = append(groups[0], set.Points.RawRowView(i))
		if k > 0 && set.Labels[i] != set.Labels[known[k-1]] {
			blend := slices.Clone(groups[0][k])
			floats.Add(blend, groups[0][k-1])
			groups[2] = append(groups[2], floats.ScaleTo(blend, 0.5, blend))
		}
	}
	for _, i := range novel {
		groups[1] = append(groups[1], set.Points.RawRowView(i))
	}

	p.Printf("AUROC on %s, after learning %d rows\n", path, len(training))
	byTarget := map[string]scores{}
	for _, name := range []string{"network target", "Fourier target"} {
		opts.NetworkTarget, opts.Progress = name == "network target", p.Progress
		novelty, err := reward.FitNovelty(ctx, set.Pick(training).Points, &opts)
		if err == nil {
			byTarget[name], err = separate(novelty, groups)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		p.Printf("  %-16sunseen classes %v, blends %v\n", name, byTarget[name].Novel, byTarget[name].Blends)
	}
	return byTarget, nil
}

// separate scores the familiar rows, the novel ones and the blends.
func separate(novelty *reward.Novelty, groups [3][][]float64) (scores, error) {
	var energies [3][]float64
	for g, rows := range groups {
		for _, row := range rows {
			energy, err := novelty.Energy(row)
			if err != nil {
				return scores{}, err
			}
			energies[g] = append(energies[g], energy)
		}
	}
	novel, novelErr := reward.AUROC(energies[1], energies[0])
	blends, blendErr := reward.AUROC(energies[2], energies[0])
	return scores{novel, blends}, cmp.Or(novelErr, blendErr)
}
