package datedkey

import (
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]struct {
		stem  string
		reset ids.Reset
		// period is 0 if there is no such day.
		period ids.Date
	}{
		"order:20270301":        {"order", ids.Daily, 2027_03_01},
		"order:2027-03-01":      {"order", ids.Daily, 2027_03_01},
		"icr:order:2027:03:01":  {"icr:order", ids.Daily, 2027_03_01},
		"order:1234:2027:03:01": {"order:1234", ids.Daily, 2027_03_01},
		"order:20280229":        {"order", ids.Daily, 2028_02_29},
		"order:202712":          {"order", ids.Monthly, 2027_12_01},
		"order:2027-12":         {"order", ids.Monthly, 2027_12_01},
		"order:2027:12":         {"order", ids.Monthly, 2027_12_01},
		"order:1234:2027":       {"order:1234", ids.Yearly, 2027_01_01},
		"order:20270229":        {"order", ids.Daily, 0},
		"order:20270300":        {"order", ids.Daily, 0},
		"order:00000000":        {"order", ids.Daily, 0},
		"order:202713":          {"order", ids.Monthly, 0},
		"order:0000":            {"order", ids.Yearly, 0},
	} {
		key, ok := Parse(text)
		period, exists := key.Period()
		if !ok || key.Stem != want.stem || key.Reset != want.reset || exists != (want.period != 0) || exists && period != want.period {
			t.Errorf("%s gave %+v, %v, with the period %v, %v", text, key, ok, period, exists)
		}
	}
}

func TestAKeyOfAnotherFormIsOnlyAName(t *testing.T) {
	for _, text := range []string{
		"", "order", "20270301", ":20270301", "order20270301", "order-20270301", "order:2027031", "order:2027030112",
		"order:2027-03:01", "order:2027/03/01", "order:2027-3-1", "order:20270301:eu", "order:+027", "order:２０２７",
		strings.Repeat("x", maxBytes) + ":2027",
	} {
		if key, ok := Parse(text); ok {
			t.Errorf("%.40q gave %+v", text, key)
		}
	}
}

func TestTheLongestNameAndScopeFit(t *testing.T) {
	name, scope := strings.Repeat("n", ids.MaxNameBytes), strings.Repeat("s", ids.MaxScopeBytes)
	key, _ := Parse(name + ":" + scope + ":2027-03-01")
	if gotName, gotScope, _ := key.Scoped(); gotName != name || gotScope != scope {
		t.Errorf("got %q and %q", gotName, gotScope)
	}
}

func TestScoped(t *testing.T) {
	for stem, want := range map[string][2]string{
		"order:eu": {"order", "eu"}, "icr:order:eu": {"icr:order", "eu"}, "order": {}, "order:": {}, ":eu": {},
	} {
		if name, scope, ok := (Key{Stem: stem}).Scoped(); [2]string{name, scope} != want || ok != (name != "") {
			t.Errorf("%s gave %q, %q, %v", stem, name, scope, ok)
		}
	}
}
