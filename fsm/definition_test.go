package fsm

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
)

func TestRefusedDefinitionsNameTheCause(t *testing.T) {
	for text, edit := range map[string]func(*ids.Definition){
		`mode of sequence "a" is unique and can never change to ordered`: func(d *ids.Definition) { d.Mode = ids.Ordered },
		`start of sequence "a" is 1 and can never change to 0`:           func(d *ids.Definition) { d.Start = 0 },
		`increment of sequence "a" is 1 and can never change to 2`:       func(d *ids.Definition) { d.Increment = 2 },
		`max 9 is too low: sequence "a" has reserved IDs up to 10`:       func(d *ids.Definition) { d.Max = 9 },
	} {
		m := newMachine(t)
		m.commit(create("a", ids.Unique), &Reserve{Name: "a", Count: 10})
		def := ids.DefineCounter("a")
		edit(&def)
		m.wantRefused(&Update{Definition: def}, ids.ErrConflict, text)
		m.commit(&Delete{Name: "a"})
		m.wantRefused(&Create{Definition: def}, ids.ErrConflict, text)
		m.wantRefused(&Reserve{Name: "a"}, ids.ErrNotFound, "was deleted")
		m.commit(create("a", ids.Unique))
		m.wantSpan(&Reserve{Name: "a", Count: 1}, 10, 11)
	}
}

func TestRetriesAreKnownByTheirRequest(t *testing.T) {
	m := newMachine(t)
	def := ids.DefineCounter("a")
	first := &Create{Definition: def, Request: "r1"}
	if r := m.commit(first, &Reserve{Name: "a", Count: 5}, first); !r.Created || r.Sequence.Mark != 5 {
		t.Errorf("the retry gives %+v", r)
	}
	m.wantRefused(&Create{Definition: def, Request: "r2"}, ids.ErrExists, `"a" already exists`)
	if m.commit(&Create{Definition: def, IfMissing: true}).Created {
		t.Error("a sequence in place is reported as created")
	}
	m.commit(&Delete{Name: "a", Request: "r3"}, &Delete{Name: "a", Request: "r3"})
	m.wantRefused(&Delete{Name: "a", Request: "r4"}, ids.ErrNotFound, "was deleted")
}

func TestTombstonesCountTowardsTheLimit(t *testing.T) {
	m := newMachine(t)
	m.limits.sequences = 1
	m.commit(create("a", ids.Unique), &Delete{Name: "a"})
	m.wantRefused(create("b", ids.Unique), ids.ErrLimit, "limit of 1 sequences, deleted ones included")
	m.commit(create("a", ids.Unique))
}

func TestSequencesArePagedWithoutTombstones(t *testing.T) {
	m := newMachine(t)
	m.commit(create("c", ids.Unique), create("b", ids.Unique), create("a b", ids.Unique), create("a", ids.Unique), &Delete{Name: "b"})
	for after, want := range map[string][]string{"": {"a", "a b"}, "a": {"a b", "c"}, "b": {"c"}, "c": nil} {
		page, err := m.Sequences(after, 2)
		if err != nil || !slices.EqualFunc(page, want, func(s Sequence, name string) bool { return s.Name == name }) {
			t.Errorf("after %q: got %+v, %v", after, page, err)
		}
	}
}

func TestLongestSequenceEndsWithoutWrapping(t *testing.T) {
	m := newMachine(t)
	windowed, gapless := create("a", ids.Unique), create("g", ids.Gapless)
	windowed.Definition.Start, gapless.Definition.Start = 0, 0
	m.commit(windowed, gapless, &Raise{Name: "g", To: math.MaxInt64})

	m.wantSpan(&Reserve{Name: "a", Count: 1}, 0, 1)
	m.wantSpan(&Reserve{Name: "a", Count: math.MaxUint64}, 1, 1<<63)
	m.wantSpan(&Reserve{Name: "a", Count: 1}, 1<<63, 1<<63)

	m.wantRefused(&Grant{Name: "g", Key: "k", Count: 2}, ids.ErrExhausted, "1 are left")
	m.wantSpan(grant("g", "k"), math.MaxInt64, 1<<63)
	m.wantRefused(grant("g", "next"), ids.ErrExhausted, "is exhausted")
	m.wantSpan(grant("g", "k"), math.MaxInt64, 1<<63)
}

func TestWhatDecidesTheIDsNeverChanges(t *testing.T) {
	flakes := func(fields string, edit func(*ids.SnowflakeSettings)) ids.Definition {
		layout, err := ids.NewLayout(fields, 0, time.Time{})
		if err != nil {
			t.Fatal(err)
		}
		def := ids.DefineSnowflake("a", layout)
		edit(&def.Snowflake)
		return def
	}
	unchanged := func(*ids.SnowflakeSettings) {}
	twitter := flakes("twitter", unchanged)
	counter := ids.DefineCounter("a")
	prefixed, padded := counter, counter
	prefixed.Prefix, padded.Width = "1", 8

	for field, change := range map[string]struct{ from, to ids.Definition }{
		"kind":                       {counter, ids.DefineScrambledBits("a", 31)},
		"prefix":                     {counter, prefixed},
		"width":                      {counter, padded},
		"number of scrambled digits": {ids.DefineScrambledDigits("a", 6), ids.DefineScrambledDigits("a", 7)},
		"UUID version":               {ids.DefineUUID("a", 4), ids.DefineUUID("a", 7)},
		"layout":                     {twitter, flakes("discord", unchanged)},
		"clock policy":               {twitter, flakes("twitter", func(s *ids.SnowflakeSettings) { s.ClockPolicy = ids.ClockWait })},
		"max wait":                   {twitter, flakes("twitter", func(s *ids.SnowflakeSettings) { s.MaxWait++ })},
	} {
		m, text := newMachine(t), "the "+field+" of sequence"
		m.commit(&Create{Definition: change.from})
		m.wantRefused(&Update{Definition: change.to}, ids.ErrConflict, text)
		m.wantRefused(&Create{Definition: change.to, IfMissing: true}, ids.ErrConflict, text)
		m.commit(&Delete{Name: "a"})
		m.wantRefused(&Create{Definition: change.to}, ids.ErrConflict, text)
	}
}
