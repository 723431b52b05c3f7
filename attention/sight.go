package attention

import (
	"math"
	"sort"

	"github.com/quoin/quoin/internal/linalg"
)

// An interval holds the positions from low to high, both included.
type interval struct{ low, high int64 }

func (v interval) holds(position int64) bool { return v.low <= position && position <= v.high }

var everywhere = interval{math.MinInt64, math.MaxInt64}

// A sight says which keys a few consecutive rows see.
type sight struct {
	rows               []interval
	from, to           int // no row sees a key outside these indices
	clearFrom, clearTo int // every row sees every key within these
}

// visible returns the positions that a row sees.
func (t *task[T]) visible(row int) interval {
	position := t.first + int64(row/t.group)
	if t.queryPositions != nil {
		position = t.queryPositions[row/t.group]
	}
	v := everywhere
	if reach := t.window - 1; reach >= 0 {
		v = interval{max(position, math.MinInt64+reach) - reach, min(position, math.MaxInt64-reach) + reach}
	}
	if t.causal {
		v.high = position
	}
	return v
}

// look sets s to the sight of the rows [top, bottom).
func (t *task[T]) look(s *sight, top, bottom int) {
	s.rows = s.rows[:0]
	some, all := t.visible(top), everywhere
	for row := top; row < bottom; row++ {
		v := t.visible(row)
		s.rows = append(s.rows, v)
		some = interval{min(some.low, v.low), max(some.high, v.high)}
		all = interval{max(all.low, v.low), min(all.high, v.high)}
	}
	if t.unsorted && all != everywhere {
		s.from, s.to, s.clearFrom, s.clearTo = t.from, t.to, 0, 0
		return
	}
	s.from, s.to = t.keysIn(some)
	s.clearFrom, s.clearTo = t.keysIn(all)
}

// keysIn returns the range of the task's keys whose positions lie in v.
func (t *task[T]) keysIn(v interval) (from, to int) {
	count := t.to - t.from
	return t.from + sort.Search(count, func(i int) bool { return t.position(t.from+i) >= v.low }),
		t.from + sort.Search(count, func(i int) bool { return t.position(t.from+i) > v.high })
}

func (m *memory[T]) position(key int) int64 {
	if m.positions == nil {
		return int64(key)
	}
	return m.positions[key]
}

// mask hides the scores of unseen keys. scores has a row for each key from first on.
func (m *memory[T]) mask(scores linalg.Matrix[T], first int, s *sight) {
	hidden := T(math.Inf(-1))
	for key := first; key < first+scores.Rows; key++ {
		if s.clearFrom <= key && key < s.clearTo {
			key = s.clearTo - 1
			continue
		}
		position, cells := m.position(key), scores.Data[(key-first)*scores.RowStride:]
		for i, v := range s.rows {
			if !v.holds(position) {
				cells[i*scores.ColStride] = hidden
			}
		}
	}
}
