package history

import (
	"slices"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
)

func TestDefinitionsSurviveSaving(t *testing.T) {
	layout, err := ids.NewLayout("time:40,rollback:2,worker:16,sequence:3", 10*time.Millisecond, time.Unix(0, 0))
	if err != nil {
		t.Fatal(err)
	}
	want := Definitions{ids.DefineCounter("a"), ids.DefineScrambledBits("b", 31), ids.DefineSnowflake("c", layout)}
	want[2].Snowflake.ClockPolicy = ids.ClockBits
	dir := t.TempDir()
	recorder, err := NewRecorder(dir)
	if err != nil {
		t.Fatal(err)
	}
	if err := recorder.Close(Run{Sequences: want}); err != nil {
		t.Fatal(err)
	}
	if h, err := Load(dir); err != nil || !slices.Equal(h.Sequences, want) {
		t.Fatalf("loaded %+v, %v; want %+v", h, err, want)
	}
}
