package pricing

import (
	"cmp"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
)

const omnimechanismKind = "pricing.Omnimechanism"

// maxShift keeps a sum of corrections finite. leastMass keeps fitted ones far below it.
const maxShift = 1e100

// MarshalBinary saves the steps of the fit.
func (m *Omnimechanism) MarshalBinary() ([]byte, error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	w := codec.NewWriter(omnimechanismKind, 1)
	for _, n := range []int{m.features, m.arms, m.labels, len(m.steps)} {
		w.Int(n)
	}
	for _, step := range m.steps {
		w.Int(step.arm)
		w.Int(len(step.corrections))
		for _, c := range step.corrections {
			for _, t := range c.probe {
				w.Int(int(t.kind))
				w.Int(t.index)
				w.Float64(t.at)
			}
			codec.WriteSlice(w, c.shift)
		}
	}
	return w.Finish(), nil
}

// UnmarshalBinary replaces m with what [Omnimechanism.MarshalBinary] saved.
func (m *Omnimechanism) UnmarshalBinary(data []byte) error {
	if err := check.NotNil(pkg, "Omnimechanism", m); err != nil {
		return err
	}
	const leastStepSize, leastCorrectionSize = 16, 56
	r := codec.NewReader(data, omnimechanismKind, 1)
	loaded := Omnimechanism{shape{r.Int(), r.Int(), r.Int()}, make([]boost, r.Count(leastStepSize))}
	err := cmp.Or(
		check.Within(pkg, "features", loaded.features, 1, maxFeatures),
		check.Within(pkg, "arms", loaded.arms, 1, maxArms),
		check.Within(pkg, "labels", loaded.labels, 2, maxLabels),
	)
	for i := range loaded.steps {
		step := &loaded.steps[i]
		*step = boost{r.Int(), make([]correction, r.Count(leastCorrectionSize))}
		err = cmp.Or(err, check.Within(pkg, "arm", step.arm, 0, loaded.arms-1))
		for k := range step.corrections {
			c := &step.corrections[k]
			for j := range c.probe {
				c.probe[j] = term{termKind(r.Int()), r.Int(), r.Float64()}
			}
			c.shift = codec.ReadSlice[float64](r)
			err = cmp.Or(err, c.check(loaded.shape))
		}
	}
	if err != nil {
		r.Failf("%v", err)
	}
	if err := r.Close(); err != nil {
		return err
	}
	*m = loaded
	return nil
}

func (c *correction) check(s shape) error {
	bounded := func(pkg, name string, x float64) error { return check.Within(pkg, name, x, -maxShift, maxShift) }
	err := cmp.Or(check.Len(pkg, "shift", len(c.shift), s.cells()), check.Each(pkg, "shift", c.shift, bounded))
	for _, t := range c.probe {
		indices := s.features
		if t.kind == termTent {
			indices = len(alarmCosts)
		}
		err = cmp.Or(err,
			check.Within(pkg, "kind", int(t.kind), int(termOne), int(termTent)),
			check.Within(pkg, "index", t.index, 0, indices-1),
			check.Within(pkg, "threshold", t.at, -1, 1),
		)
	}
	return err
}
