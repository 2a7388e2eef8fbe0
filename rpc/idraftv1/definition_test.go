package idraftv1

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/idraft/idraft/ids"
)

func overTheWire[M proto.Message](t *testing.T, sent M) M {
	t.Helper()
	data, err := proto.Marshal(sent)
	if err != nil {
		t.Fatal(err)
	}
	received := sent.ProtoReflect().New().Interface().(M)
	if err := proto.Unmarshal(data, received); err != nil {
		t.Fatal(err)
	}
	return received
}

func TestRangeRoundTrip(t *testing.T) {
	want := ids.Range{First: math.MaxInt64 - 3, Count: 2, Increment: 3}
	if got := overTheWire(t, NewRange(want)).AsRange(); got != want {
		t.Errorf("got %+v", got)
	}
}

func TestDefinitionRoundTrip(t *testing.T) {
	for mode, enum := range map[ids.Mode]Mode{ids.Unique: Mode_MODE_UNIQUE, ids.Ordered: Mode_MODE_ORDERED, ids.Gapless: Mode_MODE_GAPLESS} {
		// A start of 0 must not be taken for an unset one.
		want := ids.Definition{Name: "s", Mode: mode, Increment: 2, Max: 3, RangeSize: 4, MaxRange: 5, KeyRetention: time.Hour, Description: "d"}
		message := overTheWire(t, NewDefinition(want))
		if got, err := message.AsDefinition(); err != nil || got != want || message.GetMode() != enum {
			t.Errorf("%v came back as %+v, %v", message, got, err)
		}
	}
}

func TestUnsetFieldsTakeDefaults(t *testing.T) {
	for _, test := range []struct {
		message             *Definition
		rangeSize, maxRange int64
	}{
		{&Definition{Name: "s"}, 1000, 10_000_000},
		{&Definition{Name: "s", MaxRange: proto.Int64(10)}, 10, 10},
		{&Definition{Name: "s", RangeSize: proto.Int64(1 << 40)}, 1 << 40, 1 << 40},
	} {
		want := ids.DefineCounter("s")
		want.RangeSize, want.MaxRange = test.rangeSize, test.maxRange
		if got, err := test.message.AsDefinition(); err != nil || got != want {
			t.Errorf("%v gives %+v, %v", test.message, got, err)
		}
	}
}

func TestOverlayChangesOnlyWhatIsSet(t *testing.T) {
	old := ids.DefineCounter("s")
	old.Mode, old.Start, old.Description = ids.Gapless, 7, "old"
	want := old
	want.Max, want.Description = 99, ""
	if got, err := (&Definition{Max: proto.Int64(99), Description: proto.String("")}).Overlay(old); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestBadDefinitionsAreRefused(t *testing.T) {
	for want, message := range map[string]*Definition{
		"name is empty":                      nil,
		"unknown mode -1":                    {Name: "s", Mode: -1},
		"unknown mode 257":                   {Name: "s", Mode: 257}, // would wrap to a valid ids.Mode
		"increment must be":                  {Name: "s", Increment: proto.Int64(0)},
		"range size 20 is above max range 9": {Name: "s", RangeSize: proto.Int64(20), MaxRange: proto.Int64(9)},
		"key retention must be":              {Name: "s", KeyRetention: durationpb.New(0)},
	} {
		if _, err := message.AsDefinition(); !errors.Is(err, ids.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEveryKindRoundTrips(t *testing.T) {
	text := ids.DefineCounter("s")
	text.Prefix, text.Width = "order-", 10
	all := []ids.Definition{text, ids.DefineScrambledBits("s", 63), ids.DefineScrambledDigits("s", 18), ids.DefineUUID("s", 4), ids.DefineUUID("s", 7)}
	for _, name := range []string{"twitter", "discord", "sonyflake", "baidu", "js53"} {
		layout, err := ids.NewLayout(name, 0, time.Time{})
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, ids.DefineSnowflake("s", layout))
	}
	custom, err := ids.NewLayout("time:41,rollback:2,sequence:12,worker:8", 4*time.Millisecond, time.UnixMilli(0))
	if err != nil {
		t.Fatal(err)
	}
	for policy := range ids.ClockBits + 1 {
		// A max wait, worker or epoch of 0 must not be taken for an unset one.
		d := ids.DefineSnowflake("s", custom)
		d.Snowflake = ids.SnowflakeSettings{Layout: custom, ClockPolicy: policy, Horizon: time.Minute}
		all = append(all, d)
	}
	for _, want := range all {
		message := overTheWire(t, NewDefinition(want))
		if got, err := message.AsDefinition(); err != nil || got != want {
			t.Errorf("%v came back as %+v, %v", message, got, err)
		}
		if _, err := message.Overlay(text); want.Kind != ids.Counter && !errors.Is(err, ids.ErrConflict) {
			t.Errorf("%v over a counter gives %v", message, err)
		}
	}
}

// An attribute that a conversion leaves out would be dropped without a word.
func TestEveryAttributeIsConverted(t *testing.T) {
	plain := ids.DefineCounter("s")
	plain.Max = 1000
	ofOtherKinds := []string{"Kind", "ScrambleBits", "ScrambleDigits", "UUIDVersion", "Snowflake"} // see TestEveryKindRoundTrips
	// These are valid only beside others, or only with some values.
	together := map[string]func(*ids.Definition){
		"Reset Zone KeepPeriods": func(d *ids.Definition) { d.Reset, d.Zone, d.KeepPeriods = ids.Monthly, "Asia/Tokyo", 7 },
		"Scoped MaxSeries":       func(d *ids.Definition) { d.Scoped, d.MaxSeries = true, 7 },
		"Ledger MaxLedgerRows":   func(d *ids.Definition) { d.Mode, d.Ledger, d.MaxLedgerRows = ids.Gapless, true, 7 },
		"TextFormat":             func(d *ids.Definition) { d.TextFormat = "A-{n}" },
		"Shards":                 func(d *ids.Definition) { d.Shards = 8 },
	}
	setters := map[string]func(*ids.Definition){}
	for names, set := range together {
		for name := range strings.FieldsSeq(names) {
			setters[name] = set
		}
	}
	for _, attribute := range reflect.VisibleFields(reflect.TypeFor[ids.Definition]()) {
		want := plain
		switch v := reflect.ValueOf(&want).Elem().FieldByIndex(attribute.Index); {
		case slices.Contains(ofOtherKinds, attribute.Name):
			continue
		case setters[attribute.Name] != nil:
			setters[attribute.Name](&want)
		case v.CanInt():
			v.SetInt(v.Int() + 1)
		case v.CanUint():
			v.SetUint(v.Uint() + 1)
		case v.Kind() == reflect.Bool:
			v.SetBool(true)
		default:
			v.SetString("x")
		}
		if got, err := overTheWire(t, NewDefinition(want)).AsDefinition(); err != nil || got != want {
			t.Errorf("%s is lost: %+v, %v", attribute.Name, got, err)
		}
	}
}
