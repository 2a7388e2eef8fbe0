package migrate

import (
	"bytes"
	"encoding/binary"
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

const leafSample = `leaf
orders next=1234567 start=1+1 range=2000 Orders, "web" | app
用户 next=9007199254740993 start=1+1 range=500`

const leafSampleReadHigher = `segment
orders next=1234568 start=1+1 range=2000 Orders, "web" | app
用户 next=9007199254740994 start=1+1 range=500`

// summary describes a dump without its line numbers, which differ between formats.
func summary(d Dump) string {
	lines := []string{string(d.Source)}
	for _, c := range d.Counters {
		def := c.Definition
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s next=%d start=%d+%d range=%d %s",
			def.Name, c.Next, def.Start, def.Increment, def.RangeSize, def.Description)))
	}
	for _, token := range d.Tokens {
		lines = append(lines, fmt.Sprint(token.Secret, token.Sequences))
	}
	return strings.Join(lines, "\n")
}

func wantRead(t *testing.T, text string, from Source, want string) {
	t.Helper()
	dump, err := Read(strings.NewReader(text), Options{From: from})
	if got := summary(dump); err != nil || got != want {
		t.Errorf("reading\n%s\ngave %v\n%s\nwant\n%s", text, err, got, want)
	}
}

func samples(t testing.TB, pattern string) map[string]string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join("testdata", pattern))
	if err != nil || paths == nil {
		t.Fatalf("no sample matches %s: %v", pattern, err)
	}
	texts := map[string]string{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		must.Succeed(t, err)
		texts[filepath.Base(path)] = strings.ReplaceAll(string(data), "\r\n", "\n")
	}
	return texts
}

func TestEveryFormatGivesTheSame(t *testing.T) {
	for name, text := range samples(t, "leaf.*") {
		t.Run(name, func(t *testing.T) {
			for _, variant := range []string{
				text, bom + text, "\n\n" + text + "\n\n", strings.ReplaceAll(text, "\n", "\r\n"),
				inUTF16(bom+text, binary.LittleEndian), inUTF16(bom+text, binary.BigEndian),
			} {
				wantRead(t, variant, Leaf, leafSample)
			}
		})
	}
}

func TestSources(t *testing.T) {
	const tinyid = "tinyid\nplain next=100002 start=1+1 range=100000\nodd next=200003 start=1+2 range=100000\n"
	for name, want := range map[string]string{
		"leaf.csv":    leafSampleReadHigher,
		"tinyid.csv":  tinyid + "tens next=30 start=10+10 range=1000",
		"tinyid.sql":  tinyid + "sample-token-a[plain odd]\nsample-token-b[odd]",
		"cosid.csv":   "cosid\nshop.order next=5001 start=1+1 range=1000\nshop.user next=1 start=1+1 range=1000",
		"segment.csv": "segment\n101 next=3001 start=1+1 range=1000\n102 next=41 start=1+1 range=20",
	} {
		text := samples(t, name)[name]
		wantRead(t, text, "", want)
		if source, isCSV := strings.CutSuffix(name, ".csv"); isCSV {
			_, headerless, _ := strings.Cut(text, "\n")
			wantRead(t, headerless, Source(source), strings.Replace(want, leafSampleReadHigher, leafSample, 1))
		}
	}
}

func TestVariations(t *testing.T) {
	for _, text := range []string{
		"sep=;\nOur counters;;\n;;\n Max ID ; BIZ_TAG ;\n 1.234.567,00 ; a ;\n;;\n",
		"biz_tag,max_id,description\n\"\ta\",\"1234567\",\"NULL\"\n",
		"biz_tag|max_id\na|1 234 567\n(1 row)\n",
		"\"biz_tag\",\"max_id\"\n\"a\",\"1,234,567\"",
		"biz_tag,max_id,note\na,1234567.0,\"say \\\"hi\\\"\"\n",
		"biz_tag,max_id\na,1234567\nbiz_tag,max_id\na,1234567\n",
		"```csv\nbiz_tag,max_id\na,1234567\n```\n",
		"```json\n// exported today\n{\"biz_tag\":\"a\",\"max_id\":1234567}\n```",
		"> select\u00a0biz_tag, max_id, step from t;\n|biz_tag|max_id|\n|---|--:|\n|a|1234567|\n",
		"|biz_tag|max_id|\n|---|--:|\n|a|1234567|\n",
		"insert ignore into db.t (max_id, biz_tag) values (1234567, N'a') on duplicate key update step = step;",
	} {
		wantRead(t, text, Leaf, "leaf\na next=1234567 start=1+1 range=1000")
	}
}

