package archive

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/internal/store"
	"github.com/idraft/idraft/snapshot"
)

// maxTakeoverAttempts bounds the race with a cluster that is still storing records.
const maxTakeoverAttempts = 100

var errNoRecords = errors.New("there are no records: check the URL, and that the storage is mounted")

// Request says which state to read.
type Request struct {
	// Record, unless 0, is the record to read in place of the newest.
	Record uint64
	// ID, unless empty, is the archive that the caller expects to find.
	ID string
	// Claim, unless nil, is stored as a takeover first. Without one the state is good only for a
	// preview, since its cluster may go on to lift the ceilings.
	Claim *Claim
}

// Claim is what a takeover says.
type Claim struct {
	Origin
	// Nonce is random.
	Nonce string
	Time  time.Time
}

// State is the state that some records give together.
type State struct {
	// Newest is the last of those records.
	Newest Header
	// Takeover is zero unless the request had a claim.
	Takeover fsm.Record
	// NeedsSkip says why the cluster may have passed the ceilings in the state, or is empty.
	NeedsSkip string

	store store.Store
	// base is the full record, and changes holds the last value of each key in the later ones.
	base    Header
	changes map[string][]byte
}

// Read finds the records that make up the archive's state. It never passes over one that it
// cannot read, since the ceilings in an older one may be too low.
func Read(ctx context.Context, s store.Store, req Request) (*State, error) {
	records, err := list(ctx, s, 0)
	if err != nil {
		return nil, err
	}
	if len(records) == 0 {
		return nil, errNoRecords
	}
	top := records[len(records)-1].number
	if req.Record > top {
		return nil, fmt.Errorf("there is no record %d: the newest is %d", req.Record, top)
	}
	state := &State{store: s, changes: make(map[string][]byte)}
	id, err := identify(ctx, s, records, cmp.Or(req.Record, top))
	if err != nil {
		return nil, err
	}
	if req.ID != "" && req.ID != id {
		return nil, errors.New("the records there belong to another archive than this cluster's: check that the right storage is mounted")
	}
	if req.Claim != nil {
		if state.Takeover, err = takeOver(ctx, s, id, top, *req.Claim); err != nil {
			return nil, err
		}
		top = state.Takeover.Number - 1
	}
	if err := state.readChanges(ctx, id, cmp.Or(req.Record, top)); err != nil {
		return nil, err
	}
	switch {
	case state.Newest.Closing:
		state.NeedsSkip = fmt.Sprintf("the archive was disabled on %s, and its cluster has had no ceilings since", state.Newest.Time.Format(time.RFC3339))
	case req.Record != 0:
		state.NeedsSkip = fmt.Sprintf("later records may have lifted the ceilings in record %d", req.Record)
	}
	return state, nil
}

// Identify returns the ID of the archive in s, by the newest record that can be read.
func Identify(ctx context.Context, s store.Store) (string, error) {
	records, err := list(ctx, s, 0)
	if err != nil {
		return "", err
	}
	err = errNoRecords
	for _, record := range slices.Backward(records) {
		var h Header
		if h, err = readHeader(ctx, s, record.number); !isUnreadable(err) {
			return h.Archive, err
		}
		err = errUnusable(record.number, err)
	}
	return "", err
}

// identify returns the ID of the archive that a record belongs to. It also asks the record
// before and the oldest, or else a full record that was copied in from another archive would be
// restored in place of this one's.
func identify(ctx context.Context, s store.Store, records []listed, number uint64) (string, error) {
	h, err := readHeader(ctx, s, number)
	if err != nil {
		return "", errUnusable(number, err)
	}
	at, _ := slices.BinarySearchFunc(records, number, func(r listed, number uint64) int { return cmp.Compare(r.number, number) })
	for _, i := range slices.Compact([]int{max(at-1, 0), 0}) {
		if i == at {
			continue
		}
		switch other, err := readHeader(ctx, s, records[i].number); {
		case isUnreadable(err), errors.Is(err, store.ErrNotFound): // readChanges says so if it needs the record
		case err != nil:
			return "", err
		case other.Archive != h.Archive:
			return "", errMixed(h, other)
		}
	}
	return h.Archive, nil
}

func errMixed(a, b Header) error {
	return fmt.Errorf("%s, of cluster %q, and %s, of cluster %q, belong to different archives: "+
		"move the foreign record away, and put back any that it has replaced", Name(a.Number), a.Cluster, Name(b.Number), b.Cluster)
}

// errUnusable explains an error in reading a record that a restore needs.
func errUnusable(number uint64, err error) error {
	var problem string
	switch {
	case errors.Is(err, snapshot.ErrNewer):
		return fmt.Errorf("%s cannot be read (%w): restore with the release that wrote it", Name(number), err)
	case errors.Is(err, snapshot.ErrDamaged):
		problem = fmt.Sprintf("is damaged (%v)", err)
	case errors.Is(err, store.ErrNotFound):
		problem = "is missing"
	default:
		return fmt.Errorf("%s: %w", Name(number), err)
	}
	if number == 1 {
		return fmt.Errorf("%s %s: put an intact copy back, or restore a backup with `idraft snapshot restore`", Name(number), problem)
	}
	return fmt.Errorf("%s %s, and the ceilings in older records may be too low: put an intact copy back; "+
		"or add `--record %d` and a `--skip` that covers all the IDs issued since that record", Name(number), problem, number-1)
}

