package main

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/examples/internal/counts"
)

type samplingResult struct {
	Data        string         `json:"data"`
	Allocation  []int          `json:"allocation"`
	Single      float64        `json:"single_plug_in_rate"`
	Mixed       float64        `json:"plug_in_rate"`
	Optimal     bool           `json:"optimal"`
	HeldOutGain quoin.Estimate `json:"held_out_gain"`
	Mix         bool           `json:"mix"`
}

func (s samplingResult) String() string {
	return fmt.Sprintf("16 samples over two models and their temperatures, %s. The best setting passes %.3f.\n"+
		"The mix %v passes %.3f. Certified optimal: %v.\nIts held-out gain is %v. Mixing pays: %v.",
		s.Data, s.Single, s.Allocation, s.Mixed, s.Optimal, s.HeldOutGain, s.Mix)
}

// visitSampling asks whether 16 samples do better spread over settings than on the best one.
func visitSampling(ctx context.Context, s setting) (fmt.Stringer, error) {
	set, origin := counts.Generate(s.rng), "generated"
	if s.data != "" {
		var err error
		if set, err = counts.Read(filepath.Join(s.data, "sampling", "bigcodebench_counts.csv")); err != nil {
			return nil, err
		}
		origin = "on BigCodeBench"
	}
	curve, err := set.Recommend(ctx, []int{16}, nil)
	if err != nil {
		return nil, err
	}
	r := curve[0]
	return samplingResult{origin, r.Fit.Counts, r.Fit.SinglePlugInRate, r.Fit.PlugInRate, r.Fit.Optimal, r.Gain, r.Mix}, nil
}
