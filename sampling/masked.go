package sampling

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

const maxModalities = 1 << 8

// A Modality owns the token ids from First to First+Count−1, and has an id that
// stands for a masked token. That id may lie in its own range, though not in
// another's, and is never drawn.
type Modality struct {
	First, Count, Mask int
}

func (m Modality) holds(id int) bool { return id >= m.First && id-m.First < m.Count }

// A Masked is a masked diffusion model over sequences of a fixed layout, which
// may mix modalities such as text, image and audio. It can have 256 modalities of
// 2²² tokens, and 2²⁷ logits over all its free positions. The methods only read
// it, so it is as safe for concurrent use as its Denoise.
type Masked struct {
	Modalities []Modality

	// Layout gives each position's index in Modalities, or −1 for a separator or
	// padding, which may hold any id and is never touched.
	Layout []int

	// Prompt, if not nil, marks further positions that are never scored or
	// changed. Guidance masks them for its unconditional pass.
	Prompt []bool

	Schedule MaskSchedule

	// Denoise sees tokens with masks among them, at a time t in [0, 1] that it
	// may ignore. For each position i where logits[i] is not nil, it sets
	// logits[i][k] for the id First+k of that position's modality. So a softmax
	// never covers another modality's ids. −Inf rules a token out. It must not
	// change tokens, or keep either slice.
	Denoise func(logits [][]float32, tokens []int, t float64) error
}

func (m Masked) isFree(i int) bool { return m.Layout[i] >= 0 && (m.Prompt == nil || !m.Prompt[i]) }

func (m Masked) modality(i int) Modality { return m.Modalities[m.Layout[i]] }

// free validates all but Denoise, and returns the positions that the model generates.
func (m Masked) free() ([]int, error) {
	err := cmp.Or(m.checkModalities(), m.Schedule.validate(),
		check.Each(pkg, "Layout", m.Layout, func(pkg, name string, k int) error { return check.Within(pkg, name, k, -1, len(m.Modalities)-1) }))
	if m.Prompt != nil {
		err = cmp.Or(err, check.Len(pkg, "Prompt", len(m.Prompt), len(m.Layout)))
	}
	if err != nil {
		return nil, err
	}
	var free []int
	logits := 0
	for i := range m.Layout {
		if m.isFree(i) {
			if free, logits = append(free, i), logits+m.modality(i).Count; logits > maxElements {
				return nil, check.Limit(pkg, "the logits of the free positions", maxElements, logits)
			}
		}
	}
	return free, check.NotEmpty(pkg, "the list of free positions", len(free))
}

func (m Masked) checkModalities() error {
	if err := cmp.Or(check.NotEmpty(pkg, "Modalities", len(m.Modalities)), check.Limit(pkg, "Modalities", maxModalities, len(m.Modalities))); err != nil {
		return err
	}
	for k, own := range m.Modalities {
		if err := cmp.Or(check.Within(pkg, "First", own.First, 0, math.MaxInt32-maxTokens), checkCount("Count", own.Count, maxTokens), check.NonNegative(pkg, "Mask", own.Mask)); err != nil {
			return during(err, "modality %d", k)
		}
		for j, other := range m.Modalities {
			if j != k && (other.holds(own.First) || other.holds(own.Mask)) {
				return check.Errorf(pkg, quoin.ErrOutOfRange, "Modalities[%d] is %+v, which overlaps Modalities[%d]", k, own, j)
			}
		}
	}
	return nil
}

// checkTokens requires valid ids in the prompt, and in the free positions too if all is set.
func (m Masked) checkTokens(tokens []int, all bool) error {
	if err := check.Len(pkg, "tokens", len(tokens), len(m.Layout)); err != nil {
		return err
	}
	for i, id := range tokens {
		if m.Layout[i] < 0 || m.isFree(i) && !all {
			continue
		}
		if own := m.modality(i); !own.holds(id) || id == own.Mask {
			return check.Errorf(pkg, quoin.ErrOutOfRange, "tokens[%d] is %d, want an id from %d to %d that is not the mask", i, id, own.First, own.First+own.Count-1)
		}
	}
	return nil
}

// A denoiser calls a model, checks its logits and reuses their memory.
type denoiser struct {
	Masked
	logits  [][]float32
	arena   []float32
	weights []float64
}

// ask fills in d.logits at the given positions.
func (d *denoiser) ask(tokens, positions []int, t float64) error {
	d.logits, d.arena = slices.Grow(d.logits[:0], len(tokens))[:len(tokens)], d.arena[:0]
	clear(d.logits)
	for _, i := range positions {
		d.logits[i] = carve(&d.arena, d.modality(i).Count)
	}
	if err := d.Denoise(d.logits, tokens, t); err != nil {
		return failed("Denoise", err)
	}
	for _, i := range positions {
		own, row := d.modality(i), d.logits[i]
		if len(row) != own.Count {
			return check.Len(pkg, fmt.Sprintf("logits[%d] from Denoise", i), len(row), own.Count)
		}
		if own.holds(own.Mask) {
			row[own.Mask-own.First] = float32(math.Inf(-1))
		}
		if peak := linalg.Max(row); !check.IsFinite(peak) {
			return check.Finite(pkg, fmt.Sprintf("the greatest of logits[%d] from Denoise", i), peak)
		}
	}
	return nil
}
