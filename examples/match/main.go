// Match pairs two weighted sets at least cost, lets points stay unmatched at
// prices of their own, and proves the answer optimal.
//
//	go run ./examples/match -plot plan.png
//	go run ./examples/match -source a.csv -target b.csv -source-price trust.csv -target-price 0.5
//	go run ./examples/match -cost costs.npy -budget 0.8
package main

import (
	"context"

	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/transport"
)

type report struct {
	Generated bool         `json:"generated"`
	Objective float64      `json:"objective"`
	Plan      [][3]float64 `json:"plan"`
	Seconds   float64      `json:"seconds"`
	Mass      float64      `json:"mass"`
	Optimal   bool         `json:"optimal"`
	Gap       float64      `json:"gap"`

	SourceUnmatched []float64 `json:"source_unmatched"`
	TargetUnmatched []float64 `json:"target_unmatched"`
}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	in := declareInputs(p)
	picture := p.PlotFlag("the plan and the rejected points")
	p.RepeatFlag()
	if err := p.Parse("Match pairs two weighted sets at least cost. With no files it generates two scans of a curve, with clutter."); err != nil {
		return err
	}
	problem, err := in.problem(p)
	if err != nil {
		return err
	}

	var res *transport.Result
	seconds, err := p.Timed(func() (err error) {
		res, err = transport.Solve(ctx, problem, &transport.Options{Progress: p.Progress})
		return err
	})
	if err != nil {
		return in.blame(err)
	}

	// The certificate shares nothing with the solver: it reads every cost again.
	proof, err := transport.Certify(ctx, problem, res.Plan, res.Source.Potential, res.Target.Potential, &transport.CertifyOptions{Progress: p.Progress})
	if err != nil {
		return err
	}

	out := report{
		Generated: in.generated(), Objective: res.Objective, Plan: [][3]float64{}, Seconds: seconds, Mass: res.Mass,
		Optimal: proof.Optimal, Gap: proof.Gap, SourceUnmatched: res.Source.Unmatched, TargetUnmatched: res.Target.Unmatched,
	}
	for _, e := range res.Plan.Entries {
		out.Plan = append(out.Plan, [3]float64{float64(e.Source), float64(e.Target), e.Value})
	}
	if out.Generated {
		p.Printf("Generated data: two scans of one curve, with clutter.\n")
	}
	p.Printf("%d sources and %d targets: %d pairs carry a mass of %.6g\n", res.Plan.Sources, res.Plan.Targets, len(out.Plan), res.Mass)
	p.Printf("objective %.10g = cost %.6g + penalties %.6g and %.6g\n", res.Objective, res.Cost, res.Source.Penalty, res.Target.Penalty)
	p.Printf("rejected: %d sources and %d targets\n", rejected(res.Source), rejected(res.Target))
	p.Printf("certified optimal: %v (gap %.2g), solved in %.3g s\n", proof.Optimal, proof.Gap, seconds)
	if *picture != "" {
		if err := drawPlan(*picture, problem, res); err != nil {
			return err
		}
	}
	return p.Emit(out)
}

// isRejected reports whether a point keeps most of its mass.
func isRejected(side transport.Side, point int) bool {
	return side.Unmatched[point] > 0 && side.Matched[point] <= 0.5
}

func rejected(side transport.Side) (count int) {
	for point := range side.Matched {
		if isRejected(side, point) {
			count++
		}
	}
	return count
}
