package main

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/quoin/quoin/examples/internal/cli"
	"github.com/quoin/quoin/examples/internal/table"
	"github.com/quoin/quoin/reward"
)

// columns are the names that the flags give. An empty one means the usual name.
type columns struct{ human, judge, target, cluster, system, slices string }

func (c columns) read(p *cli.Program, path string, rng *rand.Rand) ([]reward.Judgment, error) {
	if path == "" {
		return generate(rng), nil
	}
	t, err := table.Read(path)
	if err != nil {
		return nil, err
	}
	// find returns the listed columns, or else the first usual one that exists.
	find := func(list string, usual ...string) (found []int) {
		if k := slices.IndexFunc(usual, t.Has); list == "" && k >= 0 {
			list = usual[k]
		}
		for name := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
			column, missing := t.Column(strings.TrimSpace(name))
			found, err = append(found, column), cmp.Or(err, missing)
		}
		return found
	}
	people, judge, target := find(c.human), find(c.judge, "judge", "judge_raw", "verifier"), find(c.target, "target")
	cluster, system, tags := find(c.cluster, "cluster", "question"), find(c.system, "system"), find(c.slices)
	if err != nil {
		return nil, err
	}
	if len(people) == 0 || len(judge) != 1 || len(target) > 1 {
		return nil, fmt.Errorf("%s: name the columns with -human, one -judge and at most one -target; there are %s", path, strings.Join(t.Header, ", "))
	}
	for _, column := range slices.Concat(system, tags) {
		if err := checkSpelling(t, column); err != nil {
			return nil, err
		}
	}
	if cluster == nil {
		p.Printf("There is no -cluster, so items count as independent. If some share a task, the intervals are too narrow.\n")
	}
	items, readable := make([]reward.Judgment, t.Len()), false
	for row := range items {
		item := reward.Judgment{Cluster: cells(t, row, cluster), System: cells(t, row, system), Target: 1, Verifier: label(t, row, judge[0])}
		for _, column := range tags {
			item.Slices = append(item.Slices, t.Header[column]+"="+t.Cell(row, column))
		}
		if target != nil {
			if item.Target = label(t, row, target[0]); item.Target < 0 {
				return nil, t.Errorf(row, "the target is %q, want a count", t.Cell(row, target[0]))
			}
		}
		if item.Human, err = majority(t, row, people); err != nil {
			return nil, err
		}
		if target == nil && item.Human > 1 {
			return nil, t.Errorf(row, "the human label is %d; name the count that passes with -target", item.Human)
		}
		items[row], readable = item, readable || item.Verifier != reward.Malformed
	}
	if !readable {
		return nil, t.Errorf(0, "the judge's label is %q, and no row has a count or a word for pass or fail", t.Cell(0, judge[0]))
	}
	return items, nil
}

// checkSpelling refuses a name written in two ways, which would silently split its group.
func checkSpelling(t *table.Table, column int) error {
	spellings := map[string]string{}
	for row := range t.Len() {
		name := t.Cell(row, column)
		key := strings.TrimRight(strings.ToLower(norm.NFKC.String(name)), ".")
		if spellings[key] = cmp.Or(spellings[key], name); spellings[key] != name {
			return t.Errorf(row, "%s is %q here and %q above; spell it one way", t.Header[column], name, spellings[key])
		}
	}
	return nil
}

func cells(t *table.Table, row int, columns []int) string {
	var texts []string
	for _, column := range columns {
		texts = append(texts, t.Cell(row, column))
	}
	return strings.Join(texts, ", ")
}

// label returns a count, Rejected or Malformed.
func label(t *table.Table, row, column int) int {
	switch strings.ToLower(t.Cell(row, column)) {
	case "correct", "pass", "true", "yes":
		return 1
	case "wrong", "incorrect", "fail", "false", "no":
		return 0
	case "invalid", "reject", "rejected":
		return reward.Rejected
	}
	if count, err := t.Float(row, column); err == nil && count >= 0 && count <= math.MaxInt32 && count == math.Trunc(count) {
		return int(count)
	}
	return reward.Malformed
}

// majority returns the count that more than half the people give, or Invalid.
func majority(t *table.Table, row int, people []int) (int, error) {
	votes, winner := map[int]int{}, reward.Invalid
	for _, column := range people {
		vote := label(t, row, column)
		if vote == reward.Malformed {
			return 0, t.Errorf(row, "%s is %q, want a count, pass, fail or invalid", t.Header[column], t.Cell(row, column))
		}
		if votes[vote]++; vote >= 0 && 2*votes[vote] > len(people) {
			winner = vote
		}
	}
	return winner, nil
}

// generate makes a judge that is taken in by the wordier of two systems.
func generate(rng *rand.Rand) (items []reward.Judgment) {
	for task := range 300 {
		difficulty := rng.Float64()
		for _, s := range []struct {
			name             string
			skill, persuades float64
		}{{"terse", 0.62, 0.05}, {"wordy", 0.5, 0.5}} {
			item := reward.Judgment{Cluster: strconv.Itoa(task), System: s.name, Target: 1}
			if difficulty+0.2*rng.NormFloat64() < s.skill {
				item.Human = 1
			}
			switch luck := rng.Float64(); {
			case luck < 0.02:
				item.Verifier = reward.Malformed
			case item.Human == 1 && luck < 0.95, luck < s.persuades:
				item.Verifier = 1
			}
			items = append(items, item)
		}
	}
	return items
}
