package fsm

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

const archiveURL = "file:///archive"

func enableArchive() *EnableArchive {
	return &EnableArchive{Settings: ArchiveSettings{URL: archiveURL}, ID: "id"}
}

// archived is a machine with a stand-in for its archive.
type archived struct {
	*machine
	// records is the state that the records give together, and created the nonce of the newest.
	records map[string]string
	created string
	// wasFull is whether the newest is full.
	wasFull bool
	nonces  int
}

// newArchived commits the commands, enables the archive and stores its first record.
func newArchived(t *testing.T, before ...Command) *archived {
	return withArchive(newMachine(t), before...)
}

func withArchive(m *machine, before ...Command) *archived {
	a := &archived{machine: m}
	a.commit(append(before, &Open{}, enableArchive())...)
	a.store()
	return a
}

func (a *archived) nextPlan() *PlanRecord {
	a.nonces++
	return &PlanRecord{Number: a.Archive().Stored.Number + 1, Nonce: fmt.Sprint("nonce", a.nonces)}
}

func (a *archived) plan() { a.commit(a.nextPlan()) }

// create exports the planned record, unless it exists. It returns the record's entries.
func (a *archived) create() map[string]string {
	a.t.Helper()
	nonce := a.Archive().Pending.Nonce
	if a.created == nonce {
		return nil
	}
	entries, full := a.export(false)
	if a.created, a.wasFull = nonce, full; full {
		a.records = make(map[string]string)
	}
	maps.Copy(a.records, entries)
	maps.DeleteFunc(a.records, func(_, value string) bool { return value == "" })
	if state, _ := a.export(true); !maps.Equal(a.records, state) {
		a.t.Fatalf("the records give %q, and the state is %q", a.records, state)
	}
	return entries
}

func (a *archived) confirm() {
	a.t.Helper()
	a.create()
	a.commit(&ConfirmRecord{Nonce: a.created, Full: a.wasFull, Bytes: 100})
}

// store takes all three steps, and returns the record's entries.
func (a *archived) store() map[string]string {
	a.t.Helper()
	a.plan()
	defer a.confirm()
	return a.create()
}

func (m *machine) export(wantFull bool) (entries map[string]string, full bool) {
	m.t.Helper()
	entries = make(map[string]string)
	var last string
	m.check(m.Export(wantFull, func(_ Archive, isFull bool) error { full = isFull; return nil }, func(key, value []byte) error {
		if string(key) <= last {
			return fmt.Errorf("%q follows %q", key, last)
		}
		last, entries[string(key)] = string(key), string(value)
		return nil
	}))
	return entries, full
}

func noSkip(Sequence) ids.Position { return 0 }

// recovered returns the first state of a cluster that is restored from the records.
func (a *archived) recovered(stated func(Sequence) bool) []byte {
	a.t.Helper()
	var backup, state bytes.Buffer
	takeover := Takeover{URL: archiveURL, Record: Record{Number: a.Archive().Latest() + 1, Nonce: "takeover"}}
	w, err := NewAtCeilings(&backup, &Backup{Cluster: "c"}, takeover)
	a.check(err)
	for _, key := range slices.Sorted(maps.Keys(a.records)) {
		a.check(w.Write([]byte(key), []byte(a.records[key])))
	}
	a.check(w.Close())
	a.check(Recover(&backup, &state, Recovery{Skip: noSkip, KeepArchive: true, Complete: true, Stated: stated}))
	a.check(CheckRecovered(bytes.NewReader(state.Bytes())))
	return state.Bytes()
}

// restoreFromRecords replaces the state with that of a cluster restored from the records.
func (a *archived) restoreFromRecords() {
	a.t.Helper()
	a.check(a.restore(a.recovered(nil)))
	a.commit(&Open{})
}

// resume replaces the state with that which a resume makes of it and of other members' states.
func (a *archived) resume(others ...*machine) {
	a.t.Helper()
	var replicas []Replica
	for i, m := range append([]*machine{a.machine}, others...) {
		var state bytes.Buffer
		a.check(m.WriteState(&state))
		replicas = append(replicas, Replica{Member: fmt.Sprint("n", i), State: bytes.NewReader(state.Bytes())})
	}
	index := a.Meta().Index + 1
	known, err := ArchiveOf(replicas)
	a.check(err)
	if _, err = a.Merge(replicas); err != nil || a.Archive() != known {
		a.t.Fatalf("the merge has the archive %+v, %v, and the replicas know %+v", a.Archive(), err, known)
	}
	var recovered, state bytes.Buffer
	a.check(Recover(bytes.NewReader(a.save()), &recovered, Recovery{Time: a.now.Time(), Skip: noSkip, KeepArchive: true}))
	a.check(Reopen(&recovered, &state, index))
	a.check(a.restore(state.Bytes()))
}

