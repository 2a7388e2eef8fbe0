package fsm

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/snapshot"
)

// maxNotes bounds the notes of a merge.
const maxNotes = 100

// Replica is the state of one member of a halted cluster.
type Replica struct {
	Member string
	// State is as [FSM.WriteState] wrote it.
	State io.ReadSeeker
	// Record is empty for a member. For the state in an archive whose ceilings hold, it is the
	// nonce of the newest record. Only the sequences in that state can have issued IDs.
	Record string

	meta Meta
}

// Merged describes a merge.
type Merged struct {
	// Oldest is the time of the replica that was furthest behind.
	Oldest Millis
	// Notes says what the replicas disagreed on, beyond their marks, and how it was settled.
	Notes []string
}

// WriteState writes the state as a snapshot with no label, and with its marks at their ceilings.
func (f *FSM) WriteState(out io.Writer) error {
	state, err := f.beginSnapshot()
	if err != nil {
		return err
	}
	defer state.Release()
	w, err := NewAtCeilings(out, nil, Takeover{})
	if err == nil {
		err = state.each(w.Write)
	}
	if err != nil {
		return err
	}
	return w.Close()
}

// ArchiveOf returns what the replicas know of their archive, by the one that knows most.
func ArchiveOf(replicas []Replica) (Archive, error) {
	if err := sortReplicas(replicas); err != nil {
		return Archive{}, err
	}
	a := replicas[0].meta.Archive
	for _, r := range replicas[1:] {
		a = a.orLater(r.meta.Archive)
	}
	return a, nil
}

// orLater returns other if that has come further with the same archive, or if a has never had one.
func (a Archive) orLater(other Archive) Archive {
	isLater := cmp.Or(cmp.Compare(other.Stored.Number, a.Stored.Number), cmp.Compare(other.Latest(), a.Latest())) > 0
	if a.ID == "" || a.ID == other.ID && isLater {
		return other
	}
	return a
}

// sortReplicas puts the replica with the latest entry first.
func sortReplicas(replicas []Replica) error {
	for i := range replicas {
		r := &replicas[i]
		if err := r.each(tableMeta, func(_, value []byte) error { return decode(value, &r.meta) }); err != nil {
			return err
		}
	}
	slices.SortStableFunc(replicas, func(a, b Replica) int {
		return cmp.Or(cmp.Compare(b.meta.Time, a.meta.Time), cmp.Compare(b.meta.Index, a.meta.Index))
	})
	return nil
}

// Merge fills a new FSM with a state that lies past all the replicas, which may come from
// histories that contradict each other.
//
// The replica with the latest entry gives the definitions, the tokens and the request keys,
// since callers have dealt with it last. Every other one can only add sequences, series and
// ledger rows, raise marks and floors, and take tokens away. The archive's state comes first
// unless that replica goes on from it.
func (f *FSM) Merge(replicas []Replica) (Merged, error) {
	if err := sortReplicas(replicas); err != nil {
		return Merged{}, err
	}
	complete := placeArchive(replicas)
	if _, err := replicas[0].State.Seek(0, io.SeekStart); err != nil {
		return Merged{}, err
	}
	if err := f.restore(replicas[0].State); err != nil {
		return Merged{}, err
	}
	m := merger{fsm: f, base: replicas[0].Member, complete: complete, Merged: Merged{Oldest: replicas[0].meta.Time}}
	for _, r := range replicas[1:] {
		m.Oldest = cmp.Or(r.meta.Time, m.Oldest)
		if err := m.add(r); err != nil {
			return Merged{}, err
		}
	}
	return m.Merged, nil
}

// placeArchive moves the replica from the archive, if there is one, behind the members if the latest
// of them knows its newest record. Otherwise the members have lost history, and it goes first.
// Either way the first replica then has every sequence that has issued an ID.
func placeArchive(replicas []Replica) (found bool) {
	i := slices.IndexFunc(replicas, func(r Replica) bool { return r.Record != "" })
	if i < 0 {
		return false
	}
	archive, members := replicas[i], slices.Concat(replicas[:i], replicas[i+1:])
	if a := members[0].meta.Archive; archive.Record == a.Stored.Nonce || archive.Record == a.Pending.Nonce {
		copy(replicas, append(members, archive))
	} else {
		copy(replicas, append([]Replica{archive}, members...))
	}
	return true
}

