package trajectories

import (
	"testing"

	"gonum.org/v1/gonum/floats"
)

func FuzzParse(f *testing.F) {
	f.Add(`{"id": 3, "context": "c", "steps": ["a", "b"], "labels": [true, -0.5]}`)
	f.Add(`{"id": null, "steps": [null]}`)
	f.Fuzz(func(t *testing.T, line string) {
		if got, err := parse(line, true); err == nil && (len(got.Labels) != len(got.Steps) || floats.HasNaN(got.Labels)) {
			t.Errorf("%s gives %+v", line, got)
		}
	})
}
