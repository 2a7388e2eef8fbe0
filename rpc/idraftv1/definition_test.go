package idraftv1

import (
	"errors"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
)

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
