package table

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/quoin/quoin/examples/internal/cli/clitest"
)

func spellings() map[string]string {
	const clean = "size,price\n1.5,1200\n-2,0.25\n3,4\n"
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		s, _ := unicode.UTF16(order, bom).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))
		return s
	}
	return map[string]string{
		"clean":            clean,
		"mark and CRLF":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE":         utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":         utf16(unicode.BigEndian, unicode.IgnoreBOM),
		"decimal commas":   "size;price\n1,5;1.200\n-2;0,25\n3;4",
		"tabs and commas":  "size\tprice\n1,5\t1200\n\u22122\t0,25\n3\t4",
		"quoted":           "\"Size\", \"PRICE\"\n\"1.5\",\"1,200\"\n\"-2\",\"0.25\"\n3,4\n",
		"quoted commas":    "size,price\n\"1,5\",1200\n-2,\"0,25\"\n3,4\n",
		"title":            "Caf\xe9 prices\n\n" + clean,
		"padded title":     "Prices,,\n,,\nsize,price,\n1.5,1200,\n\n-2,0.25,\n3,4,\n,,\n",
		"title with comma": "Prices, by size\n" + clean,
		"separator hint":   "sep=;\nsize;price\n1.5;1200\n-2;0.25\n3;4\n",
	}
}

func TestSpellingsAgree(t *testing.T) {
	for name, content := range spellings() {
		path := clitest.File(t, "t.csv", content)
		tab, err := Read(path)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		if prices, err := tab.Floats("price"); !slices.Equal(prices, []float64{1200, 0.25, 4}) {
			t.Errorf("%s: prices %v, %v", name, prices, err)
		}
		if m, err := ReadMatrix(path); err != nil || !slices.Equal(m.RawMatrix().Data, []float64{1.5, 1200, -2, 0.25, 3, 4}) {
			t.Errorf("%s: matrix %v, %v", name, m, err)
		}
	}
}

func TestReadVector(t *testing.T) {
	for _, content := range []string{
		"0.5\n1.25\n3\n", "0.5,1.25,3", "mass\n0.5\n1.25\n3\n", "Masses\nmass\n0.5\n1.25\n3\n",
		"mass\n0,5\n1,25\n3,0\n", "0,5\n1,25\n3\n", "0,5\n1,25\n3,0\n",
	} {
		got, err := ReadVector(clitest.File(t, "v.csv", content))
		if diff := cmp.Diff([]float64{0.5, 1.25, 3}, got); diff != "" {
			t.Errorf("%q: %v\n%s", content, err, diff)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for content, want := range map[string]string{
		"":                        "empty",
		"a,b\n":                   "no rows",
		"a,b\n1,2\n\n3,x\n":       `row 4: column b: "x" is not a number`,
		"1,x,3\n4,5,6\n":          `row 1: column 1: "x"`,
		"1.5\n4,5,6\n7,8,9\n":     "row 1: column 1 is empty",
		"a,b\n1,2\n3,\n5,6\n":     "row 3: column b is empty",
		"a,b\n1,2\n3,4,5\n":       "row 3: 3 cells, want 2",
		"a,b\n1,NaN\n":            "is not a number",
		"a,b\n1,\"2\n3,4\n":       "row 2",
		"a,b\n\"1,200\",2\n":      "thousands or a decimal",
		"a;b\n900;1\n2.000;2\n":   "thousands or a decimal",
		"a,b\nx,bad\ny,2\nz,3\n":  "row 2",
		"a\n1.2.3\n2\n3\n":        "row 2",
		"a,b\n1,2\nTotal,2\n":     "row 3: this looks like a total",
		"a;b\n1,5;2.5\n":          "different decimal mark",
		"PK\x03\x04rest":          "save it as CSV",
		"\x7fELF\x02\x00\x00\x00": "not a text file",
	} {
		_, err := ReadMatrix(clitest.File(t, "bad.csv", content))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "bad.csv") {
			t.Errorf("%q: error %v, want %q", content, err, want)
		}
	}
}

func FuzzTable(f *testing.F) {
	for _, content := range spellings() {
		f.Add([]byte(content), true)
	}
	f.Fuzz(func(t *testing.T, data []byte, needHeader bool) {
		text, err := decode("f", data)
		if err != nil {
			return
		}
		tab, err := parseTable("f", text, needHeader)
		if err != nil {
			return
		}
		if m, err := tab.Matrix(); err == nil && len(m.RawMatrix().Data) != tab.Len()*len(tab.Header) {
			t.Errorf("%d numbers in %d rows of %d", len(m.RawMatrix().Data), tab.Len(), len(tab.Header))
		}
	})
}
