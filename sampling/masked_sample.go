package sampling

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/parallel"
)

// A MaskedMethod chooses which masked positions a step reveals.
type MaskedMethod int

// The methods. Tokens revealed in one step are drawn independently, so only
// MaskedOneByOne is exact, and MaskedAncestral becomes so with many steps. The
// ranked three never are, since they favor what the model is sure of. They rank by
// the model's own softmax, before temperature and truncation.
const (
	MaskedAncestral    MaskedMethod = iota // each by chance, as the schedule says
	MaskedOneByOne                         // one a step, in random order
	MaskedByConfidence                     // those whose drawn token is likeliest
	MaskedByMargin                         // those whose best token leads the second most
	MaskedByEntropy                        // those of least entropy
)

// String returns the name of the method.
func (m MaskedMethod) String() string {
	return option.Name(m, "ancestral", "one_by_one", "confidence", "margin", "entropy")
}

// MaskedOptions are the settings of [Masked.Sample].
type MaskedOptions struct {
	Method MaskedMethod

	// Block, if not 0, finishes that many free positions before the next ones.
	Block int

	// Steps is the number of steps for each block, at most 2²⁴. 0 means one for
	// each position, which is what MaskedOneByOne always takes.
	Steps int

	// Guidance is w in z_uncond + w·(z_cond − z_uncond), where the logits z_uncond
	// are computed with the prompt masked. Nil means 1, which needs no second pass.
	Guidance *float64

	// Tokens, if not nil, has the settings for drawing the tokens of each
	// modality. Penalties count the tokens revealed so far. Their Src is ignored.
	Tokens []TokenOptions

	// Src seeds the draws. Nil means a fresh seed.
	Src rand.Source

	// Progress, if not nil, counts the positions revealed.
	Progress func(quoin.Progress)
}

// Sample returns a copy of tokens in which every free position has been
// generated. Their given values are ignored, and tokens may be nil if all positions
// are free. A step that reveals nothing does not call the model. An error or a
// non-finite logit from the model stops the run with an error that names the step.
// If opts is nil, defaults are used.
func (m Masked) Sample(ctx context.Context, tokens []int, opts *MaskedOptions) ([]int, error) {
	if err := check.Context(ctx, pkg); err != nil {
		return nil, err
	}
	free, err := m.free()
	if err != nil {
		return nil, err
	}
	if tokens == nil && len(free) == len(m.Layout) {
		tokens = make([]int, len(free))
	}
	r := maskedRun{denoiser: denoiser{Masked: m}, unconditional: denoiser{Masked: m}, MaskedOptions: option.OrZero(opts), free: len(free), hidden: len(free)}
	if err := r.prepare(tokens); err != nil {
		return nil, err
	}
	for _, i := range free {
		r.tokens[i] = m.modality(i).Mask
	}
	for block := range slices.Chunk(free, cmp.Or(r.Block, len(free))) {
		if err := r.fillBlock(ctx, block); err != nil {
			return nil, err
		}
	}
	return r.tokens, nil
}

type maskedRun struct {
	denoiser
	MaskedOptions
	unconditional denoiser
	samplers      []*TokenSampler // by modality
	rng           *rand.Rand

	tokens             []int
	free, hidden, step int // hidden counts the free positions still masked
}

func (r *maskedRun) prepare(tokens []int) error {
	if r.Tokens == nil {
		r.Tokens = make([]TokenOptions, len(r.Modalities))
	}
	if err := cmp.Or(r.checkTokens(tokens, false), check.NotNil(pkg, "Denoise", r.Denoise),
		check.Within(pkg, "Method", r.Method, MaskedAncestral, MaskedByEntropy), check.NonNegative(pkg, "Block", r.Block),
		checkCount("Steps", cmp.Or(r.Steps, 1), 1<<24), check.NonNegative(pkg, "Guidance", valueOr(r.Guidance, 1)),
		check.Len(pkg, "Tokens", len(r.Tokens), len(r.Modalities))); err != nil {
		return err
	}
	r.tokens, r.rng = slices.Clone(tokens), parallel.NewSeed(r.Src).Stream(0)
	for k, own := range r.Modalities {
		o := r.Tokens[k]
		o.Src, o.Bias = r.rng, map[int]float32{}
		for id, bias := range r.Tokens[k].Bias {
			if !own.holds(id) {
				return during(check.Within(pkg, "a token of Bias", id, own.First, own.First+own.Count-1), "modality %d", k)
			}
			o.Bias[id-own.First] = bias
		}
		sampler, err := NewTokenSampler(own.Count, &o)
		if err != nil {
			return during(err, "modality %d", k)
		}
		r.samplers = append(r.samplers, sampler)
	}
	return nil
}

