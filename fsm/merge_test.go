package fsm

import (
	"bytes"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
)

// fork returns two machines with the same state. The first has the later clock.
func fork(t *testing.T, shared ...Command) (later, earlier *machine) {
	later, earlier = newMachine(t), newMachine(t)
	for _, m := range []*machine{later, earlier} {
		m.commit(append(shared, &Open{})...)
	}
	later.now, earlier.now = later.now+2000, earlier.now+1000
	return later, earlier
}

// merge returns the state with which a resume with no skip goes on, and the notes.
func merge(later, earlier *machine) (*machine, string) {
	later.t.Helper()
	later.commit()
	earlier.commit()
	merged, resumed := newMachine(later.t), newMachine(later.t)
	result, err := merged.Merge([]Replica{{Member: "n1", State: bytes.NewReader(earlier.save())}, {Member: "n2", State: bytes.NewReader(later.save())}})
	merged.check(err)
	if result.Oldest != earlier.now {
		later.t.Errorf("the oldest state is of %d, want %d", result.Oldest, earlier.now)
	}
	var recovered, state bytes.Buffer
	merged.check(Recover(bytes.NewReader(merged.save()), &recovered, Recovery{Time: later.now.Time(), Skip: func(Sequence) ids.Position { return 0 }}))
	merged.check(Reopen(&recovered, &state, 100))
	resumed.check(resumed.restore(state.Bytes()))
	if meta := resumed.Meta(); meta.Index != 100 || !meta.Open || !meta.Guarded {
		later.t.Errorf("the resumed state begins with %+v", meta)
	}
	return resumed, strings.Join(result.Notes, "\n")
}

func createWith(name string, adjust func(*ids.Definition)) *Create {
	cmd := create(name, ids.Unique)
	adjust(&cmd.Definition)
	return cmd
}

func TestMergeTakesTheHighestMarkOfEachSequence(t *testing.T) {
	a, b := fork(t, create("x", ids.Unique), create("y", ids.Unique), create("gone", ids.Unique), createWith("small", func(d *ids.Definition) { d.Max = 10 }))
	a.commit(&Reserve{Name: "x", Count: 7}, &Reserve{Name: "y", Count: 2}, &Delete{Name: "gone"})
	b.commit(&Reserve{Name: "x", Count: 3}, &Reserve{Name: "y", Count: 9}, &Reserve{Name: "gone", Count: 4},
		create("new", ids.Gapless), grant("new", "key"),
		&Update{Definition: createWith("small", func(d *ids.Definition) { d.Max = 100 }).Definition}, &Reserve{Name: "small", Count: 50})
	m, notes := merge(a, b)
	m.wantRefused(&Reserve{Name: "gone", Count: 1}, ids.ErrNotFound, "was deleted")
	m.commit(create("gone", ids.Unique))
	for name, mark := range map[string]ids.Position{"x": 7, "y": 9, "gone": 4, "small": 50} {
		m.wantSpan(&Reserve{Name: name, Count: 1}, mark, mark+1)
	}
	m.wantSpan(grant("new", "another key"), 1, 2)
	if count := m.Meta().Sequences; count != 5 || notes != `Sequence "small" has issued IDs above its max on n2, so its max is now 100.` {
		t.Errorf("%d sequences, and the notes %q", count, notes)
	}
}

func TestMergeKeepsTheRequestKeysOfTheLatestHistory(t *testing.T) {
	a, b := fork(t, create("g", ids.Gapless))
	a.commit(grant("g", "a"))
	b.commit(grant("g", "b"), grant("g", "c"))
	m, _ := merge(a, b)
	m.wantSpan(grant("g", "a"), 0, 1)
	m.wantSpan(grant("g", "b"), 2, 3)
}

func TestMergeOfANameThatWasCreatedTwice(t *testing.T) {
	scrambled := func(key byte) *Create {
		return &Create{Definition: ids.DefineScrambledBits("s", 32), ScrambleKey: string(bytes.Repeat([]byte{key}, ids.ScrambleKeyBytes))}
	}
	a, b := fork(t)
	a.commit(createWith("c", func(d *ids.Definition) { d.Increment = 10 }), createWith("top", func(d *ids.Definition) { d.Max = 5 }), scrambled(1))
	b.commit(createWith("c", func(d *ids.Definition) { d.Start = 1000 }), &Reserve{Name: "c", Count: 2},
		createWith("top", func(d *ids.Definition) { d.Start = math.MaxInt64 }), &Reserve{Name: "top", Count: 1},
		scrambled(2), &Reserve{Name: "s", Count: 1})
	m, notes := merge(a, b)
	if r := m.commit(&Reserve{Name: "c", Count: 1}); r.Sequence.Value(r.From) != 1011 {
		t.Errorf("the counter goes on with %d, after the other had issued 1001", r.Sequence.Value(r.From))
	}
	m.wantSpan(&Reserve{Name: "s", Count: 1}, math.MaxUint32, math.MaxUint32)
	m.commit(&Update{Definition: createWith("top", func(d *ids.Definition) { d.Max = math.MaxInt64 }).Definition})
	m.wantSpan(&Reserve{Name: "top", Count: 1}, math.MaxInt64, math.MaxInt64)
	if strings.Count(notes, "created twice") != 3 || !strings.Contains(notes, "exhausted") {
		t.Errorf("the notes are %q", notes)
	}
}

func TestMergeLeasesNoTickThatEitherHistoryHasLeased(t *testing.T) {
	layout, err := ids.NewLayout("twitter", 0, time.Time{})
	a, b := fork(t, &Create{Definition: ids.DefineSnowflake("f", layout)})
	a.check(err)
	const year = Millis(365 * 24 * time.Hour / time.Millisecond)
	ahead := b.commit(&Acquire{Name: "f", ID: "lease", Now: b.now + year}).Lease
	m, _ := merge(a, b)
	if lease := m.commit(&Acquire{Name: "f", ID: "next", Now: b.now + year}).Lease; lease.Worker == ahead.Worker {
		t.Errorf("%+v overlaps %+v", lease, ahead)
	}
}

func TestMergeBringsBackNoRevokedToken(t *testing.T) {
	put := func(name string) *PutToken { return &PutToken{Token{Name: name, Hash: name}} }
	a, b := fork(t, put("kept"), put("revoked on a"), put("revoked on b"))
	a.commit(&RevokeToken{Name: "revoked on a"}, put("newer than b"))
	b.commit(&RevokeToken{Name: "revoked on b"})
	m, notes := merge(a, b)
	tokens, err := m.Tokens("", 10)
	if m.check(err); len(tokens) != 2 || tokens[0].Name != "kept" || tokens[1].Name != "newer than b" {
		t.Errorf("the tokens are %+v", tokens)
	}
	if !strings.Contains(notes, "revoked on a") || !strings.Contains(notes, "revoked on b") {
		t.Errorf("the notes are %q", notes)
	}
}

func TestMergeRefusesAStateThatIsCutShort(t *testing.T) {
	a, b := fork(t)
	state := b.save()
	_, err := newMachine(t).Merge([]Replica{{Member: "n1", State: bytes.NewReader(a.save())}, {Member: "n2", State: bytes.NewReader(state[:len(state)-1])}})
	if err == nil || !strings.Contains(err.Error(), "the state of n2") {
		t.Errorf("got %v", err)
	}
}