func TestStrayQuotesSwallowNoRow(t *testing.T) {
	wantRead(t, "biz_tag\tmax_id\tdescription\na\t5\t\"x\nb\t6\ty\"\n", Leaf,
		"leaf\na next=5 start=1+1 range=1000 \"x\nb next=6 start=1+1 range=1000 y\"")
}

func TestRefusals(t *testing.T) {
	const leaf, tinyid = "biz_tag,max_id\n", "biz_type,max_id,delta,remainder\n"
	for _, c := range []struct {
		text string
		from Source
		want string
	}{
		{"", "", "empty"},
		{leaf, "", "no rows"},
		{leaf + "a,1\n", "redis", "unknown source"},
		{leaf + "a,1\n", CosID, "line 1: the columns are those of segment"},
		{leaf + "a,1.23457E+15\n", "", `line 2: max_id "1.23457E+15" is in scientific`},
		{leaf + "a,2.00E+03\n", "", "is in scientific"},
		{"\n```\n// note\n{\"biz_tag\":\"a\",\"max_id\":null}\n```\n", "", "line 4: max_id is NULL"},
		{leaf + "a,1\nb,1.000\n", "", `line 3: max_id "1.000" is ambiguous`},
		{leaf + "a,1234567890123450000\n", "", "a spreadsheet drops digits"},
		{leaf + "a,NULL\nb,\n", "", "line 2: max_id is NULL\nline 3: max_id is empty"},
		{leaf + strings.Repeat("a,-1\n", 12), "", "is negative\nand 2 more"},
		{leaf + "a,9223372036854775808\n", "", "above the highest"},
		{leaf + "a,123", "", "may be cut off"},
		{leaf + "a,1,234\n", "", "line 2: the row has 3 values for 2"},
		{leaf + "\"a,1\n", "", "never closed"},
		{leaf + "a,1\na,2\n", "", `line 3: "a" is also on line 2`},
		{leaf + "a,1\n(2 rows)\n", "", "footer counts 2"},
		{leaf + "a,1\nname,last_max_id\nb,1\n", "", "separate files"},
		{"a,1\n" + leaf + "b,1\n", "", "line 1: this looks like a row"},
		{"biz_tag,max_id,MAX_ID\na,1,2\n", "", "two columns named max_id"},
		{"name,last_max_id\na,9223372036854775807\n", "", "leaves no ID"},
		{tinyid + "a,9223372036854775806,2,0\n", "", "leaves no ID"},
		{tinyid + "a,1,2,2\n", "", "not below delta"},
		{tinyid + "a,1,0,0\n", "", "delta is 0"},
		{"biz_type,begin_id,max_id\na,1,1\n", "", "no column delta"},
		{"a,1,10\n", "", "--from"},
		{"1,SECRET,a\n", Leaf, "not a whole number"},
		{"token,biz_type\nSECRET,\n", "", "line 2: name is empty"},
		{"INSERT INTO tiny_id_token VALUES (1,'x','a') SECRET;", "", "cannot read the statement"},
		{"INSERT INTO leaf_alloc VALUES ('a',1+1,1);", "", "not a plain value"},
		{"INSERT INTO leaf_alloc VALUES ('a',1,1);\nUPDATE leaf_alloc SET max_id=9;", "", "line 2: this statement"},
		{"USE leaf\nINSERT INTO leaf_alloc VALUES ('a',1,1);", "", "no closing semicolon"},
		{"INSERT INTO t (k, v) VALUES ('a',1);", "", `table "t" does not have`},
		{`[{"biz_tag":"a","max_id":1},{"biz_tag":"b"}]`, "", "does not have"},
		{`{"biz_tag":"a","max_id":1,"max_id":2}`, "", "two columns"},
		{`[["a",1]]`, "", "bare value"},
	} {
		_, err := Read(strings.NewReader(c.text), Options{From: c.from})
		if !errors.Is(err, ids.ErrInvalid) || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("reading %q gave %v, want %q", c.text, err, c.want)
		}
	}
}

