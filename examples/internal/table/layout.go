package table

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// A record is a row that is not blank, without its trailing empty cells.
type record struct {
	line  int
	cells []string
}

// oneColumn is a separator that no text holds.
const oneColumn = '\x01'

// split cuts text into records, and returns the separator that it found.
func split(text string) ([]record, rune, error) {
	if hint := regexp.MustCompile(`^(?i)"?sep=([,;\t|])"?\n`).FindStringSubmatch(text); hint != nil {
		separator := rune(hint[1][0])
		records, err := splitBy(text[len(hint[0])-1:], separator)
		return records, separator, err
	}
	// The comma comes last, since the other two go with decimal commas.
	for _, separator := range "\t;" {
		if !strings.ContainsRune(text, separator) {
			continue
		}
		if records, err := splitBy(text, separator); usualWidth(records) > 1 {
			return records, separator, err
		}
	}
	records, err := splitBy(text, ',')
	if err == nil && splitsDecimals(records) {
		records, err = splitBy(text, oneColumn)
		return records, oneColumn, err
	}
	return records, ',', err
}

func splitBy(text string, separator rune) ([]record, error) {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	var records []record
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return records, nil
		}
		if fault, ok := errors.AsType[*csv.ParseError](err); ok {
			return records, fmt.Errorf("row %d: %w", fault.StartLine, fault.Err)
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		for len(cells) > 0 && cells[len(cells)-1] == "" {
			cells = cells[:len(cells)-1]
		}
		if len(cells) > 0 {
			line, _ := reader.FieldPos(0)
			records = append(records, record{line, cells})
		}
	}
}

// usualWidth returns the commonest number of cells, the larger on a tie.
func usualWidth(records []record) int {
	counts, usual := map[int]int{}, 0
	for _, r := range records {
		width := len(r.cells)
		if counts[width]++; counts[width] > counts[usual] || counts[width] == counts[usual] && width > usual {
			usual = width
		}
	}
	return usual
}

// splitsDecimals reports whether the records are one column of numbers that was
// cut at its decimal commas: digits in ones and twos, under at most one name.
func splitsDecimals(records []record) bool {
	first := slices.IndexFunc(records, hasNumber)
	if first < 0 {
		return false
	}
	number := regexp.MustCompile(`^[-+]?\d+(,\d+([eE][-+]?\d+)?)?$`)
	ones, twos := first > 0 && len(records[first-1].cells) == 1, false
	for _, r := range records[first:] {
		if !number.MatchString(strings.Join(r.cells, ",")) {
			return false
		}
		ones, twos = ones || first == 0 && len(r.cells) == 1, twos || len(r.cells) == 2
	}
	return ones && twos
}

func hasNumber(r record) bool { return slices.ContainsFunc(r.cells, isNumber) }

// skipTitle drops what stands above the header, or above the first row.
func skipTitle(records []record) []record {
	const longestTitle = 5
	width := usualWidth(records)
	for len(records[0].cells) < width && (!hasNumber(records[0]) || len(records[0].cells) > 1 && !isNumber(records[0].cells[0])) {
		records = records[1:]
	}
	// A title can be as wide as a narrow table. The header is then the last
	// row of words, provided that numbers follow in every row.
	first := slices.IndexFunc(records, hasNumber)
	if width <= 2 && first > 1 && first <= longestTitle && !slices.ContainsFunc(records[first:], func(r record) bool { return !hasNumber(r) }) &&
		isTitleOf(records[:first-1], records[first-1]) {
		return records[first-1:]
	}
	return records
}

// isTitleOf tells a title above a header from a header above a bad first row:
// a title is set off by a blank line, reads as a phrase, or stands above one name.
func isTitleOf(title []record, header record) bool {
	words := func(r record) int { return len(strings.Fields(strings.Join(r.cells, " "))) }
	oneName := len(header.cells) == 1 && !strings.ContainsAny(header.cells[0], "0123456789#")
	return len(title[0].cells) <= len(header.cells) && !isMissing(header.cells[len(header.cells)-1]) &&
		(header.line-title[0].line > len(title) || words(title[0]) > words(header) || oneName)
}

func isTotal(r record) bool {
	return slices.Contains([]string{"total", "totals", "grand total", "sum"}, strings.ToLower(strings.TrimSuffix(r.cells[0], ":")))
}
