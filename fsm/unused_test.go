package fsm

import (
	"bytes"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
)

func counterFrom(start int64) ids.Definition {
	def := ids.DefineCounter("a")
	def.Start = start
	return def
}

func (m *machine) snowflakeOf(layout string) ids.Definition {
	l, err := ids.NewLayout(layout, 0, time.Time{})
	m.check(err)
	return ids.DefineSnowflake("a", l)
}

func replaceWith(def ids.Definition) *Create { return &Create{Definition: def, Replace: true} }

// wantNameKept deletes "a", and expects that def cannot take its place.
func (m *machine) wantNameKept(def ids.Definition, text string) {
	m.t.Helper()
	m.commit(&Delete{Name: "a"})
	if m.ShouldReplace(replaceWith(def)) {
		m.t.Error("the leader would propose a replacement")
	}
	m.wantRefused(replaceWith(def), ids.ErrConflict, text)
}

// restoredWith returns a machine that was restored from a backup of m.
func (m *machine) restoredWith(skip ids.Position) *machine {
	m.t.Helper()
	var backup, state bytes.Buffer
	m.check(m.WriteBackup(&backup, Backup{Cluster: "c"}))
	m.check(Recover(&backup, &state, Recovery{Time: m.now.Time(), Skip: func(Sequence) ids.Position { return skip }}))
	restored := newMachine(m.t)
	restored.check(restored.restore(state.Bytes()))
	return restored
}

func TestAnUnusedSequenceFreesItsName(t *testing.T) {
	m := newMachine(t)
	m.limits.sequences = 1
	m.commit(create("a", ids.Gapless))
	m.wantRefused(replaceWith(counterFrom(7)), ids.ErrExists, "already exists")

	for _, def := range []ids.Definition{m.snowflakeOf("twitter"), ids.DefineScrambledBits("a", 20), counterFrom(100), counterFrom(7)} {
		m.now++
		m.commit(&Delete{Name: "a"})
		cmd := &Create{Definition: def, Request: "r", Replace: m.ShouldReplace(replaceWith(def))}
		if def.Kind == ids.Scrambled {
			cmd.ScrambleKey = "K"
		}
		for range 2 { // the second is a retry
			r := m.commit(cmd)
			if s := r.Sequence; !r.Created || s.Definition != def || s.Created != m.now || s.ScrambleKey != cmd.ScrambleKey || m.Meta().Sequences != 1 {
				t.Fatalf("got %+v", r)
			}
		}
	}
	m.wantSpan(&Reserve{Name: "a", Count: 1}, 0, 1)
	m.wantNameKept(counterFrom(1), "keeps its name, and creating it again revives it")
}

func TestOnlyAReplacementNeedsVersion2(t *testing.T) {
	m := newMachine(t)
	m.commit(create("a", ids.Unique), &Delete{Name: "a"})
	m.wantRefused(&Create{Definition: counterFrom(7)}, ids.ErrConflict, "can never change") // as in the first release
	if m.ShouldReplace(replaceWith(counterFrom(1))) || m.Meta().Version != FirstVersion {
		t.Errorf("a deletion or a revival needs version %d", m.Meta().Version)
	}
	if m.commit(replaceWith(counterFrom(7))); m.Meta().Version != 2 {
		t.Errorf("a replacement has version %d", m.Meta().Version)
	}
	for want, pair := range map[string][2]coded{
		"\x00\x0freuse of a name\x01": {&Create{}, &Create{Replace: true}},
		"\x00\x0cformer kinds\x01":    {&Sequence{}, &Sequence{formerKinds: kindSet(0).with(ids.Counter)}},
	} {
		if got := string(encode(pair[1])); got != string(encode(pair[0]))+want {
			t.Errorf("%+v is written as %q", pair[1], got)
		}
	}
}

func TestASequenceThatMayHaveIssuedKeepsItsName(t *testing.T) {
	for name, use := range map[string]func(*machine){
		"a window":  func(m *machine) { m.commit(create("a", ids.Unique), &Reserve{Name: "a", Count: 1}) },
		"a grant":   func(m *machine) { m.commit(create("a", ids.Gapless), grant("a", "k")) },
		"a raise":   func(m *machine) { m.commit(create("a", ids.Unique), &Raise{Name: "a", To: 2}) },
		"an import": func(m *machine) { m.commit(&Import{Definition: counterFrom(50), Next: 50}) },
		"UUIDs":     func(m *machine) { m.commit(&Create{Definition: ids.DefineUUID("a", 4)}) },
		"a released lease": func(m *machine) {
			m.commit(&Create{Definition: m.snowflakeOf("twitter")}, &Acquire{Name: "a", ID: "i", Now: m.now}, &Release{Name: "a", ID: "i", Last: -1})
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			use(m)
			m.wantNameKept(counterFrom(7), "keeps its name, and creating it again revives it")
		})
	}
}

func TestANameIsNeverScrambledOrMintedInTwoWays(t *testing.T) {
	m := newMachine(t)
	for _, pair := range [][2]ids.Definition{
		{ids.DefineScrambledBits("a", 20), ids.DefineScrambledBits("a", 21)},
		{m.snowflakeOf("twitter"), m.snowflakeOf("discord")},
	} {
		m := newMachine(t)
		m.commit(&Create{Definition: pair[0]})
		m.wantNameKept(pair[1], "a client may still hold")
		// Nor by way of another kind.
		m.commit(replaceWith(counterFrom(1)))
		m.wantNameKept(pair[1], "a client may still hold")
	}
}

func TestOnlyTheDeletionThatTheLeaderSawIsUndescribed(t *testing.T) {
	m := newMachine(t)
	m.commit(&Create{Definition: m.snowflakeOf("twitter")})
	m.commit(&Delete{Name: "a", Request: "second"})
	corrected := &Create{Definition: m.snowflakeOf("discord"), Replace: true, Undescribed: "first"}
	m.wantRefused(corrected, ids.ErrConflict, "a client may still hold")
	corrected.Undescribed, _ = m.Deletion("a")
	m.commit(corrected)
}

func TestALostHistoryKeepsTheName(t *testing.T) {
	counter, snowflake := newMachine(t), newMachine(t)
	counter.commit(&Open{}, &Create{Definition: counterFrom(100)})
	snowflake.commit(&Open{}, &Create{Definition: snowflake.snowflakeOf("twitter")})

	for _, m := range []*machine{counter.restoredWith(1), snowflake.restoredWith(0)} {
		m.commit(&LiftGuard{})
		m.wantNameKept(counterFrom(200), "keeps its name, and creating it again revives it")
	}

	// With a skip of 0, the admin has said that it issued nothing.
	m := counter.restoredWith(0)
	m.wantNameKept(counterFrom(200), "the restore guard is on")
	m.commit(&LiftGuard{})
	m.wantRefused(replaceWith(counterFrom(99)), ids.ErrConflict, "keeps it above IDs that were forgotten")
	m.wantRefused(replaceWith(ids.DefineScrambledBits("a", 20)), ids.ErrConflict, "keeps it above IDs that were forgotten")
	m.commit(replaceWith(counterFrom(200)))

	counter.commit(&EnableArchive{Settings: ArchiveSettings{URL: "u"}, ID: "i"})
	counter.wantNameKept(counterFrom(200), "the archive holds it")
}
