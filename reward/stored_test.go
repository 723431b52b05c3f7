package reward

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"path/filepath"
	"slices"
	"testing"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/testenv"
)

func TestStoredSamplesOpen(t *testing.T) {
	for name, want := range map[string][2]float64{"novelty_network_v1.bin": {0.596256626863, 0.09055634468}, "novelty_ridge_v1.bin": {0.0335161632424, 0.893524532777}} {
		data, n := testenv.Read(t, filepath.Join("testdata", name)), new(Novelty)
		if err := n.UnmarshalBinary(data); err != nil {
			t.Fatal(err)
		}
		must(n.Observe([]float64{1, -1}))
		near(t, name+"'s next energy", must(n.Energy([]float64{1, -1})), want[0], 1e-9)
		near(t, name+"'s next bonus", must(n.Bonus(1, 0.5)), want[1], 1e-9)
		if err := new(ConceptDetector).UnmarshalBinary(data); !errors.Is(err, quoin.ErrCorrupt) {
			t.Errorf("another kind gives %v", err)
		}
	}
	var d ConceptDetector
	if err := d.UnmarshalBinary(testenv.Read(t, "testdata/concept_v1.bin")); err != nil {
		t.Fatal(err)
	}
	same(t, "the detector", d, ConceptDetector{MeanPooling, 2, []float64{3, -4}, 0.25, 0.1, 0.75})
}

func FuzzUnmarshalBinary(f *testing.F) {
	for _, path := range must(filepath.Glob("testdata/*.bin")) {
		data := testenv.Read(f, path)
		f.Add(data[:len(data)-4])
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		data := binary.LittleEndian.AppendUint32(bytes.Clone(frame), crc32.Checksum(frame, crc32.MakeTable(crc32.Castagnoli)))
		if n := new(Novelty); n.UnmarshalBinary(data) == nil {
			for range 3 {
				energy, _ := n.Observe(slices.Repeat([]float64{0.5}, len(n.mean)))
				if bonus, _ := n.Bonus(0, energy); !check.IsFinite(energy + bonus) {
					t.Fatalf("the energy is %v and the bonus %v", energy, bonus)
				}
			}
		}
		if d := new(ConceptDetector); d.UnmarshalBinary(data) == nil && !bytes.Equal(must(d.MarshalBinary()), data) {
			t.Fatalf("%+v does not save as it was read", d)
		}
	})
}
