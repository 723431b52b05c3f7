// Package table reads tables as people save them: separated by commas,
// semicolons or tabs, with decimal points or commas, in UTF-8 or UTF-16, with
// quoted cells, blank rows and a title above the header. Errors name the file,
// the row as an editor counts it, and the cause.
package table

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"
)

// A Table is a header and at least one row of text cells.
type Table struct {
	Path   string
	Header []string

	rows    []record
	decimal byte
}

// Read reads a table whose first row, after any title, names the columns.
func Read(path string) (*Table, error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	return parseTable(path, text, true)
}

// parseTable numbers the columns from 0 if a header is optional and absent.
func parseTable(path, text string, needHeader bool) (*Table, error) {
	records, separator, err := split(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(records) == 0 {
		return nil, fmt.Errorf("%s: the file is empty", path)
	}
	t := &Table{Path: path, rows: skipTitle(records)}
	first := t.rows[0]
	switch isData := !slices.ContainsFunc(first.cells, func(cell string) bool { return !isNumber(cell) && !isMissing(cell) }); {
	case needHeader && isData:
		return nil, fmt.Errorf("%s: row %d holds numbers, want a header that names the columns", path, first.line)
	case needHeader || !isData && !hasNumber(first):
		t.Header, t.rows = first.cells, t.rows[1:]
	default:
		for column := range usualWidth(t.rows) {
			t.Header = append(t.Header, fmt.Sprint(column))
		}
	}
	if len(t.rows) == 0 {
		return nil, fmt.Errorf("%s: there are no rows under the header", path)
	}
	for i, r := range t.rows {
		if len(r.cells) > len(t.Header) {
			return nil, t.Errorf(i, "%d cells, want %d", len(r.cells), len(t.Header))
		}
	}
	if last := len(t.rows) - 1; isTotal(t.rows[last]) && !slices.ContainsFunc(t.rows[:last], isTotal) {
		return nil, t.Errorf(last, "this looks like a total of the rows above; remove it")
	}
	t.decimal = decimalMark(t.rows, separator)
	return t, nil
}

// Len returns the number of rows under the header.
func (t *Table) Len() int { return len(t.rows) }

// Errorf returns an error that names the file and the line of a row.
func (t *Table) Errorf(row int, format string, args ...any) error {
	return fmt.Errorf("%s: row %d: %w", t.Path, t.rows[row].line, fmt.Errorf(format, args...))
}

// Has reports whether a column has the name, in any letter case.
func (t *Table) Has(name string) bool { return slices.ContainsFunc(t.Header, named(name)) }

func named(name string) func(string) bool {
	return func(header string) bool { return strings.EqualFold(header, strings.TrimSpace(name)) }
}

// Column returns the index of the one column with the name, in any letter case.
func (t *Table) Column(name string) (int, error) {
	column := slices.IndexFunc(t.Header, named(name))
	if column < 0 {
		return 0, fmt.Errorf("%s: no column %q among %.200q", t.Path, name, strings.Join(t.Header, ", "))
	}
	if slices.ContainsFunc(t.Header[column+1:], named(name)) {
		return 0, fmt.Errorf("%s: more than one column is named %q", t.Path, name)
	}
	return column, nil
}

// Cell returns the text of a cell, without the spaces around it.
func (t *Table) Cell(row, column int) string {
	if cells := t.rows[row].cells; column < len(cells) {
		return cells[column]
	}
	return ""
}

// Float returns a cell as a finite number.
func (t *Table) Float(row, column int) (float64, error) {
	x, err := t.number(row, column)
	if math.IsInf(x, 0) {
		return 0, t.Errorf(row, "column %s is infinite", t.Header[column])
	}
	return x, err
}

func (t *Table) number(row, column int) (float64, error) {
	cell := t.Cell(row, column)
	if cell == "" {
		return 0, t.Errorf(row, "column %s is empty", t.Header[column])
	}
	x, err := parse(cell, t.decimal)
	if err != nil {
		return 0, t.Errorf(row, "column %s: %.40q %w", t.Header[column], cell, err)
	}
	return x, nil
}

// Strings returns the named column.
func (t *Table) Strings(name string) ([]string, error) {
	return collect(t, name, func(row, column int) (string, error) { return t.Cell(row, column), nil })
}

// Floats returns the named column as finite numbers.
func (t *Table) Floats(name string) ([]float64, error) { return collect(t, name, t.Float) }

// Ints returns the named column as whole numbers.
func (t *Table) Ints(name string) ([]int, error) {
	return collect(t, name, func(row, column int) (int, error) {
		x, err := t.Float(row, column)
		if err == nil && (x != math.Trunc(x) || math.Abs(x) > min(1<<53, math.MaxInt)) {
			err = t.Errorf(row, "column %s: %q is not a whole number of a usable size", name, t.Cell(row, column))
		}
		return int(x), err
	})
}

func collect[T any](t *Table, name string, read func(row, column int) (T, error)) ([]T, error) {
	column, err := t.Column(name)
	if err != nil {
		return nil, err
	}
	values := make([]T, t.Len())
	for row := range values {
		if values[row], err = read(row, column); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Matrix returns every column as finite numbers.
func (t *Table) Matrix() (*mat.Dense, error) { return t.matrix(t.Float) }

func (t *Table) matrix(read func(row, column int) (float64, error)) (*mat.Dense, error) {
	var values []float64 // grown as cells prove to exist
	for row := range t.rows {
		for column := range t.Header {
			x, err := read(row, column)
			if err != nil {
				return nil, err
			}
			values = append(values, x)
		}
	}
	return mat.NewDense(t.Len(), len(t.Header), values), nil
}
