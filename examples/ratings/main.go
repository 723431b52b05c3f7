// Ratings shows which yes-or-no questions rank items best: first for ideal
// raters, then for raters who answer as a table of star counts says they did.
//
//	go run ./examples/ratings -stars books.csv -ratings 120,1200,12000 -plot ratings.png
package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/quoin/quoin/examples/internal/chart"
	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/pricing"
)

// A comparison holds the share of pairs that each design misranks, by the number of ratings.
type comparison struct {
	Ratings    []float64            `json:"ratings"`
	Misranking map[string][]float64 `json:"misranking"`
	designs    []string
}

type result struct {
	Ideal comparison `json:"ideal"`
	Stars comparison `json:"stars"`
}

func main() { cli.Main(run) }

func run(ctx context.Context, p *cli.Program) error {
	path := p.Flags.String("stars", "", "`table` with one item a row, and counts in columns ratings_1, ratings_2, … (default: generated)")
	prefix := p.Flags.String("prefix", "ratings_", "what the names of those columns start with")
	list := p.Flags.String("ratings", "120,1200,12000", "`numbers` of ratings an item to compare")
	seeded := p.SeedFlag()
	plot := p.PlotFlag("misranking against the number of ratings")
	if err := p.Parse("Ratings shows which yes-or-no questions rank items best."); err != nil {
		return err
	}
	var counts []int
	for field := range strings.SplitSeq(*list, ",") {
		count, err := strconv.Atoi(strings.TrimSpace(field))
		if err != nil || count < 1 || count > 1e9 {
			return fmt.Errorf("-ratings has %q, want whole numbers from 1 to 1e9", field)
		}
		counts = append(counts, count)
	}
	rng := seeded()
	items, source, err := readItems(*path, *prefix, rng)
	if err != nil {
		return err
	}

	var res result
	for _, raters := range []int{1, 3, 7, 15, 31} {
		if err := res.Ideal.addIdeal(ctx, raters); err != nil {
			return err
		}
	}
	for _, count := range slices.Sorted(slices.Values(counts)) {
		if err := res.Stars.addStars(items, count, rng); err != nil {
			return err
		}
	}
	res.Ideal.print(p, "Share of pairs misranked by ideal raters (exact, 1024 levels of quality)")
	res.Stars.print(p, fmt.Sprintf("Share of pairs misranked when asking \"at least s stars?\" (simulated, %d items, %s)", len(items), source))
	if *plot != "" {
		if err := chart.Save(*plot, res.Ideal.chart("Ideal raters"), res.Stars.chart("Star counts")); err != nil {
			return err
		}
	}
	return p.Emit(res)
}

func (c *comparison) addIdeal(ctx context.Context, raters int) error {
	const levels = 1024
	c.Ratings = append(c.Ratings, float64(raters))
	for _, d := range []struct {
		name   string
		design pricing.ScaleDesign
	}{{"linear", pricing.Linear}, {"best_single", pricing.BestSingle}, {"split", pricing.Linear}, {"steps", pricing.Steps}} {
		scales, err := pricing.NewScales(ctx, levels, raters, &pricing.ScaleOptions{Design: d.design})
		if err == nil && d.name == "split" {
			scales, err = scales.Split()
		}
		if err != nil {
			return err
		}
		misranking, err := scales.Misranking(ctx)
		if err != nil {
			return err
		}
		c.add(d.name, misranking)
	}

	quality, scores := make([]float64, levels), make([]float64, levels)
	for i := range quality {
		quality[i] = (float64(i) + 0.5) / levels
		var scale pricing.AdaptiveScale
		for range raters {
			if err := scale.Answer(quality[i] >= scale.Threshold()); err != nil {
				return err
			}
		}
		scores[i] = scale.Score().Value
	}
	misranking, err := pricing.Misranking(quality, scores)
	c.add("adaptive", misranking.Value)
	return err
}

// addStars asks one question of every rater, and then all questions in rotation.
func (c *comparison) addStars(items []item, count int, rng *rand.Rand) error {
	c.Ratings = append(c.Ratings, float64(count))
	questions := len(items[0].atLeast)
	for only := range questions + 1 {
		quality, scores := make([]float64, len(items)), make([]float64, len(items))
		for i, it := range items {
			quality[i] = it.meanStars
			for question, yes := range it.atLeast {
				if question == only {
					scores[i] = yeses(count, yes, rng)
				} else if only == questions {
					scores[i] += yeses((count+question)/questions, yes, rng)
				}
			}
		}
		misranking, err := pricing.Misranking(quality, scores)
		if err != nil {
			return err
		}
		if only == questions {
			c.add("rotating", misranking.Value)
		} else {
			c.add(fmt.Sprint("at_least_", only+2), misranking.Value)
		}
	}
	return nil
}

func yeses(raters int, chance float64, rng *rand.Rand) float64 {
	if raters == 0 || chance == 0 || chance == 1 {
		return float64(raters) * chance
	}
	return distuv.Binomial{N: float64(raters), P: chance, Src: rng}.Rand()
}

func (c *comparison) add(design string, misranking float64) {
	if c.Misranking == nil {
		c.Misranking = map[string][]float64{}
	}
	if c.Misranking[design] == nil {
		c.designs = append(c.designs, design)
	}
	c.Misranking[design] = append(c.Misranking[design], misranking)
}

func (c *comparison) print(p *cli.Program, title string) {
	p.Printf("%s\n%-12s", title, "ratings")
	for _, count := range c.Ratings {
		p.Printf(" %9.0f", count)
	}
	for _, design := range c.designs {
		p.Printf("\n%-12s", design)
		for _, misranking := range c.Misranking[design] {
			p.Printf(" %9.4f", misranking)
		}
	}
	p.Printf("\n\n")
}

func (c *comparison) chart(title string) *chart.Chart {
	picture := chart.New(title, "ratings an item", "share of pairs misranked").LogX()
	for _, design := range c.designs {
		picture.Line(design, c.Ratings, c.Misranking[design])
	}
	return picture
}
