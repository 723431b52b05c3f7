package quoin_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/quoin/quoin"
)

func ExampleEstimate() {
	rate := quoin.Estimate{Value: 0.25, Lower: 0.2, Upper: 0.31, Level: 0.95, Defined: true}
	var noData quoin.Estimate
	fmt.Println(rate)
	fmt.Println(noData)
	// Output:
	// 0.25 [0.2, 0.31]
	// undefined
}

func TestEstimateJSON(t *testing.T) {
	for _, c := range []struct {
		estimate quoin.Estimate
		want     string
	}{
		{quoin.Estimate{}, `{"value":null,"defined":false}`},
		{quoin.Estimate{Defined: true}, `{"value":0,"defined":true}`},
		{quoin.Estimate{Value: 2, StdErr: 0.5, Defined: true}, `{"value":2,"std_err":0.5,"defined":true}`},
		{
			quoin.Estimate{Value: math.Inf(1), Lower: math.Inf(-1), Upper: math.Inf(1), Level: 0.9, Defined: true},
			`{"value":"+Inf","interval":["-Inf","+Inf"],"level":0.9,"defined":true}`,
		},
	} {
		got, err := json.Marshal(c.estimate)
		if err != nil || string(got) != c.want {
			t.Errorf("Marshal(%v) = %s, %v; want %s", c.estimate, got, err, c.want)
		}
		back := quoin.Estimate{Value: 7, Lower: 7, Defined: true}
		if err := json.Unmarshal(got, &back); err != nil || back != c.estimate {
			t.Errorf("Unmarshal(%s) = %#v, %v", got, back, err)
		}
	}
}

func TestEstimateRejectsBadJSON(t *testing.T) {
	for _, text := range []string{`{"defined":true}`, `{"value":"NaN","defined":true}`, `[1]`} {
		e := quoin.Estimate{Value: 7, Defined: true}
		if err := json.Unmarshal([]byte(text), &e); !errors.Is(err, quoin.ErrCorrupt) || e.Value != 7 {
			t.Errorf("Unmarshal(%s) left %v with error %v", text, e, err)
		}
	}
}
