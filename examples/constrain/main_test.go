package main

import (
	"regexp"
	"slices"
	"testing"

	"github.com/quoin/quoin/examples/internal/cli/clitest"
	"github.com/quoin/quoin/internal/testenv"
)

func TestGenerated(t *testing.T) {
	if got := clitest.JSON[report](t, run, "-prefix", `{"a":t`); !got.Generated || !slices.Equal(got.Allowed, []int{'r'}) || got.Forced != "rue" || got.Complete {
		t.Errorf("report = %+v", got)
	}
	grammar := clitest.File(t, "pairs.ebnf", "root ::= '(' root ')' | 'x'\r\n")
	if got := clitest.JSON[report](t, run, "-grammar", grammar, "-prefix", "((x))"); got.Allowed == nil || len(got.Allowed) > 0 || !got.Complete {
		t.Errorf("report = %+v", got)
	}
}

func TestRealVocabulary(t *testing.T) {
	got := clitest.JSON[report](t, run, "-vocab", testenv.Data(t, "sampling", "cl100k_vocab.csv"), "-regexp", `"[^"\\]*"`, "-prefix", `"`)
	if len(got.Allowed) != 98556 {
		t.Errorf("%d tokens are allowed in a string, want 98556", len(got.Allowed))
	}
}

func TestStory(t *testing.T) {
	got := clitest.JSON[report](t, run, "-model", testenv.Data(t, "attention", "stories260K.bin"))
	if !got.StoryComplete || !regexp.MustCompile("^"+storyPattern+"$").MatchString(got.Story) {
		t.Errorf("story = %q", got.Story)
	}
}

func TestBadInput(t *testing.T) {
	clitest.Fails(t, run, "-prefix", "-regexp", "a+", "-prefix", "ab")
	clitest.Fails(t, run, "line 2", "-grammar", clitest.File(t, "bad.ebnf", "a ::= 'x'\n | b\n"))
	clitest.Fails(t, run, "not base64", "-vocab", clitest.File(t, "vocab.csv", "token_base64\nIQ==\n!\n"))
	clitest.Fails(t, run, "not both", "-regexp", "a", "-grammar", "b")
}
