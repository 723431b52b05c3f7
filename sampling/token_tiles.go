package sampling

import (
	"math"
	"math/bits"
	"slices"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/linalg"
)

const tileSize = 512

// tiles scans logits a tile at a time. The first scan notes the peak of each
// tile, and later ones skip the tiles that hold nothing they want.
type tiles struct {
	peaks   []float32
	masses  []float64
	marks   []uint64  // of one tile
	weights []float64 // of one tile
}

func newTiles(size int) tiles {
	count := (size + tileSize - 1) / tileSize
	return tiles{make([]float32, count), make([]float64, count), make([]uint64, tileSize/64), linalg.Aligned[float64](min(size, tileSize))}
}

func tileOf(logits []float32, tile int) []float32 {
	return logits[tile*tileSize : min((tile+1)*tileSize, len(logits))]
}

// survey validates the logits, notes the peaks and returns the best token.
func (t *tiles) survey(logits []float32) (int, error) {
	best, highest := -1, float32(math.Inf(-1))
	for tile := range t.peaks {
		peak := linalg.Max(tileOf(logits, tile))
		if !(peak <= math.MaxFloat32) {
			token := slices.IndexFunc(logits, func(logit float32) bool { return !(logit <= math.MaxFloat32) })
			return 0, check.Errorf(pkg, quoin.ErrNotFinite, "logits[%d] is %v, want a number or -Inf", token, logits[token])
		}
		if t.peaks[tile] = peak; peak > highest {
			best, highest = tile, peak
		}
	}
	if best < 0 {
		return 0, check.Errorf(pkg, quoin.ErrInfeasible, "no token is allowed")
	}
	return best*tileSize + slices.Index(tileOf(logits, best), highest), nil
}

// weigh notes the mass of each tile and returns their sum.
func (t *tiles) weigh(logits []float32, soft softmax) float64 {
	clear(t.masses)
	for tile, peak := range t.peaks {
		if part := tileOf(logits, tile); peak >= -math.MaxFloat32 {
			t.masses[tile] = soft.weigh(t.weights[:len(part)], part)
		}
	}
	return linalg.Sum(t.masses)
}

// gather returns the best count tokens whose logits reach floor, in no order.
// It uses room, which can hold every token. Whenever it holds twice as many as
// it needs, it drops the worse half and raises the floor to what is left.
func (t *tiles) gather(room []rankKey, logits []float32, floor float32, count int) []rankKey {
	keys := room[:0]
	for tile, peak := range t.peaks {
		if peak < floor {
			continue
		}
		part := tileOf(logits, tile)
		marks := t.marks[:(len(part)+63)/64]
		linalg.MarkAtLeast(marks, part, floor)
		for w, word := range marks {
			for ; word != 0; word &= word - 1 {
				i := 64*w + bits.TrailingZeros64(word)
				keys = append(keys, keyOf(part[i], tile*tileSize+i))
			}
		}
		if len(keys) >= 2*count {
			keys = selectBest(keys, count)
			floor = math.Nextafter32(keys[count-1].logit(), float32(math.Inf(1))) // later tokens lose ties
		}
	}
	if len(keys) > count {
		keys = selectBest(keys, count)
	}
	return keys
}

// floorOfBest returns a logit that the best count tokens all reach: each of the
// count highest peaks is one token.
func (t *tiles) floorOfBest(room []rankKey, count int) float32 {
	if count > len(t.peaks) {
		return -math.MaxFloat32
	}
	for tile, peak := range t.peaks {
		room[tile] = keyOf(peak, tile)
	}
	return max(selectBest(room[:len(t.peaks)], count)[count-1].logit(), -math.MaxFloat32)
}
