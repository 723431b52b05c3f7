package array

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/quoin/quoin/internal/testenv"
)

// NumPy wrote the samples, each from arange(24).reshape(2, 3, 4).
var samples = []string{"testdata/single.npy", "testdata/fortran.npy", "testdata/integer.npy"}

func TestReadAndWrite(t *testing.T) {
	want := make([]float32, 24)
	for i := range want {
		want[i] = float32(i)
	}
	written := filepath.Join(t.TempDir(), "a.npy")
	if err := Write(written, []int{2, 3, 4}, want); err != nil {
		t.Fatal(err)
	}
	for _, path := range append(samples, written) {
		a, err := Read(path)
		if err != nil || !slices.Equal(a.Shape, []int{2, 3, 4}) || !slices.Equal(Values[float32](a), want) {
			t.Errorf("%s: %v, %v", path, a, err)
		}
	}
}

func TestTruncated(t *testing.T) {
	data := testenv.Read(t, samples[0])
	for n := range data {
		if _, err := Decode("a.npy", data[:n]); err == nil {
			t.Errorf("the first %d bytes were accepted", n)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, path := range samples {
		f.Add(testenv.Read(f, path))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if a, err := Decode("a.npy", data); err == nil && len(Values[float64](a))%a.Shape[0] != 0 {
			t.Errorf("%d values in shape %v", len(Values[float64](a)), a.Shape)
		}
	})
}
