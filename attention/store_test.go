package attention

import (
	"encoding/binary"
	"errors"
	"flag"
	"hash/crc32"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/linalg"
	"github.com/quoin/quoin/internal/option"
	"github.com/quoin/quoin/internal/testenv"
)

var addSamples = flag.Bool("add-samples", false, "store a sample of the current format for each kind that has none")

// A sample is a kind of stored state: one made afresh, and a zero one to load into.
type sample struct{ made, loaded storable }

func samples(t testing.TB) map[string]sample {
	q, k, v := sequenceOf[float32](70)
	all := map[string]sample{}
	for _, name := range []string{"window", "refit", "heavy_hitters", "hybrid", "keys_per_channel", "centered_rotated"} {
		pair := everyCache[float32]()[name]
		decode(t, pair[0], q, k, v, 5)
		all["cache-"+name] = sample{pair[0], pair[1]}
	}
	coreset := must(CompressWithin(t.Context(), k.Head(0), v.Head(0), 0.05, &CoresetOptions[float32]{QueryNorm: new(0.2)}))
	stream, moments, roofline := &CoresetStream[float32]{Size: 4, QueryNorm: new(1.0)}, new(Moments), new(Roofline)
	ok(t, stream.Add(t.Context(), k.Head(0).Slice(0, 55), v.Head(0).Slice(0, 55)))
	ok(t, moments.Add(1, 2, 4, 9))
	ok(t, roofline.Observe(devices["a40"], Operator{Kind: "up", FLOPs: 1e12}, 0.02))
	all["coreset"], all["stream"] = sample{coreset, new(Coreset[float32])}, sample{stream, new(CoresetStream[float32])}
	all["moments"], all["roofline"] = sample{moments, new(Moments)}, sample{roofline, new(Roofline)}
	return all
}

// use returns numbers that depend on all that the state holds.
func use(t *testing.T, state storable) ([]float64, error) {
	q, k, v := sequenceOf[float32](12)
	dst := outputFor(q, v)
	switch s := state.(type) {
	case Cache[float32]:
		err := errors.Join(s.Step(t.Context(), dst, q, k, v), s.Step(t.Context(), dst, q, k, v))
		return append(flat(dst), float64(s.Seen())), err
	case *Coreset[float32]:
		err := Exact(t.Context(), dst, q, s.Keys, s.Values, &ExactOptions{LogWeights: s.LogWeights})
		return append(flat(dst), option.OrZero(s.Certificate).Bound), err
	case *CoresetStream[float32]:
		if err := s.Add(t.Context(), k.Head(0), v.Head(0)); err != nil {
			return nil, err
		}
		return use(t, s.Union())
	case *Moments:
		err := s.Add(3, 20)
		return []float64{s.Kurtosis().Value}, err
	}
	roofline, op := state.(*Roofline), Operator{Kind: "up", FLOPs: 1e12}
	ok(t, roofline.Observe(devices["a40"], op, 0.04))
	return []float64{must(roofline.Predict(devices["a40"], op)).Seconds}, nil
}

func TestStoredSamplesStillOpen(t *testing.T) {
	for name, s := range samples(t) {
		path := "testdata/" + name + ".v1"
		if _, err := os.Stat(path); err != nil && *addSamples {
			ok(t, os.WriteFile(path, must(s.made.MarshalBinary()), 0o644))
		}
		data := testenv.Read(t, path)
		ok(t, s.loaded.UnmarshalBinary(data))
		if !slices.Equal(must(s.loaded.MarshalBinary()), data) {
			t.Errorf("%s does not open whole", name)
		}
		near(t, name, must(use(t, s.loaded)), must(use(t, s.made)), 1e-3) // CPUs round float32 differently
	}
}

func TestDamagedStateIsRefused(t *testing.T) {
	for name, s := range samples(t) {
		data := must(s.made.MarshalBinary())
		altered := slices.Clone(data)
		altered[len(data)/2]++
		for _, bad := range [][]byte{nil, data[:len(data)-1], altered, must(new(ExactCache[float64]).MarshalBinary())} {
			if err := s.made.UnmarshalBinary(bad); !errors.Is(err, quoin.ErrCorrupt) || !slices.Equal(must(s.made.MarshalBinary()), data) {
				t.Errorf("%s: got %v, or the state changed", name, err)
			}
		}
	}
}

// FuzzStoredState repairs the checksum, so that damage reaches the decoders.
func FuzzStoredState(f *testing.F) {
	var frames [][]byte
	var loaders []storable
	all := samples(f)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		frames = append(frames, testenv.Read(f, "testdata/"+name+".v1"))
		loaders = append(loaders, all[name].loaded)
		for at := 30; at < 240; at += 8 {
			f.Add(uint8(len(frames)-1), uint16(at), []byte{byte(at * 7)}, uint16(0), []byte{})
		}
	}
	f.Fuzz(func(t *testing.T, kind uint8, at uint16, patch []byte, otherAt uint16, otherPatch []byte) {
		data, state := slices.Clone(frames[int(kind)%len(frames)]), loaders[int(kind)%len(frames)]
		body := data[:len(data)-4]
		copy(body[int(at)%len(body):], patch)
		copy(body[int(otherAt)%len(body):], otherPatch)
		binary.LittleEndian.PutUint32(data[len(body):], crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)))
		if err := state.UnmarshalBinary(data); err != nil {
			fails(t, err, quoin.ErrCorrupt, "")
		} else if numbers, err := use(t, state); err == nil && !linalg.AllFinite(numbers) {
			t.Errorf("a state that opened gave %v", numbers)
		}
	})
}