// takeOver creates the next record, and returns it once a listing shows none above it. top is
// the highest number that is known to be taken.
//
// An attempt that fails may leave a takeover behind. That halts the old cluster and does no
// other harm, since a takeover holds no state.
func takeOver(ctx context.Context, s store.Store, id string, top uint64, claim Claim) (fsm.Record, error) {
	for range maxTakeoverAttempts {
		h := Header{Archive: id, Kind: Takeover, Number: top + 1, Nonce: claim.Nonce, Time: claim.Time.UTC(), Origin: claim.Origin}
		var content bytes.Buffer
		w, err := beginRecord(&content, h)
		if err = cmp.Or(err, w.Close()); err == nil {
			err = create(ctx, s, h.Number, io.NewSectionReader(bytes.NewReader(content.Bytes()), 0, int64(content.Len())))
		}
		created := err == nil
		if !created && !errors.Is(err, store.ErrExists) {
			return fsm.Record{}, err
		}
		higher, err := list(ctx, s, h.Number+1)
		if err != nil {
			return fsm.Record{}, err
		}
		if top = h.Number; len(higher) > 0 {
			top = higher[len(higher)-1].number
		} else if created {
			return fsm.Record{Number: h.Number, Nonce: h.Nonce, Time: fsm.Millis(h.Time.UnixMilli())}, nil
		}
	}
	return fsm.Record{}, errors.New("a running cluster stores records faster than a takeover can get between them: stop it, or try again")
}

// readChanges reads from a record downward, past any takeovers, until it has found a full one.
func (s *State) readChanges(ctx context.Context, id string, from uint64) error {
	var above Header
	for number := from; number > 0; number-- {
		h, err := s.readIfChanges(ctx, number)
		switch {
		case err != nil:
			return errUnusable(number, err)
		case h.Archive != id:
			return fmt.Errorf("%s %w, that of cluster %q: put back the record that it has replaced", Name(number), errForeign, h.Cluster)
		case above.Kind == Changes && above.Previous != h.Nonce:
			return errUnusable(number, fmt.Errorf("%w: it is not the record that the next one builds on", snapshot.ErrDamaged))
		case h.Kind != Takeover && s.Newest.Number == 0:
			s.Newest = h
		}
		if above = h; h.Kind == Full {
			s.base = h
			return nil
		}
	}
	return errors.New("the archive has no full record: restore a backup with `idraft snapshot restore`")
}

// readIfChanges returns the header of a record. From a record of changes it also takes in the
// keys that no later one has.
func (s *State) readIfChanges(ctx context.Context, number uint64) (Header, error) {
	r, err := openRecord(ctx, s.store, number)
	if err != nil {
		return Header{}, err
	}
	defer r.close()
	if r.Kind == Full {
		return r.Header, nil
	}
	return r.Header, r.each(func(key, value []byte) error {
		if _, later := s.changes[string(key)]; !later {
			s.changes[string(key)] = bytes.Clone(value)
		}
		return nil
	})
}

// Label returns the label for a backup of the state.
func (s *State) Label() *fsm.Backup {
	return &fsm.Backup{Time: s.Newest.Time, Cluster: s.Newest.Cluster, Release: s.Newest.Release, Endpoints: s.Newest.Endpoints}
}

// Write writes the state with its marks at their ceilings, for a cluster that finds the archive
// at url. It is a backup if label is not nil. What it has written is void if it fails.
func (s *State) Write(ctx context.Context, out io.Writer, url string, label *fsm.Backup) error {
	w, err := fsm.NewAtCeilings(out, label, fsm.Takeover{URL: url, Record: s.Takeover})
	if err != nil {
		return err
	}
	base, err := openRecord(ctx, s.store, s.base.Number)
	if err != nil {
		return errUnusable(s.base.Number, err)
	}
	defer base.close()
	if base.Nonce != s.base.Nonce {
		return errUnusable(s.base.Number, store.ErrNotFound) // it was pruned, and its number used again
	}

	changed := slices.Sorted(maps.Keys(s.changes))
	writeChangesWhile := func(comesFirst func(key string) bool) error {
		for ; len(changed) > 0 && comesFirst(changed[0]); changed = changed[1:] {
			if value := s.changes[changed[0]]; len(value) > 0 {
				if err := w.Write([]byte(changed[0]), value); err != nil {
					return err
				}
			}
		}
		return nil
	}
	err = base.each(func(key, value []byte) error {
		if err := writeChangesWhile(func(other string) bool { return other < string(key) }); err != nil {
			return err
		}
		if _, replaced := s.changes[string(key)]; replaced {
			return nil
		}
		return w.Write(key, value)
	})
	if err == nil {
		err = writeChangesWhile(func(string) bool { return true })
	}
	if err != nil {
		return errUnusable(s.base.Number, err)
	}
	return w.Close()
}
