package privacy

import (
	"encoding"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

// renderings prints a value in every way that a careless log line might.
func renderings[T any](pointer *T) string {
	type service struct {
		Exported *T
		pointer  *T
		value    T
	}
	var out strings.Builder
	logger := slog.New(slog.NewJSONHandler(&out, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}))
	for _, v := range []any{pointer, *pointer, service{pointer, pointer, *pointer}, &service{pointer, pointer, *pointer}, []T{*pointer}} {
		for _, verb := range "vTtbcdoOqxXUeEfFgGsw" {
			for _, flag := range []string{"", "+", "#"} {
				fmt.Fprintf(&out, "%"+flag+string(verb)+"\n", v)
			}
		}
		data, err := json.Marshal(v)
		fmt.Fprintln(&out, string(data), err)
		logger.Info("state", "value", v)
	}
	return out.String()
}

// wantSilent requires that what a value prints not depend on its state, and that
// reflection find nothing in it but a function.
func wantSilent[T any](t *testing.T, pointer *T, change func()) {
	t.Helper()
	before := renderings(pointer)
	change()
	if renderings(pointer) != before {
		t.Errorf("what %T prints depends on its state", pointer)
	}
	for field := range reflect.TypeFor[T]().Fields() {
		if field.Type.Kind() != reflect.Func {
			t.Errorf("reflection can read %T.%s", pointer, field.Name)
		}
	}
	if reflect.TypeFor[*T]().Implements(reflect.TypeFor[encoding.BinaryMarshaler]()) {
		t.Errorf("%T can be marshaled", pointer)
	}
}

func TestPrintingRevealsNothing(t *testing.T) {
	store := NewMemoryStore()
	sum := must(NewSum(usual, unit, &Options{Store: store}))
	r := must(NewRegression(usual, unitBounds(1), nil))
	published := must(NewContinualAdaSSP(usual, unitBounds(1), 8, nil))
	wantSilent(t, sum, func() { ok(sum.AddNumbered(77, 0.5)) })
	wantSilent(t, store.(*memoryStore), func() { must(sum.EndStep(nil)) })
	wantSilent(t, r, func() { ok(r.Add([]float64{0.5}, 0.5)) })
	wantSilent(t, published, func() { ok(published.Add([]float64{0.5}, 0.5)) })
}

func TestErrorsQuoteNoRecord(t *testing.T) {
	const secret = 777
	sum, r := must(NewVectorSum(usual, 2, 1, nil)), must(NewRegression(usual, unitBounds(2), nil))
	ok(sum.AddNumbered(secret, 0, 0))
	for _, err := range []error{
		sum.Add(secret, math.NaN()), sum.Add(secret), sum.AddNumbered(secret, secret, secret), sum.AddNumbered(-secret, 0, 0),
		r.Add([]float64{secret, math.Inf(1)}, secret), r.Add([]float64{secret, secret}, math.NaN()), r.Add([]float64{secret}, secret),
	} {
		if err == nil || regexp.MustCompile(`777|NaN|Inf`).MatchString(err.Error()) {
			t.Errorf("the error is %v", err)
		}
	}
}
