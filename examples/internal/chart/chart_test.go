package chart

import (
	"bytes"
	"image/png"
	"math"
	"path/filepath"
	"testing"

	"github.com/quoin/quoin/internal/testenv"
)

func TestLogAxesTakeAnyData(t *testing.T) {
	for _, ys := range [][]float64{{1, 30, 2000}, {0, 0, 0}, {0.5, 0.5, 0.5}, {math.NaN(), -1, math.Inf(1)}} {
		c := New("title", "x", "y").LogX().LogY()
		c.Line("curve", []float64{0, 1, 2}, ys)
		c.Points("dots", []float64{0, 1, 2}, ys)
		path := filepath.Join(t.TempDir(), "c.png")
		if err := c.Save(path); err != nil {
			t.Fatal(err)
		}
		if _, err := png.Decode(bytes.NewReader(testenv.Read(t, path))); err != nil {
			t.Errorf("%v: %v", ys, err)
		}
	}
}

func TestFormats(t *testing.T) {
	for name, ok := range map[string]bool{"c.svg": true, "c.PDF": true, "c.doc": false} {
		if err := New("", "", "").Save(filepath.Join(t.TempDir(), name)); (err == nil) != ok {
			t.Errorf("%s: error %v", name, err)
		}
	}
}