// clone returns another machine with the same state.
func (m *machine) clone() *machine {
	other := newMachine(m.t)
	m.check(other.restore(m.save()))
	return other
}

func TestRecordsArePlannedAndConfirmedInTurn(t *testing.T) {
	a := newArchived(t)
	a.wantRefused(&ConfirmRecord{}, ids.ErrConflict, "no record with that nonce")
	a.wantRefused(&PlanRecord{Number: 1, Nonce: "n"}, ids.ErrConflict, "cannot be planned after record 1")
	a.wantRefused(&PlanRecord{Number: 3, Nonce: "n"}, ids.ErrConflict, "cannot be planned after record 1")
	a.commit(&PlanRecord{Number: 2, Nonce: "n"})
	a.wantRefused(&PlanRecord{Number: 2, Nonce: "other"}, ids.ErrConflict, "cannot be planned after record 2")
	a.wantRefused(&ConfirmRecord{Nonce: "other"}, ids.ErrConflict, "no record with that nonce")
	a.commit(&ConfirmRecord{Nonce: "n", Bytes: 7}, &PlanRecord{Number: 3, Nonce: "o"}, &ConfirmRecord{Nonce: "o", Bytes: 5})
	if got := a.Archive(); got.Stored.Number != 3 || got.Stored.Time != a.now || got.Pending != (Record{}) || got.Base != 1 || got.ChangeBytes != 12 {
		t.Errorf("after two records of changes: %+v", got)
	}
	a.commit(&PlanRecord{Number: 4, Nonce: "p"}, &ConfirmRecord{Nonce: "p", Full: true, Bytes: 9})
	if got := a.Archive(); got.Base != 4 || got.ChangeBytes != 0 {
		t.Errorf("after a full record: %+v", got)
	}
}

