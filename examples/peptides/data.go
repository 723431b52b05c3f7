package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/quoin/quoin/examples/internal/table"
	"github.com/quoin/quoin/sampling"
)

const residues = "ACDEFGHIKLMNPQRSTVWY"

func encode(text string) (s sampling.Sequence, err error) {
	for _, letter := range strings.ToUpper(text) {
		symbol := strings.IndexRune(residues, letter)
		if symbol < 0 {
			return s, fmt.Errorf("%q is not one of the residues %s", letter, residues)
		}
		s.Symbols = append(s.Symbols, symbol)
	}
	return s, nil
}

func decode(s sampling.Sequence) string {
	text := make([]byte, s.Len())
	for i, symbol := range s.Symbols {
		text[i] = residues[symbol]
	}
	return string(text)
}

// read holds out every fifth row, unless the table has a split of its own.
func read(path string) (train, test []sampling.Sequence, err error) {
	t, err := table.Read(path)
	if err != nil {
		return nil, nil, err
	}
	texts, err := t.Strings("sequence")
	if err != nil {
		return nil, nil, err
	}
	splits := slices.Repeat([]string{"test", "train", "train", "train", "train"}, len(texts)/5+1)
	if t.Has("split") {
		if splits, err = t.Strings("split"); err != nil {
			return nil, nil, err
		}
	}
	for row, text := range texts {
		switch s, err := encode(text); {
		case err != nil:
			return nil, nil, t.Errorf(row, "%v", err)
		case s.Len() == 0 || s.Len() > 4096:
			return nil, nil, t.Errorf(row, "the sequence has %d residues, want 1 to 4096", s.Len())
		case strings.EqualFold(splits[row], "train"):
			train = append(train, s)
		case strings.EqualFold(splits[row], "test"):
			test = append(test, s)
		default:
			return nil, nil, t.Errorf(row, "split is %q, want train or test", splits[row])
		}
	}
	if len(train) == 0 || len(test) == 0 {
		return nil, nil, fmt.Errorf("%s: %d sequences to train on and %d to test, want some of each", path, len(train), len(test))
	}
	return train, test, nil
}

// generate draws each residue from a set that depends on its place in a period.
func generate(rng *rand.Rand, count int) []sampling.Sequence {
	data := make([]sampling.Sequence, count)
	for i := range data {
		length, period := 8+rng.IntN(7)+rng.IntN(7), []string{"LIF", "KR", "KRG", "LAW"}
		if rng.IntN(3) == 0 {
			length, period = 24+rng.IntN(9)+rng.IntN(9), []string{"C", "GSTN", "YPDE", "VHQM"}
		}
		for place := range length {
			choices := period[place%len(period)]
			data[i].Symbols = append(data[i].Symbols, strings.IndexByte(residues, choices[rng.IntN(len(choices))]))
		}
	}
	return data
}

// lengthsOf returns the lengths in rising order.
func lengthsOf(data []sampling.Sequence) []float64 {
	lengths := make([]float64, len(data))
	for i, s := range data {
		lengths[i] = float64(s.Len())
	}
	slices.Sort(lengths)
	return lengths
}

// tally counts lengths and residues, with half a count added to each that is possible.
func tally(data []sampling.Sequence, shortest, longest int) (lengths, symbols []float64) {
	lengths = append(make([]float64, shortest), slices.Repeat([]float64{0.5}, longest-shortest+1)...)
	symbols = slices.Repeat([]float64{0.5}, len(residues))
	for _, s := range data {
		lengths[s.Len()]++
		for _, symbol := range s.Symbols {
			symbols[symbol]++
		}
	}
	return lengths, symbols
}
