package quoin

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
)

// An Estimate is a statistic with its uncertainty. The zero Estimate is
// undefined, as is a rate with nothing in its denominator. A defined Estimate
// may be infinite, but holds no NaN.
type Estimate struct {
	Value float64

	// StdErr is the standard error of Value, or 0 if the method gives none.
	StdErr float64

	// Lower and Upper bound an interval that covers the truth with probability
	// Level. Level is 0 if the method gives no interval.
	Lower, Upper, Level float64

	// Defined reports whether the other fields mean anything.
	Defined bool
}

// String formats e to four digits, as in "0.25 [0.2, 0.31]", "0.25 ± 0.03" or
// "undefined".
func (e Estimate) String() string {
	switch {
	case !e.Defined:
		return "undefined"
	case e.Level > 0:
		return fmt.Sprintf("%.4g [%.4g, %.4g]", e.Value, e.Lower, e.Upper)
	case e.StdErr > 0:
		return fmt.Sprintf("%.4g ± %.2g", e.Value, e.StdErr)
	}
	return fmt.Sprintf("%.4g", e.Value)
}

type estimateJSON struct {
	Value    *extended    `json:"value"`
	StdErr   extended     `json:"std_err,omitempty"`
	Interval *[2]extended `json:"interval,omitempty"`
	Level    float64      `json:"level,omitempty"`
	Defined  bool         `json:"defined"`
}

// MarshalJSON writes e as an object such as
//
//	{"value": 0.25, "std_err": 0.03, "interval": [0.2, 0.31], "level": 0.95, "defined": true}
//
// and leaves out what the method did not give. An undefined value is null.
// JSON has no infinities, so they are the strings "+Inf" and "-Inf".
func (e Estimate) MarshalJSON() ([]byte, error) {
	if !e.Defined {
		return json.Marshal(estimateJSON{})
	}
	out := estimateJSON{Value: new(extended(e.Value)), StdErr: extended(e.StdErr), Level: e.Level, Defined: true}
	if e.Level > 0 {
		out.Interval = &[2]extended{extended(e.Lower), extended(e.Upper)}
	}
	return json.Marshal(out)
}

// UnmarshalJSON reads what [Estimate.MarshalJSON] wrote.
func (e *Estimate) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	var in estimateJSON
	if err := json.Unmarshal(data, &in); err != nil {
		return fmt.Errorf("%w: estimate: %w", ErrCorrupt, err)
	}
	if !in.Defined {
		*e = Estimate{}
		return nil
	}
	if in.Value == nil {
		return fmt.Errorf("%w: estimate is defined but has no value", ErrCorrupt)
	}
	*e = Estimate{Value: float64(*in.Value), StdErr: float64(in.StdErr), Level: in.Level, Defined: true}
	if in.Interval != nil {
		e.Lower, e.Upper = float64(in.Interval[0]), float64(in.Interval[1])
	}
	return nil
}

// extended is a number whose JSON form can also be infinite.
type extended float64

func (x extended) MarshalJSON() ([]byte, error) {
	if math.IsInf(float64(x), 0) {
		return strconv.AppendQuote(nil, fmt.Sprint(float64(x))), nil
	}
	return json.Marshal(float64(x))
}

func (x *extended) UnmarshalJSON(data []byte) error {
	switch string(data) {
	case `"+Inf"`:
		*x = extended(math.Inf(1))
	case `"-Inf"`:
		*x = extended(math.Inf(-1))
	default:
		return json.Unmarshal(data, (*float64)(x))
	}
	return nil
}
