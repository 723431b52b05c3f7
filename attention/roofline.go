package attention

import (
	"cmp"
	"maps"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quoin/quoin/internal/check"
	"github.com/quoin/quoin/internal/codec"
)

// A Roofline predicts how long operators take, and learns from timings. An
// operator takes
//
//	overhead + max(FLOPs/(η₁·peak), Bytes/(η₂·bandwidth), LinkBytes/(η₃·link))
//
// with an overhead and three efficiencies η for each kind of operator. The zero
// Roofline starts every kind at 5 µs and 0.7. Efficiencies by kind follow the code
// of CriticNPU; the fit and the search's margin are our own. All-reduce fits
// poorly, and attention itself has not been checked against timings.
//
// A failed call changes nothing. A Roofline is not safe for concurrent use.
type Roofline struct {
	kinds map[string]kindFit
}

// A Forecast is the predicted time of some operators, and what limits it.
type Forecast struct {
	// Seconds is the total time, and Ideal that at nominal rates with no overhead.
	Seconds, Ideal float64

	// These are the shares of the time that each limit accounts for. They sum to 1.
	Compute, Memory, Link, Overhead float64

	// These are the speedups from doubling one resource. They allow for the
	// bottleneck moving.
	DoubleCompute, DoubleMemory, DoubleLink float64
}

func (r *Roofline) fit(kind string) kindFit {
	if fit, ok := r.kinds[kind]; ok {
		return fit
	}
	return kindFit{parameters: priorParameters()}
}

func (r *Roofline) set(kind string, fit kindFit) {
	if r.kinds == nil {
		r.kinds = map[string]kindFit{}
	}
	r.kinds[kind] = fit
}

// Predict adds up the operators' times.
func (r *Roofline) Predict(hardware Hardware, operators ...Operator) (*Forecast, error) {
	if err := cmp.Or(check.NotNil(pkg, "roofline", r), check.NotEmpty(pkg, "operators", len(operators))); err != nil {
		return nil, err
	}
	var f Forecast
	var limited, doubled demands
	for _, op := range operators {
		d, err := hardware.demands(op)
		if err != nil {
			return nil, err
		}
		p := r.fit(op.Kind).parameters
		busy, resource := p.busy(d)
		f.Ideal += op.runs() * floats.Max(d[:])
		f.Overhead += op.runs() * p.overhead()
		limited[resource] += op.runs() * busy
		for resource := range d {
			halved := d
			halved[resource] /= 2
			doubled[resource] += op.runs() * p.seconds(halved)
		}
	}
	f.Seconds = f.Overhead + floats.Sum(limited[:])
	f.Compute, f.Memory, f.Link, f.Overhead = limited[0]/f.Seconds, limited[1]/f.Seconds, limited[2]/f.Seconds, f.Overhead/f.Seconds
	f.DoubleCompute, f.DoubleMemory, f.DoubleLink = f.Seconds/doubled[0], f.Seconds/doubled[1], f.Seconds/doubled[2]
	return &f, nil
}

// Observe takes the measured time of one run of an operator, and refits its kind
// to the last 1024 such times, by least squares on their logarithms.
func (r *Roofline) Observe(hardware Hardware, op Operator, seconds float64) error {
	d, err := hardware.demands(op)
	if err = cmp.Or(check.NotNil(pkg, "roofline", r), err, checkSeconds("seconds", seconds)); err != nil {
		return err
	}
	r.set(op.Kind, r.fit(op.Kind).with(observation{d, seconds}))
	return nil
}

func checkSeconds(name string, seconds float64) error {
	return cmp.Or(check.Positive(pkg, name, seconds), check.Within(pkg, name, seconds, 1/maxAmount, maxAmount))
}

// ObserveResources takes a simulator's seconds for each resource, 0 where it gives
// none, and moves each efficiency 30% of the way to what they imply, as CriticNPU
// does. The first time sets it. A later Observe of the same kind refits them all.
func (r *Roofline) ObserveResources(hardware Hardware, op Operator, compute, memory, link float64) error {
	d, err := hardware.demands(op)
	if err = cmp.Or(check.NotNil(pkg, "roofline", r), err, check.NonNegative(pkg, "compute", compute),
		check.NonNegative(pkg, "memory", memory), check.NonNegative(pkg, "link", link)); err != nil {
		return err
	}
	fit := r.fit(op.Kind)
	for resource, seconds := range []float64{compute, memory, link} {
		if seconds > 0 && d[resource] > 0 {
			fit.average(resource, d[resource]/seconds)
		}
	}
	r.set(op.Kind, fit)
	return nil
}

const rooflineKind = "attention.Roofline"

// MarshalBinary stores what r has learned, with the timings.
func (r *Roofline) MarshalBinary() ([]byte, error) {
	if err := check.NotNil(pkg, "roofline", r); err != nil {
		return nil, err
	}
	w := newWriter[float64](rooflineKind)
	w.Int(len(r.kinds))
	for _, kind := range slices.Sorted(maps.Keys(r.kinds)) {
		fit := r.kinds[kind]
		w.Text(kind)
		codec.WriteSlice(w, fit.parameters[:])
		for _, averaged := range fit.averaged {
			w.Bool(averaged)
		}
		w.Int(len(fit.observations))
		for _, o := range fit.observations {
			codec.WriteSlice(w, append(o.demands[:], o.seconds))
		}
	}
	return w.Finish(), nil
}

// UnmarshalBinary replaces r by a stored Roofline.
func (r *Roofline) UnmarshalBinary(data []byte) error {
	return restore[float64](r, rooflineKind, data, func(reader *codec.Reader) (*Roofline, error) {
		stored := new(Roofline)
		for range reader.Count(48) {
			kind, fit := reader.Text(), kindFit{}
			if copy(fit.parameters[:], readExactly[float64](reader, len(fit.parameters))); fit.parameters != fit.parameters.clamped() {
				reader.Failf("the parameters of %q are out of range", kind)
			}
			fit.averaged = [...]bool{reader.Bool(), reader.Bool(), reader.Bool()}
			for range reader.Count(40) {
				x := readExactly[float64](reader, 4)
				if reader.Err() != nil || floats.Min(x) < 0 || floats.Max(x) > maxAmount || checkSeconds("", x[3]) != nil {
					reader.Failf("a timing of %q is out of range", kind)
					break
				}
				fit.observations = append(fit.observations, observation{demands(x), x[3]})
			}
			stored.set(kind, fit)
		}
		return stored, nil
	})
}
