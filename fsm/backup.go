package fsm

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/snapshot"
)

// A backup is a snapshot that begins with records under labelKey: one for each endpoint of
// the cluster, and then the label itself.
//
// An endpoint is written as a label with no cluster, and the endpoint in place of the
// release. The first release keeps only the last record under labelKey, and drops them all
// in a restore. It would refuse a new field, and copy a new key into the restored state.
var labelKey = []byte("\x00backup")

// Backup describes a backup.
type Backup struct {
	// Time is when the state in it was current.
	Time             time.Time
	Cluster, Release string
	// Endpoints are where clients reached the members. The first release records none.
	Endpoints []string

	// These are not in the label: [ReadBackup] works them out.
	Index  uint64
	Tokens int
	Digest string
	// Version is the highest command version that the cluster had used.
	Version Version
	// Archive is the URL of the cluster's archive, or empty.
	Archive string
}

func (b *Backup) fields(c *codec) {
	at := Millis(b.Time.UnixMilli())
	number(c, &at)
	text(c, &b.Cluster)
	text(c, &b.Release)
	b.Time = at.Time()
}

// writeLabel writes the records with which a backup begins.
func (b *Backup) writeLabel(w *snapshot.Writer) error {
	for _, endpoint := range b.Endpoints {
		if err := w.Write(labelKey, encode(&Backup{Time: b.Time, Release: endpoint})); err != nil {
			return err
		}
	}
	return w.Write(labelKey, encode(b))
}

// readLabel takes in one of the records that writeLabel wrote.
func (b *Backup) readLabel(value []byte) error {
	err := decode(value, b)
	if b.Cluster == "" {
		b.Endpoints = append(b.Endpoints, b.Release)
	}
	return err
}

// WriteBackup writes the state under the time, cluster, release and endpoints of label.
func (f *FSM) WriteBackup(out io.Writer, label Backup) error {
	state, err := f.beginSnapshot()
	if err != nil {
		return err
	}
	defer state.Release()
	return state.writeTo(out, &label)
}

// ReadBackup checks a whole backup and calls visit for each sequence, deleted ones
// included. If it returns an error, discard what visit saw.
func ReadBackup(in io.Reader, visit func(Sequence)) (Backup, error) {
	var backup Backup
	var meta Meta
	digest := sha256.New()
	err := eachRecord(io.TeeReader(in, digest), func(key, value []byte) error {
		switch {
		case bytes.Equal(key, labelKey):
			return backup.readLabel(value)
		case key[0] == tableMeta:
			return decode(value, &meta)
		case key[0] == tableSequence:
			var s Sequence
			err := decode(value, &s)
			if err == nil {
				visit(s)
			}
			return err
		}
		return nil
	})
	if err == nil && (backup.Cluster == "" || !meta.Open) {
		err = fmt.Errorf("%w: it is not a backup that `idraft snapshot save` made", snapshot.ErrDamaged)
	}
	backup.Index, backup.Tokens, backup.Version = meta.Index, meta.tokens, meta.Version
	backup.Archive = meta.Archive.URL
	backup.Digest = hex.EncodeToString(digest.Sum(nil))
	return backup, err
}

func eachRecord(in io.Reader, visit func(key, value []byte) error) error {
	r, err := snapshot.NewReader(in)
	for err == nil {
		var key, value []byte
		if key, value, err = r.Next(); err == nil && len(key) == 0 {
			err = errMalformed
		} else if err == nil {
			err = visit(key, value)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return asSnapshotError(err)
}

// asSnapshotError blames a record that cannot be decoded on the snapshot that holds it.
func asSnapshotError(err error) error {
	switch {
	case errors.Is(err, errMalformed):
		return fmt.Errorf("%w: %w", snapshot.ErrDamaged, err)
	case errors.Is(err, ErrUnknownCommand):
		return fmt.Errorf("%w: %w", snapshot.ErrNewer, err)
	}
	return err
}

// ReplayUncommitted applies the log of a stopped node, to make a backup from it. Raft
// does not store its commit index, so the end of that log may never have been committed.
//
// A leader proposes commands only when all earlier ones are committed, so only the last
// entry with commands is in doubt. Its marks are applied, since a mark that is too high
// is safe. Its new request keys and scrambled sequences are left out: the cluster may
// have gone on to give those ranges to other keys, or those names other scrambling keys.
func (f *FSM) ReplayUncommitted(logs iter.Seq[*raft.Log]) {
	var last *raft.Log
	var entry Entry
	for log := range logs {
		var next Entry
		if log.Type != raft.LogCommand || decode(log.Data, &next) == nil && len(next.Commands) == 0 {
			continue
		}
		if last != nil {
			f.Apply(last)
		}
		last, entry = log, next
	}
	if last == nil {
		return
	}
	if decode(last.Data, new(Entry)) == nil { // or else Apply reports it
		entry.Commands = slices.DeleteFunc(entry.Commands, func(cmd Command) bool {
			create, ok := cmd.(*Create)
			return ok && create.ScrambleKey != ""
		})
		for _, cmd := range entry.Commands {
			if grant, ok := cmd.(*Grant); ok {
				if _, _, err := f.Lookup(grant.Name, grant.Series.Scope, grant.Key); errors.Is(err, ids.ErrNotFound) {
					grant.Key = ""
				}
			}
		}
		last.Data = entry.Encode()
	}
	f.Apply(last)
}