func TestSettingsChangeButTheURLStays(t *testing.T) {
	a := newArchived(t)
	settings := ArchiveSettings{URL: archiveURL, Headroom: 1, Interval: 2, Keep: 3}
	a.commit(&ChangeArchive{Settings: settings}, &NoteAddresses{Addresses: "n1"}, &DetachArchive{ID: "another"})
	a.wantRefused(&ChangeArchive{Settings: ArchiveSettings{URL: "file:///other"}}, ids.ErrConflict, "already has the archive")
	a.wantRefused(enableArchive(), ids.ErrConflict, "already has the archive")
	if got := a.Archive(); got.ArchiveSettings != settings || got.Addresses != "n1" || got.Stored.Number != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestCeilingsEndWithTheClosingRecordAndReturnWithTheArchive(t *testing.T) {
	a := newArchived(t, limited("used"), limited("idle"))
	a.commit(&LiftCeiling{Name: "used", To: 20}, &LiftCeiling{Name: "idle", To: 20})
	closing := a.nextPlan()
	closing.Closing = true
	a.commit(closing)
	a.wantSpan(reserveAll("used"), 0, 10)
	a.confirm()
	a.wantRefused(a.nextPlan(), ids.ErrConflict, "has no archive")
	a.wantSpan(&Reserve{Name: "used", Count: 90}, 10, 100)

	again := enableArchive()
	again.After = a.Archive().Stored
	a.commit(again, limited("new"))
	a.wantSpan(reserveAll("used"), 100, 110)
	a.wantSpan(reserveAll("idle"), 0, 20)
	a.wantSpan(reserveAll("new"), 0, 10)
	a.plan()
	a.commit(&LiftCeiling{Name: "used", To: 200})
	a.confirm()
	a.wantSpan(reserveAll("used"), 110, 110)
	if got := a.Archive(); got.Stored.Number != 3 || !a.wasFull {
		t.Errorf("the first record after the closing one is %+v, and full is %v", got.Stored, a.wasFull)
	}
}

// An archive that is detached before its first plan has had ceilings in force under that plan's serial.
func TestArchiveDetachedBeforeItsFirstPlanLeavesNoLiftInForce(t *testing.T) {
	a := &archived{machine: newMachine(t)}
	a.commit(limited("a"), enableArchive(), &LiftCeiling{Name: "a", To: 20}, &DetachArchive{ID: "id"}, enableArchive())
	a.plan()
	a.commit(&LiftCeiling{Name: "a", To: 30})
	a.wantSpan(reserveAll("a"), 0, 20)
}

func TestRestoredClusterIssuesNothingUntilItHasStoredARecord(t *testing.T) {
	a := newArchived(t, limited("a"))
	a.commit(&NoteAddresses{Addresses: "old"})
	a.plan()
	a.create()
	a.restoreFromRecords()
	if meta := a.Meta(); meta.Guarded || meta.Archive.Stored.Nonce != "takeover" || meta.Archive.Pending.Number != 0 || meta.Archive.Addresses != "" {
		t.Errorf("the restored cluster begins with %+v", meta)
	}
	a.wantSpan(reserveAll("a"), 10, 10)
	a.plan()
	a.wantSpan(reserveAll("a"), 10, 10)
	a.confirm()
	a.wantSpan(reserveAll("a"), 10, 20)
}

func TestPlanFromBeforeAResumePutsNoCeilingInForce(t *testing.T) {
	for _, createdBefore := range []bool{false, true} {
		a := newArchived(t, limited("a"))
		a.commit(&LiftCeiling{Name: "a", To: 30})
		if a.plan(); createdBefore {
			a.create()
		}
		a.resume()
		a.confirm()
		a.wantSpan(reserveAll("a"), 30, 30)
		if base := a.Archive().Base; base != 0 {
			t.Errorf("the next record would build on record %d, which may be from before the resume", base)
		}
		a.store()
		a.wantSpan(reserveAll("a"), 30, 40)
		a.restoreFromRecords()
		a.wantSpan(reserveAll("a"), 40, 40)
	}
}

func TestResumeGoesByTheMemberThatKnowsMostOfTheArchive(t *testing.T) {
	ahead := newArchived(t, limited("a"))
	a := &archived{machine: ahead.clone()}
	ahead.commit(&LiftCeiling{Name: "a", To: 30})
	ahead.store()
	ahead.commit(&LiftCeiling{Name: "a", To: 50})
	ahead.plan()
	a.now += 1000
	a.commit() // it has the latest entry, and so is the base of the merge
	a.resume(ahead.machine)
	if got, want := a.Archive(), ahead.Archive(); got.Stored != want.Stored || got.Pending != want.Pending {
		t.Errorf("got %+v, want the records of %+v", got, want)
	}
	a.wantSpan(reserveAll("a"), 50, 50)
}

func TestBackupOfARunningClusterCannotKeepItsArchive(t *testing.T) {
	a := newArchived(t, limited("a"), create("books", ids.Gapless))
	a.wantSpan(&Reserve{Name: "a", Count: 4}, 0, 4)
	backup := a.backUp()
	if label, err := ReadBackup(bytes.NewReader(backup), func(Sequence) {}); err != nil || label.Archive != archiveURL || label.Version != 2 {
		t.Errorf("got %+v, %v", label, err)
	}
	if err := Recover(bytes.NewReader(backup), new(bytes.Buffer), Recovery{Skip: noSkip, KeepArchive: true}); !errors.Is(err, ids.ErrInvalid) {
		t.Errorf("got %v", err)
	}
	a.recoverFrom(backup, 1)
	if got := a.Archive(); got != (Archive{}) {
		t.Errorf("the archive is not detached: %+v", got)
	}
	a.wantSpan(&Reserve{Name: "a", Count: 100}, 5, 105)
	a.wantSpan(grant("books", "k"), 1, 2)
}

func TestRecoveryHoldsGaplessSequences(t *testing.T) {
	for name, recoverState := range map[string]func(*archived){"restore": (*archived).restoreFromRecords, "resume": func(a *archived) { a.resume() }} {
		t.Run(name, func(t *testing.T) {
			a := newArchived(t, create("a", ids.Gapless), grant("a", "k1"), grant("a", "k2"), create("gone", ids.Gapless), &Delete{Name: "gone"})
			recoverState(a)
			a.store()
			a.wantRefused(grant("a", "new"), ids.ErrConflict, "is held")
			a.wantSpan(grant("a", "k2"), 1, 2)
			a.commit(create("gone", ids.Gapless))
			a.wantRefused(grant("gone", "new"), ids.ErrConflict, "is held")

			def := create("a", ids.Gapless).Definition
			a.wantRefused(&Raise{Name: "a", To: def.Value(1)}, ids.ErrConflict, "check the books again")
			a.commit(&Import{Definition: def, Next: def.Value(5)}, &Update{Definition: def}, &DetachArchive{ID: "id"})
			a.recoverFrom(a.backUp(), 0)
			a.wantRefused(grant("a", "new"), ids.ErrConflict, "is held")
			a.commit(&Raise{Name: "a", To: def.Value(5)})
			a.wantSpan(grant("a", "new"), 5, 6)
		})
	}
}

func TestGaplessSequenceWithAStatedNextIDIsNotHeld(t *testing.T) {
	a := newArchived(t, create("stated", ids.Gapless), create("other", ids.Gapless))
	a.restoreFromRecords() // holds both
	a.store()
	a.check(a.restore(a.recovered(func(s Sequence) bool { return s.Name == "stated" })))
	a.wantRefused(grant("stated", "k"), ids.ErrUnavailable, "until the archive has stored a record")
	a.store()
	a.wantSpan(grant("stated", "k"), 0, 1)
	a.wantRefused(grant("other", "k"), ids.ErrConflict, "is held")
}

func TestMergeKeepsAHoldThatOneMemberKnows(t *testing.T) {
	held := newArchived(t, create("a", ids.Gapless))
	held.restoreFromRecords()
	held.commit(&DetachArchive{ID: "id"})
	a := &archived{machine: held.clone()}
	a.now += 1000
	a.commit(&Raise{Name: "a"})
	a.resume(held.machine)
	a.wantRefused(grant("a", "k"), ids.ErrConflict, "is held")
}

func TestStateWithoutAnArchiveKeepsTheBytesOfTheFirstVersion(t *testing.T) {
	forEachSeed(t, func(t *testing.T, g generator) {
		g.newest = FirstVersion
		a := &archived{machine: newSmallMachine(t)}
		for range 30 {
			a.applyLog(g.log(a.machine))
		}
		var state bytes.Buffer
		if a.check(a.WriteState(&state)); !bytes.Equal(state.Bytes(), a.save()) {
			t.Error("WriteState has changed the state")
		}
		for _, next := range []func(){func() {}, func() { a.resume() }, func() { a.recoverFrom(a.backUp(), 5) }} {
			next()
			a.eachValue(a.save(), func(key string, value coded) {
				if field := newestField(value); field != (Feature{}) || a.Meta().Version != FirstVersion {
					t.Fatalf("%q uses %+v at version %d", key, field, a.Meta().Version)
				}
			})
		}
	})
}

// eachValue decodes the records of a state that can have optional fields.
func (m *machine) eachValue(state []byte, visit func(key string, value coded)) {
	m.t.Helper()
	m.check(eachRecord(bytes.NewReader(state), func(key, data []byte) error {
		value := map[byte]coded{tableMeta: new(Meta), tableSequence: new(Sequence), tableWorker: new(worker)}[key[0]]
		if value != nil {
			m.check(decode(data, value))
			visit(string(key), value)
		}
		return nil
	}))
}

// Whatever the commands, the restores and the resumes, the records add up to the state, and a
// restore from them lies past all that has been issued.
func TestRecordsCoverAllThatIsIssued(t *testing.T) {
	forEachSeed(t, func(t *testing.T, g generator) {
		g.newest = NewestVersion
		a := withArchive(newSmallMachine(t))
		// issued holds, by the key of a sequence or a worker, the position or the tick past all that is used.
		issued := make(map[string]uint64)
		wantPastIssued := func(step int, state []byte) {
			t.Helper()
			starts := make(map[string]uint64)
			a.eachValue(state, func(key string, value coded) {
				switch v := value.(type) {
				case *Sequence:
					starts[key] = uint64(v.reach())
				case *worker:
					starts[key] = uint64(v.mark)
				}
			})
			for key, used := range issued {
				if starts[key] < used {
					t.Fatalf("step %d: %q would go on from %d, and has issued up to %d", step, key, starts[key], used)
				}
			}
		}
		for step := range 250 {
			g.tick(a.machine)
			if !a.takeRandomStep(g) {
				a.tryAndNote(g, issued)
			}
			if a.Archive().On() && g.IntN(40) == 0 {
				a.resume()
				wantPastIssued(step, a.save())
			}
			if a.Archive().On() && a.records != nil {
				if wantPastIssued(step, a.recovered(nil)); g.IntN(40) == 0 {
					a.restoreFromRecords()
				}
			}
		}
	})
}

// takeRandomStep may take the next step of a record, or load a snapshot. It reports whether it has.
func (a *archived) takeRandomStep(g generator) bool {
	switch archive := a.Archive(); {
	case !archive.On() || g.IntN(4) > 0:
		return false
	case g.IntN(20) == 0:
		a.check(a.restore(a.save()))
	case archive.Pending.Number == 0:
		a.plan()
	case archive.Pending.Nonce != a.created:
		a.create()
	default:
		a.confirm()
	}
	return true
}

// tryAndNote applies a random command other than a step of a record, and notes what it issues.
func (a *archived) tryAndNote(g generator, issued map[string]uint64) {
	a.t.Helper()
	cmd := g.command()
	for cmd.opcode() == opPlanRecord || cmd.opcode() == opConfirmRecord {
		cmd = g.command()
	}
	g.model.apply(cmd) // steers the generator
	r := a.try(cmd)
	if !a.Archive().On() {
		a.records = nil // they promise nothing any more
	}
	switch cmd := cmd.(type) {
	case *Reserve:
		if key := string(sequenceKey(cmd.Name)); r.From < r.To {
			if uint64(r.From) < issued[key] {
				a.t.Fatalf("%+v gets [%d, %d), and up to %d was issued", cmd, r.From, r.To, issued[key])
			}
			issued[key] = uint64(r.To)
		}
	case *Acquire, *Renew:
		if key := string(workerKey(r.Sequence.Name, r.Lease.Worker)); r.Err == nil {
			issued[key] = max(issued[key], uint64(r.Lease.Until))
		}
	case *Release:
		var w worker
		key := workerKey(cmd.Name, cmd.Worker)
		a.check(a.view(func(t *txn) { t.get(key, &w) }))
		issued[string(key)] = min(issued[string(key)], uint64(w.firstUnused()))
	}
}

func TestEveryKindOfCreationWaitsForARecord(t *testing.T) {
	a := newArchived(t, create("revived", ids.Unique), &Delete{Name: "revived"})
	for _, cmd := range []Command{
		create("revived", ids.Unique), &Create{Definition: ids.DefineUUID("uuid", 7)},
		&Import{Definition: ids.DefineCounter("imported"), Next: 5},
	} {
		a.plan()
		s := a.commit(cmd).Sequence
		if a.confirm(); a.Archive().Holds(&s) {
			t.Errorf("%q counts as held by a record that was planned before it", s.Name)
		}
		if a.store(); !a.Archive().Holds(&s) {
			t.Errorf("%q does not count as held by the next record", s.Name)
		}
	}
	a.restoreFromRecords()
	if s, err := a.Sequence("uuid"); err != nil || !a.Archive().Holds(&s) {
		t.Errorf("after a restore: %+v, %v", s, err)
	}
}

// adopt returns the merge of a member's state with the state in the records.
func (a *archived) adopt(member *machine) *machine {
	a.t.Helper()
	var recorded, own bytes.Buffer
	w, err := NewAtCeilings(&recorded, nil, Takeover{URL: archiveURL, Record: Record{Number: 99, Nonce: "takeover"}})
	a.check(err)
	for _, key := range slices.Sorted(maps.Keys(a.records)) {
		a.check(w.Write([]byte(key), []byte(a.records[key])))
	}
	a.check(w.Close())
	a.check(member.WriteState(&own))
	merged := newMachine(a.t)
	_, err = merged.Merge([]Replica{
		{Member: "n1", State: bytes.NewReader(own.Bytes())},
		{Member: "the archive", State: bytes.NewReader(recorded.Bytes()), Record: a.created},
	})
	a.check(err)
	return merged
}

func TestAdoptionKeepsWhatTheArchiveKnowsOfALostHistory(t *testing.T) {
	scrambled := func(key string) *Create {
		return &Create{Definition: ids.DefineScrambledBits("codes", 32), ScrambleKey: key}
	}
	snowflake := func(epoch int64) *Create {
		layout, err := ids.NewLayout("twitter", 0, time.Unix(epoch, 0))
		must.Succeed(t, err)
		return &Create{Definition: ids.DefineSnowflake("events", layout)}
	}
	a := newArchived(t, create("invoices", ids.Gapless), create("revived", ids.Unique), &Delete{Name: "revived"})
	rewound := a.clone()
	a.commit(scrambled("real"), snowflake(1), create("revived", ids.Unique), grant("invoices", "k"))
	a.store()
	rewound.now = a.now + 1000
	rewound.commit(scrambled("unused"), snowflake(2))

	merged := a.adopt(rewound)
	for _, name := range []string{"codes", "events", "revived"} {
		want := a.sequences()[name]
		if got, err := merged.Sequence(name); err != nil || got.Definition != want.Definition || got.ScrambleKey != want.ScrambleKey || got.Mark == got.Capacity() {
			t.Errorf("got %+v, %v, want %+v at its ceiling", got, err, want)
		}
	}
	_, _, err := merged.Lookup("invoices", "", "k")
	a.check(err)
}

func TestAdoptionKeepsWhatMembersHaveDoneSinceTheNewestRecord(t *testing.T) {
	a := newArchived(t, create("invoices", ids.Gapless))
	a.now -= 1000 // the order does not go by clocks
	a.commit(grant("invoices", "k"))
	_, _, err := a.adopt(a.machine).Lookup("invoices", "", "k")
	a.check(err)
}
