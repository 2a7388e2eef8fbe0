package apply

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func read(t *testing.T, text string) *File {
	t.Helper()
	f, err := Read(strings.NewReader(text), "f")
	must.Succeed(t, err)
	return f
}

func definitions(t *testing.T, text string) (all []ids.Definition) {
	t.Helper()
	for _, e := range read(t, text).entries {
		all = append(all, e.want)
	}
	return all
}

func TestValuesStayAsWritten(t *testing.T) {
	for _, name := range []string{"no", "007", "1e3", "null", "~", "true", "0x10", "1.10", "2027-01-01", "12:30", "订单"} {
		if got := definitions(t, "sequences:\n- name: "+name)[0].Name; got != name {
			t.Errorf("the name %s became %s", name, got)
		}
	}
	d := definitions(t, `
sequences:
  - name: a
    start: 9007199254740993
    max: "9223372036854775806"
    increment: 010
    prefix: 00
    key-retention: 7d
    description: >
      two
      lines
`)[0]
	if d.Start != 1<<53+1 || d.Max != 1<<63-2 || d.Increment != 10 || d.Prefix != "00" || d.KeyRetention != 168*time.Hour || d.Description != "two lines" {
		t.Errorf("got %+v", d)
	}
}

func TestFormsOfOneFile(t *testing.T) {
	const clean = "sequences:\n  - name: reçus\n    mode: gapless\n    max: 99\n  - name: b\n    mode: gapless\n    max: 50\n"
	var inUTF16 []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + clean)) {
		inUTF16 = binary.LittleEndian.AppendUint16(inUTF16, unit)
	}
	want := definitions(t, clean)
	for form, text := range map[string]string{
		"BOM and CRLF":      "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":            string(inUTF16),
		"tabs after colons": strings.ReplaceAll(clean, ": ", ":\t"),
		"JSON with tabs":    "{\n\t\"sequences\": [\n\t\t{\"name\":\"re\\u00e7us\",\"mode\":\"gapless\",\"max\":99},\n\t\t{\"name\":\"b\",\"mode\":\"gapless\",\"max\":50}]}",
		"several documents": "---\n# nothing\n---\n" + strings.Replace(clean, "  - name: b", "---\nsequences:\n  - name: b", 1) + "---\n",
		"a merged entry":    "sequences:\n- &a {name: reçus, mode: gapless, max: 99}\n- {name: b, max: 50, <<: *a}",
		"merged anchors":    "x-a: &a {mode: &m gapless, max: 99}\nx-b: &b {max: 50, mode: *m}\nsequences:\n- {<<: [*a, *b], name: reçus}\n- {<<: [*b, *a], name: b}",
	} {
		if got := definitions(t, text); !slices.Equal(got, want) {
			t.Errorf("%s: got %+v", form, got)
		}
	}
	if got := definitions(t, "sequences: []"); got != nil {
		t.Errorf("an empty list: got %+v", got)
	}
}

func TestValuesThatRightlyTakeSeveralLines(t *testing.T) {
	got := definitions(t, "sequences:\n  - name: a b # c\n    start: &s\n      5\n    description: see\n      https://wiki\n")
	if d := got[0]; d.Name != "a b" || d.Start != 5 || d.Description != "see https://wiki" {
		t.Errorf("got %+v", d)
	}
}

