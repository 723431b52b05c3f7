package attention

import (
	"cmp"
	"math"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/option"
)

// RoPE describes a rotary position embedding. At position p, pair j of a row's
// coordinates turns by the angle p·Base^(−2j/Width). The zero RoPE is that of
// Llama 2's own code.
type RoPE struct {
	// Base sets the frequencies. 0 means 10000.
	Base float64

	// Width is the even number of leading coordinates that turn. 0 means all,
	// or two for each of Frequencies.
	Width int

	// HalfSplit pairs coordinate j with j + Width/2, as Hugging Face checkpoints
	// do. Otherwise 2j is paired with 2j+1.
	HalfSplit bool

	// Frequencies, if not nil, replace those from Base: one angle in radians per
	// position for each pair. Pass them for scaled embeddings such as YaRN.
	Frequencies []float64
}

// Rotate applies a rotary position embedding to x in place, with token t at
// position first+t. Rotations add up, so a negative position undoes one. Angles
// are computed in float64 whatever T is. Rows must have a norm of at most 10¹².
// If rope is nil, the zero RoPE is used. Rotate does not allocate.
func Rotate[T Float](x Tensor[T], first int64, rope *RoPE) error {
	r := option.OrZero(rope)
	if err := x.check("x"); err != nil {
		return err
	}
	if err := cmp.Or(r.check(x.Width), x.checkBounded("x")); err != nil {
		return err
	}
	rotate(x, float64(first), &r)
	return nil
}

func (r *RoPE) pairs(width int) int { return cmp.Or(r.Width, 2*len(r.Frequencies), width) / 2 }

func (r *RoPE) check(width int) error {
	const extreme = 1e100 // keeps every angle finite
	turned := cmp.Or(r.Width, 2*len(r.Frequencies), width)
	if turned%2 != 0 || turned < 0 || turned > width {
		return check.Errorf(pkg, quoin.ErrOutOfRange, "RoPE turns %d coordinates, want an even number up to the width, %d", turned, width)
	}
	return cmp.Or(
		check.Within(pkg, "RoPE.Base", cmp.Or(r.Base, 1), 1/extreme, extreme),
		checkOptional("RoPE.Frequencies", r.Frequencies, turned/2),
		check.Each(pkg, "RoPE.Frequencies", r.Frequencies, func(pkg, name string, f float64) error {
			return check.Within(pkg, name, f, -extreme, extreme)
		}))
}

func (r *RoPE) frequency(pair, pairs int) float64 {
	if r.Frequencies != nil {
		return r.Frequencies[pair]
	}
	return math.Pow(cmp.Or(r.Base, 10000), -float64(pair)/float64(pairs))
}

func rotate[T Float](x Tensor[T], first float64, r *RoPE) {
	const batch = 64 // pairs, whose angles stay on the stack
	var frequencies, sines, cosines [batch]float64
	pairs := r.pairs(x.Width)
	step, partner := 2, 1
	if r.HalfSplit {
		step, partner = 1, pairs
	}
	for start := 0; start < pairs; start += batch {
		count := min(batch, pairs-start)
		for j := range count {
			frequencies[j] = r.frequency(start+j, pairs)
		}
		for t := range x.Tokens {
			for j := range count {
				sines[j], cosines[j] = math.Sincos((first + float64(t)) * frequencies[j])
			}
			for h := range x.Heads {
				row := x.row(h, t)[start*step:]
				for j := range count {
					a, b := float64(row[j*step]), float64(row[j*step+partner])
					row[j*step], row[j*step+partner] = T(a*cosines[j]-b*sines[j]), T(a*sines[j]+b*cosines[j])
				}
			}
		}
	}
}
