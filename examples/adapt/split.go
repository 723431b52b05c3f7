package main

import (
	"errors"
	"fmt"

	"github.com/quoin/quoin/examples/internal/labeled"
	"github.com/quoin/quoin/transport"
)

// A split is two domains. The target's own classes are labeled Unknown.
type split struct{ source, target labeled.Set }

func makeSplits(set labeled.Set, width int) ([]split, error) {
	classes := set.Classes
	if classes < 3 || width < 1 {
		return nil, fmt.Errorf("there are %d classes and the width is %d, want at least 3 and 1", classes, width)
	}
	shared, known := (4*classes+5)/10, (7*classes+5)/10
	splits := make([]split, classes)
	for first := range splits {
		position := func(class int) int { return (class - first + classes) % classes }
		sources := set.Rows(0, func(class int) bool { return position(class) < known })
		common := set.Rows(1, func(class int) bool { return position(class) < shared })
		targets := set.Rows(1, func(class int) bool { return position(class) < shared || position(class) >= known })
		if len(sources) == 0 || len(common) == 0 || len(common) == len(targets) {
			return nil, errors.New("too few rows: every class should have both even and odd ones")
		}
		s := split{set.Pick(sources), set.Pick(targets)}
		for j, class := range s.target.Labels {
			if smear(s.target.Points.RawRowView(j), width); position(class) >= known {
				s.target.Labels[j] = transport.Unknown
			}
		}
		splits[first] = s
	}
	return splits, nil
}

// smear mixes each pixel with its left neighbor.
func smear(image []float64, width int) {
	for k := len(image) - 1; k >= 0; k-- {
		if image[k] *= 0.6; k%width > 0 {
			image[k] += 0.4 * image[k-1]
		}
	}
}

// score is the harmonic mean of the shared classes' mean accuracy and the recall
// of unknowns.
func (s split) score(predicted []int) float64 {
	hits, counts := make([]float64, 1+s.target.Classes), make([]float64, 1+s.target.Classes)
	for j, class := range s.target.Labels {
		slot := class - transport.Unknown
		if counts[slot]++; predicted[j] == class {
			hits[slot]++
		}
	}
	var accuracy, shared float64
	for slot := 1; slot < len(counts); slot++ {
		if counts[slot] > 0 {
			accuracy, shared = accuracy+hits[slot]/counts[slot], shared+1
		}
	}
	return 2 / (shared/accuracy + counts[0]/hits[0])
}
