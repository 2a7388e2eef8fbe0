package rpc

import (
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
)

func TestDefinitionWarnings(t *testing.T) {
	for _, c := range []struct {
		def   ids.Definition
		words string // empty for no warning
	}{
		{ids.Definition{Prefix: "INV-{YYYY}-"}, "looks like a format"},
		{ids.Definition{Prefix: "%Y-"}, "looks like a format"},
		{ids.Definition{Prefix: "${year}"}, "looks like a format"},
		{ids.Definition{Prefix: "INV-YYYYMMDD-"}, "looks like a format"},
		{ids.Definition{Prefix: "INV-2027-"}, ""},
		{ids.Definition{Prefix: "US$"}, ""},
		{ids.Definition{Reset: ids.Daily}, "do not show their period"},
		{ids.Definition{Scoped: true, TextFormat: "A{n}"}, "do not show their scope"},
		{ids.Definition{Scoped: true, Reset: ids.Yearly, TextFormat: "{scope}-{yy}-{n}"}, ""},
		{ids.Definition{Reset: ids.Yearly, TextFormat: "{yyyy}{n:16}"}, "text only"},
		{ids.Definition{Reset: ids.Yearly, TextFormat: "{yyyy}{n:6}"}, ""},
	} {
		got := definitionWarnings(c.def)
		if len(got) != min(1, len(c.words)) || !strings.Contains(strings.Join(got, ""), c.words) {
			t.Errorf("%+v gives %q, want %q", c.def, got, c.words)
		}
	}
}