func (r *maskedRun) fillBlock(ctx context.Context, masked []int) error {
	size, steps := len(masked), cmp.Or(r.Steps, len(masked))
	for left := steps; len(masked) > 0; left, r.step = left-1, r.step+1 {
		if err := ctx.Err(); err != nil {
			return err
		}
		// Unless the schedule gives the time, the share of masks implies it.
		t, count := r.Schedule.time(float64(r.hidden)/float64(r.free)), 1
		now, next := float64(left)/float64(steps), float64(left-1)/float64(steps)
		switch r.Method {
		case MaskedOneByOne:
			pick := r.rng.IntN(len(masked))
			masked[0], masked[pick] = masked[pick], masked[0]
		case MaskedAncestral:
			if count = r.drawReveals(masked, r.Schedule.share(next)/r.Schedule.share(now)); size == r.free {
				t = now
			}
		default:
			count = len(masked) - int(math.Round(float64(size)*r.Schedule.share(next)))
		}
		if count <= 0 {
			continue
		}
		if err := r.reveal(masked, count, t); err != nil {
			return during(err, "step %d", r.step)
		}
		masked, r.hidden = masked[count:], r.hidden-count
		option.Report(r.Progress, "sample", r.free-r.hidden, r.free)
	}
	return nil
}

// drawReveals moves to the front the positions that do not stay masked, and counts them.
func (r *maskedRun) drawReveals(masked []int, stay float64) (count int) {
	for k := range masked {
		if !(r.rng.Float64() < stay) {
			masked[count], masked[k] = masked[k], masked[count]
			count++
		}
	}
	return count
}

// reveal draws the first count positions of masked. A ranked method first moves
// its choice there.
func (r *maskedRun) reveal(masked []int, count int, t float64) error {
	if r.Method < MaskedByConfidence {
		masked = masked[:count]
	}
	if err := r.guidedLogits(masked, t); err != nil {
		return err
	}
	type proposal struct {
		position, token int
		certainty       float64
	}
	proposals := make([]proposal, len(masked))
	for k, i := range masked {
		token, err := r.samplers[r.Layout[i]].Sample(r.logits[i], nil)
		if err != nil {
			return during(err, "position %d", i)
		}
		proposals[k] = proposal{i, token, r.certainty(r.logits[i], token)}
	}
	slices.SortFunc(proposals, func(a, b proposal) int {
		return cmp.Or(cmp.Compare(b.certainty, a.certainty), cmp.Compare(a.position, b.position))
	})
	for k, p := range proposals {
		if masked[k] = p.position; k < count {
			r.tokens[p.position] = r.modality(p.position).First + p.token
			if err := r.samplers[r.Layout[p.position]].Accept(p.token); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *maskedRun) certainty(logits []float32, token int) float64 {
	if r.Method < MaskedByConfidence {
		return 0
	}
	weights, total := r.weigh(logits)
	switch r.Method {
	case MaskedByConfidence:
		return weights[token] / total
	case MaskedByMargin:
		weights[floats.MaxIdx(weights)] = 0
		return (1 - floats.Max(weights)) / total
	}
	floats.Scale(1/total, weights)
	return -stat.Entropy(weights)
}

func (r *maskedRun) guidedLogits(positions []int, t float64) error {
	weight := valueOr(r.Guidance, 1)
	if err := r.ask(r.tokens, positions, t); err != nil || weight == 1 {
		return err
	}
	blind := slices.Clone(r.tokens)
	for i, isPrompt := range r.Prompt {
		if isPrompt && r.Layout[i] >= 0 {
			blind[i] = r.modality(i).Mask
		}
	}
	if err := r.unconditional.ask(blind, positions, t); err != nil {
		return err
	}
	for _, i := range positions {
		for k, base := range r.unconditional.logits[i] {
			// Where either pass rules a token out, the conditional one decides.
			if logit := &r.logits[i][k]; weight == 0 {
				*logit = base
			} else if check.IsFinite(base) && check.IsFinite(*logit) {
				*logit = float32(float64(base) + weight*(float64(*logit)-float64(base)))
			}
		}
	}
	return nil
}