func TestMistakesAreNamedByLine(t *testing.T) {
	const top = "sequences:\n  - name: first\n  - name: a\n" // the next line is 4
	for text, want := range map[string]string{
		"":                     "f is empty",
		"# sequences:\n---\n":  "f is empty",
		"\x1f\x8b":             "f: the file is a workbook or an archive",
		top + "  - name: \xe9": "f: line 4: the text is damaged",
		"sequences:":           "f:1: sequences must be a list, not nothing",
		"sequences:\n  a: {}":  "f:1: sequences must be a list, not keys and values",
		"- name: a":            "f:1: expected `sequences:`",
		"x-a: 1":               "f:1: `sequences` is missing",
		top + "tokens: []":     `f:4: unknown key "tokens"`,
		top + top:              `f:4: the key "sequences" is already given on line 1`,
		top + "---\n" + top:    `f:6: sequence "first" is already defined on line 2`,
		top + "  - b":          "f:4: an entry must be keys and values",
		top + "  - max: 5":     "f:4: this entry has no name",
		top + `  - name: ""`:   "f:4: the sequence name is empty",

		top + "    range_size: 5":                 `f:4: unknown key "range_size": did you mean range-size?`,
		top + "    keepPeriods: 5":                "did you mean keep-periods?",
		top + "    --max: 5":                      "did you mean max?",
		top + "    if-missing: true":              "the keys are name and the flags",
		top + "    max: 5\n    max: 6":            `f:5: the key "max" is already given on line 4`,
		top + "    max: 1e3":                      `f:4: invalid max "1e3": must be a whole number`,
		top + "    max: 0x10":                     "must be a whole number",
		top + "    max: 9223372036854775808":      "must be at most 9223372036854775807",
		top + "    width: 4294967297":             "must be at most 2147483647",
		top + "    scoped: yes":                   "must be true or false",
		top + "    max: [5]":                      "f:4: max takes one value, not a list",
		top + "    format: {n:6}":                 "f:4: format takes one value: put it in quotes",
		top + "    prefix: INV #":                 `f:4: YAML takes "#" for a comment`,
		top + "    format: A{n} #{check}":         `so format would be "A{n}"`,
		top + "    prefix: A-\n      width:5":     `f:4: prefix goes on into the next line`,
		top + "    description: a\n      start:5": "f:4: description goes on into the next line",
		top + "      mode:ordered":                `f:3: name goes on into the next line`,
		top + "    prefix: #":                     "f:4: prefix has no value",
		top + "    prefix: ~":                     "f:4: prefix is ~: leave the key out",
		top + "    prefix: !env P":                "f:4: prefix has the unknown tag !env",
		top + "    <<: 5":                         "f:4: << takes an alias",
		top + "  - &b {name: b, <<: *b}":          "f:4: the anchor &b merges itself",
		top + "  - &b {name: b}\n  - *b":          `f:5: sequence "b" is already defined on line 4`,

		top + "    reset: daily\n    zone: Mars\n    max: 9": `f:5: sequence "a": unknown zone "Mars"`,
		top + "    start: 9\n    max: 5":                     `f:5: sequence "a": start 9 is above max 5`,
		top + "    horizon: 1m":                              `f:4: sequence "a": horizon needs snowflake`,
		top + "    uuid: v4\n    scramble-bits: 9":           `f:5: sequence "a": scramble-bits and uuid exclude each other`,

		top + "\tmax: 5\n  - name: b":              "f:4: not YAML (found a tab character that violates indentation): indent with spaces",
		top + "   max: 5\n  - name: b":             "f:4: not YAML",
		top + "    max:5\n  - name: b":             "f:4: not YAML",
		top + "    format: {yyyy}{n}\n  - name: b": "f:4: not YAML (did not find expected key): put the whole value in one pair of quotes",
		top + "    prefix: \"x\n  - name: b":       "f:4: not YAML",
		top + "    prefix: \x01\n  - name: b":      "f:4: not YAML",
		top + "    <<: *b\n  - name: b":            "f:4: not YAML (unknown anchor 'b' referenced)",
		top + "<<<<<<< HEAD\n    max: 5\n":         "f:4: not YAML (could not find expected ':'): resolve the merge conflict",
		top + "  - name: b\u00a0":                  `f:4: name "b\u00a0" begins or ends with a special space`,
		top + "  - name:\u00a0b\n    max: 5":       "replace the no-break spaces",
		top + "\u00a0\u00a0- name: b":              "replace the no-break spaces",
	} {
		if _, err := Read(strings.NewReader(text), "f"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\ngot  %v\nwant %s", text, err, want)
		}
	}
}

func TestALongListOfMistakesIsCut(t *testing.T) {
	_, err := Read(strings.NewReader("sequences:\n"+strings.Repeat("- max: 5\n", maxListed+3)), "f")
	if err == nil || !strings.HasSuffix(err.Error(), fmt.Sprintf("f:%d: this entry has no name\nand 3 more", maxListed+1)) {
		t.Errorf("got %v", err)
	}
}

func TestNestedMergesDoNotMultiply(t *testing.T) {
	text := "x-0: &m0 {max: 5}\n"
	for i := range 100 {
		text += fmt.Sprintf("x-%d: &m%[1]d {<<: [*m%d, *m%[2]d]}\n", i+1, i)
	}
	if d := definitions(t, text+"sequences: [{name: a, <<: *m100}]")[0]; d.Max != 5 {
		t.Errorf("got %+v", d)
	}
}

func FuzzRead(f *testing.F) {
	f.Add("x-a: &a {mode: gapless}\nsequences:\n- {<<: *a, name: a, format: '{n}'}\n---\nsequences:\n- name: b\n  snowflake: twitter\n")
	f.Fuzz(func(t *testing.T, text string) {
		if file, err := Read(strings.NewReader(text), "f"); err == nil {
			for _, e := range file.entries {
				must.Succeed(t, e.want.Validate())
			}
		}
	})
}
