package option

import "testing"

type color int

func TestName(t *testing.T) {
	for value, want := range map[color]string{-1: "option.color(-1)", 0: "red", 1: "option.color(1)", 2: "blue", 3: "option.color(3)"} {
		if got := Name(value, "red", "", "blue"); got != want {
			t.Errorf("Name(%d) = %q, want %q", value, got, want)
		}
	}
}