// each visits the records of one table.
func (r *Replica) each(table byte, visit func(key, value []byte) error) error {
	_, err := r.State.Seek(0, io.SeekStart)
	if err == nil {
		err = eachRecord(r.State, func(key, value []byte) error {
			if key[0] != table {
				return nil
			}
			return visit(key, value)
		})
	}
	if err != nil {
		return fmt.Errorf("the state of %s: %w", r.Member, err)
	}
	return nil
}

// merger adds replicas to the state of the member named base.
type merger struct {
	Merged
	fsm  *FSM
	base string
	// complete is whether that state has every sequence that has issued an ID.
	complete bool
	// pending holds the changes for the next transaction.
	pending []func(*txn)
}

func (m *merger) notef(format string, args ...any) {
	switch note := fmt.Sprintf(format, args...); {
	case slices.Contains(m.Notes, note):
	case len(m.Notes) < maxNotes:
		m.Notes = append(m.Notes, note)
	case len(m.Notes) == maxNotes:
		m.Notes = append(m.Notes, "There are more differences, which are not listed.")
	}
}

func (m *merger) change(change func(*txn)) error {
	if m.pending = append(m.pending, change); len(m.pending) < restoreBatch {
		return nil
	}
	return m.flush()
}

func (m *merger) flush() error {
	var meta Meta
	err := m.fsm.update(func(t *txn) {
		for _, change := range m.pending {
			change(t)
		}
		t.put(metaKey, &t.meta)
		meta = t.meta
	})
	if m.pending = nil; err == nil {
		m.fsm.meta.Store(&meta)
	}
	return err
}

func (m *merger) add(r Replica) error {
	m.pending = append(m.pending, func(t *txn) {
		t.meta.Version, t.meta.Open = max(t.meta.Version, r.meta.Version), t.meta.Open || r.meta.Open
		t.meta.Archive = t.meta.Archive.orLater(r.meta.Archive)
	})
	// clashes holds the names that stand for different sequences in the two states.
	clashes := make(map[string]bool)
	err := r.each(tableSequence, func(_, value []byte) error {
		var s Sequence
		if err := decode(value, &s); err != nil {
			return err
		}
		return m.change(func(t *txn) {
			if !m.addSequence(t, s) {
				clashes[s.Name] = true
			}
		})
	})
	if err != nil {
		return err
	}
	err = r.each(tableWorker, func(key, value []byte) error {
		var w worker
		if err := decode(value, &w); err != nil {
			return err
		}
		prefix, _, _ := bytes.Cut(key[1:], []byte{0})
		name := string(prefix)
		return m.change(func(t *txn) {
			if !clashes[name] { // or else its ticks are of another layout
				t.raiseWorker(name, w)
			}
		})
	})
	if err != nil {
		return err
	}
	if err := m.addSeries(r, clashes); err != nil {
		return err
	}
	if err := m.addLedgers(r, clashes); err != nil {
		return err
	}
	return m.dropDisputedTokens(r)
}

