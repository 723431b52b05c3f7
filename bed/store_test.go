package bed

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

func TestLoopResumesExactly(t *testing.T) {
	model := must(LocationFinding{}.Model())
	first, second := must(NewLoop(model, &LoopOptions{Src: seeded(1)})), must(NewLoop(model, nil))
	ok(first.Observe(t.Context(), []float64{0, 0}, []float64{2}))
	ok(second.UnmarshalBinary(must(first.MarshalBinary())))
	for _, loop := range []*Loop{first, second} {
		ok(loop.Observe(t.Context(), must(loop.Next(t.Context())), []float64{4}))
	}
	if !bytes.Equal(must(first.MarshalBinary()), must(second.MarshalBinary())) {
		t.Error("the resumed loop went another way")
	}
	fails(t, must(NewLoop(line(), nil)).UnmarshalBinary(must(first.MarshalBinary())), quoin.ErrShape)
}

// Both samples are of the model line, which has seen 2 at 1 and 0 at −1.
func TestVersionOneOpens(t *testing.T) {
	loop, policy := must(NewLoop(line(), nil)), new(Policy)
	ok(loop.UnmarshalBinary(testenv.Read(t, "testdata/loop.v1")))
	near(t, "the loop's slope", loop.Posterior().Mean()[0], 2.0/3, 0.2)
	stored := testenv.Read(t, "testdata/policy.v1")
	ok(policy.UnmarshalBinary(stored))
	if !bytes.Equal(must(policy.MarshalBinary()), stored) {
		t.Error("a round trip changed the policy")
	}
	episode := must(policy.Start(nil))
	for range policy.Rounds() {
		design := must(episode.Next(t.Context()))
		ok(episode.Observe(t.Context(), design, []float64{design[0] + 1}))
	}
	near(t, "the policy's slope", must(episode.Action())[0], 2.0/3, 0.15)
	fails(t, errorOf(episode.Next(t.Context())), quoin.ErrOutOfRange)
	fails(t, policy.UnmarshalBinary(stored[1:]), quoin.ErrCorrupt)
}

func FuzzUnmarshal(f *testing.F) {
	f.Add(testenv.Read(f, "testdata/loop.v1"))
	f.Add(testenv.Read(f, "testdata/policy.v1"))
	f.Fuzz(func(t *testing.T, data []byte) {
		body := slices.Clone(data[:max(0, len(data)-4)])
		data = binary.LittleEndian.AppendUint32(body, crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)))
		var designer Designer
		if loop, policy := must(NewLoop(line(), &LoopOptions{Particles: 4})), new(Policy); loop.UnmarshalBinary(data) == nil {
			designer = loop
		} else if policy.UnmarshalBinary(data) == nil {
			designer = must(policy.Start(nil))
		} else {
			return
		}
		if design, err := designer.Next(t.Context()); err == nil {
			ok(vector("design", design, len(design)))
			_ = designer.Observe(t.Context(), design, []float64{0})
		}
	})
}
