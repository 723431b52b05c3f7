package codec

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/quoin/quoin"
)

type record struct {
	Step    int64
	Rate    float64
	Open    bool
	Name    string
	Indices []int
	Weights []float32
}

func sample() (record, []byte) {
	rec := record{-1 << 40, math.Inf(-1), true, "é", []int{3, -4}, []float32{0.5, 2}}
	w := NewWriter("test.Record", 2)
	w.Int64(rec.Step)
	w.Float64(rec.Rate)
	w.Bool(rec.Open)
	w.Text(rec.Name)
	w.Ints(rec.Indices)
	WriteSlice(w, rec.Weights)
	return rec, w.Finish()
}

func load(data []byte, kind string, newest uint16) (record, error) {
	r := NewReader(data, kind, newest)
	rec := record{r.Int64(), r.Float64(), r.Bool(), r.Text(), r.Ints(), ReadSlice[float32](r)}
	return rec, r.Close()
}

func TestRoundTrip(t *testing.T) {
	want, data := sample()
	got, err := load(data, "test.Record", 3)
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, diff %s", err, diff)
	}
}

func TestDamageIsFound(t *testing.T) {
	_, data := sample()
	refuse := func(what string, data []byte, kind string, newest uint16) {
		if _, err := load(data, kind, newest); !errors.Is(err, quoin.ErrCorrupt) {
			t.Errorf("%s: got %v", what, err)
		}
	}
	refuse("another kind", data, "test.Other", 2)
	refuse("a later version", data, "test.Record", 1)
	refuse("an extra byte", append(slices.Clone(data), 0), "test.Record", 2)
	for i := range data {
		refuse("truncated", data[:i], "test.Record", 2)
		for bit := range 8 {
			altered := slices.Clone(data)
			altered[i] ^= 1 << bit
			refuse("flipped bit", altered, "test.Record", 2)
		}
	}
}

// FuzzPayload puts a valid frame around arbitrary bytes, as a forger could.
func FuzzPayload(f *testing.F) {
	f.Add([]byte{})
	f.Add(slices.Repeat([]byte{0x7f}, 64))
	f.Add(make([]byte, 41))
	f.Fuzz(func(t *testing.T, payload []byte) {
		w := NewWriter("test.Record", 1)
		w.frame = append(w.frame, payload...)
		rec, err := load(w.Finish(), "test.Record", 1)
		if err != nil && !errors.Is(err, quoin.ErrCorrupt) {
			t.Errorf("got %v", err)
		}
		if held := len(rec.Name) + 8*len(rec.Indices) + 4*len(rec.Weights); held > len(payload) {
			t.Errorf("%d bytes came out of %d", held, len(payload))
		}
	})
}
