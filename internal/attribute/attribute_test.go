package attribute

import (
	"reflect"
	"slices"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

// create returns the definition with the given names and values.
func create(t *testing.T, pairs ...string) ids.Definition {
	t.Helper()
	var draft Draft
	for pair := range slices.Chunk(pairs, 2) {
		a, _ := Named(pair[0])
		must.Succeed(t, draft.Set(a, pair[1]))
	}
	_, d, err := draft.ForCreate("s")
	must.Succeed(t, err)
	return d
}

// An attribute that is missing from the table would be invisible to `apply --check`.
func TestEveryFieldOfADefinitionShows(t *testing.T) {
	var d ids.Definition
	for _, settings := range []reflect.Value{reflect.ValueOf(&d).Elem(), reflect.ValueOf(&d.Snowflake).Elem()} {
		for field, value := range settings.Fields() {
			d = ids.Definition{}
			switch {
			case field.Name == "Name", field.Name == "Kind", field.Name == "Snowflake":
				continue
			case field.Name == "Layout":
				d.Snowflake.Layout = create(t, "snowflake", "twitter").Snowflake.Layout
			case value.CanInt():
				value.SetInt(1)
			case value.CanUint():
				value.SetUint(1)
			case value.Kind() == reflect.Bool:
				value.SetBool(true)
			default:
				value.SetString("x")
			}
			if !slices.ContainsFunc(All, func(a Attribute) bool { return a.In(d) != a.In(ids.Definition{}) }) {
				t.Errorf("no attribute shows the field %s", field.Name)
			}
		}
	}
}

func TestValuesComeBackAndAreFixedAsTheClusterSays(t *testing.T) {
	// Each sample ends with the attribute that it is for.
	samples := [][]string{
		{"snowflake", "time:41,worker:10,sequence:12"}, {"scramble-bits", "20"}, {"scramble-digits", "6"}, {"uuid", "v7"},
		{"mode", "ordered"}, {"start", "9007199254740993"}, {"increment", "3"}, {"prefix", "x"}, {"width", "7"},
		{"reset", "daily"}, {"reset", "daily", "zone", "Asia/Shanghai"}, {"scoped", "true"}, {"format", "x{n}"},
		{"mode", "gapless", "ledger", "true"}, {"shards", "4"},
		{"snowflake", "twitter", "tick", "10ms"}, {"snowflake", "twitter", "epoch", "2020-01-01T00:00:00.5Z"},
		{"snowflake", "twitter", "clock-policy", "wait"}, {"snowflake", "twitter", "clock-policy", "wait", "max-wait", "1s"},
		{"snowflake", "twitter", "workers", "3-9"}, {"snowflake", "twitter", "horizon", "1h0m0s"},
		{"max", "99"}, {"range-size", "5"}, {"max-range", "5000"}, {"key-retention", "1h0m0s"}, {"description", "x"},
		{"reset", "daily", "keep-periods", "9"}, {"scoped", "true", "max-series", "9"}, {"mode", "gapless", "ledger", "true", "max-ledger-rows", "9000"},
	}
	for _, sample := range samples {
		last := len(sample) - 2
		a, _ := Named(sample[last])
		without, with := create(t, sample[:last]...), create(t, sample...)
		if got := a.In(with); got != sample[last+1] {
			t.Errorf("%v: it reads back as %s", sample, got)
		}
		if refusal := without.CheckFixed(with); a.Is(Changeable) != (refusal == nil) {
			t.Errorf("%v: the table says changeable is %v, and the cluster says: %v", sample, a.Is(Changeable), refusal)
		}
	}
}
