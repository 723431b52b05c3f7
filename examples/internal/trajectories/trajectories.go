// Package trajectories reads or generates the input of state-lift.
package trajectories

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/quoin/quoin/examples/internal/table"
	"github.com/quoin/quoin/reward"
)

// Read reads JSON Lines: objects with the keys id (a string or a number), context,
// steps and labels. A line with no id is a trajectory of its own. If labeled is
// set, every step needs a label, which is a number, true or false. Accents are
// composed, so that words match however they were typed.
func Read(path string, labeled bool) ([]reward.Trajectory, error) {
	text, err := table.ReadText(path)
	if err != nil {
		return nil, err
	}
	var all []reward.Trajectory
	for row, line := range strings.Split(text, "\n") {
		if strings.TrimSpace(line) == "" {
			continue
		}
		t, err := parse(line, labeled)
		if err != nil {
			return nil, fmt.Errorf("%s: row %d: %w", path, row+1, err)
		}
		t.ID = cmp.Or(t.ID, fmt.Sprint("row ", row+1))
		all = append(all, t)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s: there are no trajectories", path)
	}
	return all, nil
}

func parse(line string, labeled bool) (t reward.Trajectory, err error) {
	var in struct {
		ID      json.RawMessage
		Context string
		Steps   []*string
		Labels  []json.RawMessage
	}
	if err := json.Unmarshal([]byte(line), &in); err != nil {
		return t, fmt.Errorf("want one JSON object a line, with id, context, steps and labels: %w", err)
	}
	if in.Steps == nil || slices.Contains(in.Steps, nil) {
		return t, errors.New(`want "steps", a list of texts`)
	}
	if t.Context = norm.NFC.String(in.Context); json.Unmarshal(in.ID, &t.ID) != nil {
		t.ID = string(in.ID)
	}
	for _, step := range in.Steps {
		t.Steps = append(t.Steps, norm.NFC.String(*step))
	}
	if !labeled {
		return t, nil
	}
	if len(in.Labels) != len(in.Steps) {
		return t, fmt.Errorf("there are %d labels for %d steps; label every step, or use -constructed", len(in.Labels), len(in.Steps))
	}
	for i, raw := range in.Labels {
		label, err := strconv.ParseFloat(cmp.Or(map[string]string{"true": "1", "false": "0"}[string(raw)], string(raw)), 64)
		if err != nil {
			return t, fmt.Errorf("labels[%d] is %s, want a number", i, raw)
		}
		t.Labels = append(t.Labels, label)
	}
	return t, nil
}

// Generate makes errands in which a step is good if it fetches something that
// was asked for, so that no step can be judged without its state.
func Generate(rng *rand.Rand, count int) []reward.Trajectory {
	goods := strings.Fields("water firewood rope bread maps tents lamps boots matches blankets apples salt")
	all := make([]reward.Trajectory, count)
	for i := range all {
		order := rng.Perm(len(goods))
		t := reward.Trajectory{ID: fmt.Sprint("errand ", i), Context: "The camp needs"}
		for _, k := range order[:len(order)/2] {
			t.Context += " " + goods[k]
		}
		for _, place := range rng.Perm(len(goods))[:4] {
			label := 0.0
			if wanted, slip := place < len(order)/2, rng.IntN(10) == 0; wanted != slip {
				label = 1
			}
			t.Steps, t.Labels = append(t.Steps, "Fetch "+goods[order[place]]), append(t.Labels, label)
		}
		all[i] = t
	}
	return all
}
