package pricing_test

import (
	"bytes"
	"encoding"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
	"github.com/quoin/quoin/pricing"
)

type stored interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

func open[S stored](t *testing.T, name string, s S) S {
	data := testenv.Read(t, "testdata/"+name+"_v1.bin")
	if err := s.UnmarshalBinary(data); err != nil {
		t.Fatal(err)
	}
	if err := s.UnmarshalBinary(data[:len(data)-1]); !errors.Is(err, quoin.ErrCorrupt) || !bytes.Equal(must(s.MarshalBinary()), data) {
		t.Errorf("%s: truncated data gives %v, or changes the value", name, err)
	}
	return s
}

func TestVersion1Opens(t *testing.T) {
	for rule, payment := range map[string]float64{
		"tariff": 4.4857712926, "phased": 5.5, "prrfes": 4, "pfs": 5.5, "monotone": 5.0419952778, "fast_search": 3.875, "minimax": 5,
	} {
		seller := open(t, "mechanism_"+rule, &pricing.Mechanism{})
		near(t, rule+" round", float64(seller.Round()), 9, 0)
		near(t, rule+" payment", must(seller.Menu()).Contracts[0].Payment, payment, 1e-9)
	}
	near(t, "threshold", open(t, "adaptive", &pricing.AdaptiveScale{}).Threshold(), 0.62477468501, 1e-9)
	near(t, "forecast", must(open(t, "omnimechanism", &pricing.Omnimechanism{}).Forecast([]float64{0.4, 0.7}))[1].At(0, 0), 0.54026291309, 1e-9)
}

func FuzzUnmarshalBinary(f *testing.F) {
	for _, path := range must(filepath.Glob("testdata/*.bin")) {
		data := testenv.Read(f, path)
		f.Add(data[:len(data)-4])
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		data := binary.LittleEndian.AppendUint32(bytes.Clone(frame), crc32.Checksum(frame, crc32.MakeTable(crc32.Castagnoli)))
		if seller := new(pricing.Mechanism); seller.UnmarshalBinary(data) == nil {
			seller.RegretBound()
			rng := rand.New(rand.NewPCG(1, 1))
			for range 50 {
				if menu, err := seller.Menu(); err == nil && seller.Choose(pick(menu, rng)) != nil {
					t.Fatalf("a choice from %+v was refused", menu)
				}
			}
		}
		if scale := new(pricing.AdaptiveScale); scale.UnmarshalBinary(data) == nil {
			if err := scale.Answer(true); err != nil || math.IsNaN(scale.Threshold()+scale.Score().StdErr) {
				t.Fatalf("score %v (%v)", scale.Score(), err)
			}
		}
		if m := new(pricing.Omnimechanism); m.UnmarshalBinary(data) == nil {
			if d, err := m.Decide([]float64{0.4, 0.7}, pricing.Task{}); err == nil && math.IsNaN(d.AloneRisk) {
				t.Fatalf("decision %+v", d)
			}
		}
	})
}
