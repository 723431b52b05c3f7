package table

import (
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Digits in groups of three, under each of the two marks.
var (
	commaGroups = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$`)
	pointGroups = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$`)
)

// spelling removes the spaces and apostrophes that group digits.
var spelling = strings.NewReplacer("\u2212", "-", "\u00a0", "", "\u202f", "", "\u2019", "")

// parseWith reads a cell whose decimal mark is '.' or ','.
func parseWith(cell string, decimal byte) (float64, bool) {
	cell = spelling.Replace(cell)
	switch {
	case decimal == '.' && strings.Contains(cell, ",") && commaGroups.MatchString(cell):
		cell = strings.ReplaceAll(cell, ",", "")
	case decimal == ',' && strings.Contains(cell, "."):
		if !pointGroups.MatchString(cell) {
			return 0, false
		}
		cell = strings.ReplaceAll(cell, ".", "")
		fallthrough
	case decimal == ',':
		cell = strings.Replace(cell, ",", ".", 1)
	}
	x, err := strconv.ParseFloat(cell, 64)
	return x, err == nil && !math.IsNaN(x) && !strings.ContainsAny(cell, "_xX")
}

func isNumber(cell string) bool {
	_, point := parseWith(cell, '.')
	_, comma := parseWith(cell, ',')
	return point || comma
}

func isMissing(cell string) bool {
	return slices.Contains([]string{"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"}, strings.ToLower(cell))
}

// decimalMark finds the table's mark from the first cell that reads only one
// way. It returns 0 if what it finds could be either mark.
func decimalMark(records []record, separator rune) byte {
	commas := false
	for _, r := range records {
		for _, cell := range r.cells {
			if !strings.ContainsAny(cell, ".,") {
				continue
			}
			_, point := parseWith(cell, '.')
			switch _, comma := parseWith(cell, ','); {
			case point && !comma:
				return '.'
			case comma && !point:
				return ','
			case comma:
				commas = commas || strings.Contains(cell, ",")
			}
		}
	}
	switch {
	case !commas && separator == ';' && mixesWholeAndGrouped(records):
		return 0
	case !commas:
		return '.'
	case separator == ';' || separator == oneColumn:
		return ','
	}
	return 0
}

// mixesWholeAndGrouped reports whether a column holds numbers like both 900 and 2.000.
func mixesWholeAndGrouped(records []record) bool {
	whole, grouped := map[int]bool{}, map[int]bool{}
	for _, r := range records {
		for column, cell := range r.cells {
			if isNumber(cell) {
				dotted := strings.Contains(cell, ".")
				whole[column], grouped[column] = whole[column] || !dotted, grouped[column] || dotted
			}
			if whole[column] && grouped[column] {
				return true
			}
		}
	}
	return false
}

func parse(cell string, decimal byte) (float64, error) {
	if decimal == 0 && (commaGroups.MatchString(cell) || pointGroups.MatchString(cell)) {
		return 0, errors.New("could be thousands or a decimal; save the file without digit grouping")
	}
	if x, ok := parseWith(cell, decimal); ok {
		return x, nil
	}
	if isNumber(cell) {
		return 0, errors.New("has a different decimal mark from the rest of the file")
	}
	return 0, errors.New("is not a number")
}