// addSequence moves the sequence of that name past other. It reports false if the two
// histories have each created the name, with different fixed attributes.
func (m *merger) addSequence(t *txn, other Sequence) (same bool) {
	var s Sequence
	if !t.get(sequenceKey(other.Name), &s) {
		other.keys = 0
		other.forgetLedger()
		t.adoptSeries(&other)
		t.meta.Sequences++
		t.save(other)
		return true
	}
	before, floor := s, other.Mark
	switch same = s.CheckFixed(other.Definition) == nil && s.ScrambleKey == other.ScrambleKey; {
	case same:
		if other.Mark > s.Capacity() {
			s.Max = other.Max
			m.notef("Sequence %q has issued IDs above its max on %s, so its max is now %d.", s.Name, m.base, s.Max)
		}
		floor, s.Held = other.reach(), s.Held || other.Held
		s.OldCeiling, s.imported = max(s.OldCeiling, other.OldCeiling), s.imported || other.imported
		s.ledger.end = max(s.ledger.end, other.ledger.end) // rows that the other has trimmed are no skip
	case m.complete:
		floor = 0
		m.notef("Sequence %q was created again after history was lost, in another way, and issued nothing so. The definition on %s stays.", s.Name, m.base)
	case other.Kind.Counts() && other.Mark == 0 && other.series.serial == 0, other.Kind == ids.UUID:
		// The other has issued nothing that s could issue again.
	case s.Kind == ids.Counter && other.Kind == ids.Counter:
		floor = s.positionAbove(&other)
		if s.Reset == other.Reset {
			t.mergeFloor(&s, &other)
		}
		if s.HasSeries() || other.HasSeries() || s.TextFormat != other.TextFormat {
			m.notef("Sequence %q was created twice, in different ways. The definition on %s stays, and goes on above the numbers of both: "+
				"check that its IDs cannot equal those of the other.", s.Name, m.base)
		} else {
			m.notef("Sequence %q was created twice, in different ways. The definition on %s stays, and goes on above the IDs of both.", s.Name, m.base)
		}
	case s.Kind.Counts():
		floor = s.Capacity()
		m.notef("Sequence %q was created twice, in different ways, and cannot avoid the IDs of the other. It is now exhausted.", s.Name)
	default:
		m.notef("Sequence %q was created twice, in different ways. The definition on %s stays: check that its IDs cannot equal those of the other.", s.Name, m.base)
	}
	switch {
	case s.HasSeries() && same:
		t.mergeTotals(&s, &other)
	case s.HasSeries() && floor > 0:
		t.raiseAllSeries(&s, floor)
	case s.Kind.Counts():
		s.skipTo(floor)
	}
	s.longestHorizon, s.leaseFloor = max(s.longestHorizon, other.longestHorizon), max(s.leaseFloor, other.leaseFloor)
	if s != before {
		t.save(s)
	}
	return same
}

// positionAbove returns the first position of s whose IDs lie above all that another counter has
// reserved.
func (s *Sequence) positionAbove(other *Sequence) ids.Position {
	if other.Mark == 0 {
		return 0
	}
	highest := other.LastID(other.Mark - 1)
	if highest == math.MaxInt64 {
		return beyondAnyMax
	}
	return s.PositionFrom(highest + 1)
}

// raiseWorker moves a worker's mark past all that other can have used. [Recover] then ends
// its lease.
func (t *txn) raiseWorker(name string, other worker) {
	w := worker{number: other.number}
	if !t.get(workerKey(name, w.number), &w) {
		t.meta.workers++
	}
	w.mark = max(w.mark, other.firstUnused())
	t.put(workerKey(name, w.number), &w)
}

// dropDisputedTokens keeps a token only if r has it too, or had stopped before it was created.
// Nothing tells a token that one history has created from one that the other has revoked, and
// a revoked token must not come back.
func (m *merger) dropDisputedTokens(r Replica) error {
	const note = "Token %q is on some members only, and may have been revoked, so it is left out. Create it again if it is still needed."
	theirs := make(map[string]bool)
	err := r.each(tableToken, func(_, value []byte) error {
		var token Token
		err := decode(value, &token)
		theirs[token.Hash] = true
		switch ours, kept := m.fsm.Token(token.Hash); {
		case err != nil:
		case !kept:
			m.notef(note, token.Name)
		case ours.Role != token.Role || ours.Rate != token.Rate || ours.Shares != token.Shares || !slices.Equal(ours.Patterns, token.Patterns):
			m.notef("Token %q has other rights on some members. Those on %s stay: check them with `idraft token list`.", token.Name, m.base)
		}
		return err
	})
	if err != nil {
		return err
	}
	ours, err := m.fsm.Tokens("", m.fsm.limits.tokens)
	for _, token := range ours {
		if !theirs[token.Hash] && r.meta.Time > token.Created {
			m.notef(note, token.Name)
			m.pending = append(m.pending, func(t *txn) { (&RevokeToken{Name: token.Name}).apply(t) })
		}
	}
	return cmp.Or(err, m.flush())
}

// Reopen turns the output of [Recover] into the state with which a halted cluster goes on,
// as of the given log index.
func Reopen(recovered io.Reader, state io.Writer, index uint64) error {
	w := snapshot.NewWriter(state)
	err := eachRecord(recovered, func(key, value []byte) (err error) {
		if key[0] == tableMeta {
			if value, err = rewrite(value, func(m *Meta) { m.Index, m.Open = index, true }); err != nil {
				return err
			}
		}
		return w.Write(key, value)
	})
	if err != nil {
		return err
	}
	return w.Close()
}
