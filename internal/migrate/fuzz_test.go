package migrate

import (
	"encoding/csv"
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
)

// FuzzRead wants a refusal, or counters that a cluster can take.
func FuzzRead(f *testing.F) {
	for _, text := range samples(f, "*.*") {
		f.Add(text, uint8(0))
	}
	f.Add("a,1,10\n", uint8(1))
	f.Add("+-+-+-+\n|a|1|2|\n+-+-+-+\n", uint8(1))
	f.Fuzz(func(t *testing.T, text string, source uint8) {
		dump, err := Read(strings.NewReader(text), []Source{"", Leaf, Tinyid, CosID, Segment}[source%5])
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

// FuzzDescription wants no description to hide a row or change a mark.
func FuzzDescription(f *testing.F) {
	f.Add("a \"b\",\n'c'\t\\", uint32(7))
	f.Fuzz(func(t *testing.T, description string, n uint32) {
		description = strings.ToValidUTF8(description, "")
		next := int64(n) + 1
		mark := strconv.FormatInt(next, 10)
		var commas strings.Builder
		rows := [][]string{{"biz_tag", "description", "max_id"}, {"a", description, mark}, {"b", description, mark}}
		if err := csv.NewWriter(&commas).WriteAll(rows); err != nil {
			t.Fatal(err)
		}
		escaped := strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`).Replace(description)
		tabs := "\t" + escaped + "\t" + mark + "\n"
		values := "'" + strings.ReplaceAll(escaped, "'", `\'`) + "'," + mark + ")"
		for _, text := range []string{
			commas.String(),
			"biz_tag\tdescription\tmax_id\na" + tabs + "b" + tabs,
			"INSERT INTO t (biz_tag,description,max_id) VALUES ('a'," + values + ",('b'," + values + ";",
		} {
			dump, err := Read(strings.NewReader(text), "")
			if err != nil || len(dump.Counters) != 2 || dump.Counters[0].Next != next || dump.Counters[1].Next != next {
				t.Fatalf("reading %q gave %v\n%s", text, err, summary(dump))
			}
		}
	})
}
