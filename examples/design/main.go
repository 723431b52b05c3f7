// Design chooses experiments: how to split the subjects of an A/B test, or where
// to measure next in the search for two hidden sources.
//
//	go run ./examples/design -model ab -subjects 40 -prior-a 1,3 -prior-b 6,10 -alpha 0.5
//	go run ./examples/design -model location -rounds 10 -method policy -plot search.png
package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin/bed"
	"github.com/quoin/quoin/examples/internal/chart"
	"github.com/quoin/quoin/examples/internal/cli"
)

type splitReport struct {
	Design int       `json:"design"` // the size of group A
	Gain   float64   `json:"gain"`
	Curve  []float64 `json:"curve"` // the gain of each size
}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	model := p.Flags.String("model", "ab", "`ab` for an A/B test, or location for a simulated search")
	test := bed.ABTest{PriorB: distuv.Beta{Alpha: 4, Beta: 4}}
	p.Flags.IntVar(&test.Subjects, "subjects", 25, "how many subjects the two groups share")
	p.Flags.Func("prior-a", "the Beta prior `a,b` of group A's rate (default 1,1)", parseBeta(&test.PriorA))
	p.Flags.Func("prior-b", "the Beta prior `a,b` of group B's rate (default 4,4)", parseBeta(&test.PriorB))
	alpha := p.Flags.Float64("alpha", 1, "trust in the A/B model, in (0, 1]: the order of Sibson's information")
	s := search{}
	p.Flags.Int64Var(&s.rounds, "rounds", 10, "measurements in a search")
	p.Flags.StringVar(&s.method, "method", "greedy", "`greedy` for the particle loop, or policy to train a network")
	p.Flags.IntVar(&s.steps, "steps", 3000, "training steps of the policy")
	p.Flags.IntVar(&s.runs, "runs", 128, "searches that measure the gain")
	p.Flags.IntVar(&s.contrasts, "contrasts", 1<<17, "contrasts of each search; the gain cannot pass their logarithm")
	seeded, picture := p.SeedFlag(), p.PlotFlag("the gain of each split, or a search path over its posterior")
	if err := p.Parse("Design chooses the split of an A/B test, or the path of a search."); err != nil {
		return err
	}
	switch {
	case !(*alpha > 0 && *alpha <= 1):
		return fmt.Errorf("-alpha is %v, want a number in (0, 1]", *alpha)
	case *model == "ab":
		return split(ctx, p, test, *alpha, *picture)
	case *model != "location":
		return fmt.Errorf("-model is %q, want ab or location", *model)
	case *alpha != 1:
		return fmt.Errorf("-alpha is %v, but applies only to -model ab", *alpha)
	}
	return s.run(ctx, p, seeded(), *picture)
}

func split(ctx context.Context, p *cli.Program, test bed.ABTest, alpha float64, picture string) error {
	model, err := test.Model()
	if err != nil {
		return err
	}
	choice, err := bed.Choose(ctx, model, &bed.ChooseOptions{Criterion: bed.Criterion{Alpha: alpha}})
	if err != nil {
		return err
	}
	out := splitReport{choice.Indices[0], choice.Gain.Value.Value, make([]float64, len(choice.Ranking))}
	sizes := make([]float64, len(out.Curve))
	for _, rank := range choice.Ranking {
		sizes[rank.Index], out.Curve[rank.Index] = float64(rank.Index), rank.Gain.Value
	}
	p.Printf("Put %d subjects in group A and %d in group B, to gain %.4f nats. An even split gains %.4f.\n",
		out.Design, test.Subjects-out.Design, out.Gain, out.Curve[test.Subjects/2])
	if picture != "" {
		c := chart.New("What each split gains", "subjects in group A", "nats")
		c.Line(fmt.Sprint("order ", alpha), sizes, out.Curve)
		c.Points("best", choice.Designs[0], []float64{out.Gain})
		if err := c.Save(picture); err != nil {
			return err
		}
	}
	return p.Emit(out)
}

func parseBeta(prior *distuv.Beta) func(string) error {
	return func(text string) error {
		first, second, _ := strings.Cut(text, ",")
		prior.Alpha, _ = strconv.ParseFloat(strings.TrimSpace(first), 64) // a failure gives 0
		prior.Beta, _ = strconv.ParseFloat(strings.TrimSpace(second), 64)
		if !(prior.Alpha > 0 && prior.Beta > 0) {
			return fmt.Errorf("want two positive numbers such as 1,3, not %q", text)
		}
		return nil
	}
}