func TestNoCutLowersAMark(t *testing.T) {
	for name, text := range samples(t, "*.*") {
		whole, _ := Read(strings.NewReader(text), Options{})
		for end := range len(text) {
			part, _ := Read(strings.NewReader(text[:end]), Options{})
			for i, c := range part.Counters {
				if want := whole.Counters[i]; c.Next != want.Next || c.Definition.Name != want.Definition.Name {
					t.Errorf("%s cut at byte %d gave %+v", name, end, c)
				}
			}
		}
	}
}

func BenchmarkRead100000Rows(b *testing.B) {
	for name, form := range map[string][2]string{
		"csv":  {"biz_tag,max_id,step,description\n", "tag%d,%[1]d,1000,some text\n"},
		"psql": {" biz_tag | max_id\n---------+-------\n", " tag%d | %[1]d\n"},
		"sql":  {"", "INSERT INTO leaf_alloc VALUES ('tag%d',%[1]d,1000,'some text');\n"},
		"json": {"", `{"biz_tag":"tag%d","max_id":%[1]d,"step":1000,"description":"some text"}` + "\n"},
	} {
		data := []byte(form[0])
		for i := range 100_000 {
			data = fmt.Appendf(data, form[1], i)
		}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := Read(bytes.NewReader(data), Options{}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// FuzzRead checks that any input gives either an ids.ErrInvalid or valid counters.
func FuzzRead(f *testing.F) {
	for _, text := range samples(f, "*.*") {
		f.Add(text, uint8(0))
	}
	f.Add("a,1,10\n", uint8(1))
	f.Add("+-+-+-+\n|a|1|2|\n+-+-+-+\n", uint8(1))
	f.Fuzz(func(t *testing.T, text string, source uint8) {
		dump, err := Read(strings.NewReader(text), Options{From: []Source{"", Leaf, Tinyid, CosID, Segment}[source%5]})
		if err != nil && !errors.Is(err, ids.ErrInvalid) {
			t.Fatalf("the error has no reason: %v", err)
		}
		for _, c := range dump.Counters {
			if d := c.Definition; d.Validate() != nil || c.Next < d.Start || (c.Next-d.Start)%d.Increment != 0 || c.Line < 1 {
				t.Fatalf("got %+v", c)
			}
		}
	})
}

// FuzzDescription checks that no description can hide a row or change a mark.
func FuzzDescription(f *testing.F) {
	f.Add("a \"b\",\n'c'\t\\", uint32(7))
	f.Fuzz(func(t *testing.T, description string, n uint32) {
		description = strings.ToValidUTF8(description, "")
		next := int64(n) + 1
		mark := strconv.FormatInt(next, 10)
		var commas strings.Builder
		rows := [][]string{{"biz_tag", "description", "max_id"}, {"a", description, mark}, {"b", description, mark}}
		must.Succeed(t, csv.NewWriter(&commas).WriteAll(rows))
		escaped := strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`).Replace(description)
		tabs := "\t" + escaped + "\t" + mark + "\n"
		values := "'" + strings.ReplaceAll(escaped, "'", `\'`) + "'," + mark + ")"
		for _, text := range []string{
			commas.String(),
			"biz_tag\tdescription\tmax_id\na" + tabs + "b" + tabs,
			"INSERT INTO t (biz_tag,description,max_id) VALUES ('a'," + values + ",('b'," + values + ";",
		} {
			dump, err := Read(strings.NewReader(text), Options{From: Leaf})
			if err != nil || len(dump.Counters) != 2 || dump.Counters[0].Next != next || dump.Counters[1].Next != next {
				t.Fatalf("reading %q gave %v\n%s", text, err, summary(dump))
			}
		}
	})
}
