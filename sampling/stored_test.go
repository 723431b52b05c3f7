package sampling

import (
	"bytes"
	"encoding"
	"encoding/binary"
	"hash/crc32"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/testenv"
)

type stored interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

func TestStoredNetworks(t *testing.T) {
	timeNetwork, flowNetwork := new(TimeNetwork), new(FlowNetwork)
	for path, network := range map[string]stored{"testdata/timenetwork_v1.bin": timeNetwork, "testdata/flownetwork_v1.bin": flowNetwork} {
		wantError(t, errorOf(network.MarshalBinary()), quoin.ErrShape, "UnmarshalBinary")
		data := testenv.Read(t, path)
		noError(t, network.UnmarshalBinary(data))
		wantError(t, network.UnmarshalBinary(data[:len(data)-1]), quoin.ErrCorrupt, "")
		if !bytes.Equal(must(network.MarshalBinary()), data) {
			t.Errorf("%s changed in a round trip", path)
		}
	}
	// The stored weights must keep their meaning, so the features cannot change.
	logs := mat.NewDense(1, 4, nil)
	noError(t, timeNetwork.LogPosterior(logs, mat.NewDense(1, 2, []float64{0.7, -1.2})))
	wantNear(t, "the log posterior", logs.At(0, 2), -1.39845, 1e-4)
	q := answerOf(t, flowNetwork.Flow(), Sequence{[]int{0, 1}, [][]float64{{-1}, {0.5}}}, 0.3)
	wantNear(t, "the rate", q.Rate[1], 1.26417, 1e-4)
	wantNear(t, "the velocity", q.Velocity[1][0], 2.04819, 1e-4)
}

func FuzzStoredNetworks(f *testing.F) {
	f.Add(testenv.Read(f, "testdata/timenetwork_v1.bin"))
	f.Add(testenv.Read(f, "testdata/flownetwork_v1.bin"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if body := bytes.Clone(data[:max(len(data)-4, 0)]); len(body) > 0 { // to get past the checksum
			data = binary.LittleEndian.AppendUint32(body, crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)))
		}
		var timeNetwork TimeNetwork
		err := timeNetwork.UnmarshalBinary(data)
		if err == nil {
			err = timeNetwork.LinkedScore(mat.NewDense(1, timeNetwork.dim, nil), mat.NewDense(1, timeNetwork.dim, nil), 0)
		} else if flowNetwork := new(FlowNetwork); flowNetwork.UnmarshalBinary(data) == nil {
			err = errorOf(flowNetwork.Flow().Sample(t.Context(), 1, &FlowOptions{Steps: 3, MaxLength: 9}))
		} else {
			wantError(t, err, quoin.ErrCorrupt, "")
			return
		}
		if err != nil {
			wantRefused(t, err, "")
		}
	})
}
