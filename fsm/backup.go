package fsm

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/idraft/idraft/snapshot"
)

// A backup is a snapshot with a label as its first record.
var labelKey = []byte("\x00backup")

// Backup describes a backup.
type Backup struct {
	// Time is that of the state in it.
	Time             time.Time
	Cluster, Release string

	// The rest is found by reading it.
	Index  uint64
	Tokens int
	Digest string
}

func (b *Backup) fields(c *codec) {
	at := Millis(b.Time.UnixMilli())
	number(c, &at)
	text(c, &b.Cluster)
	text(c, &b.Release)
	b.Time = at.Time()
}

// WriteBackup writes the state under the time, cluster and release of label.
func (f *FSM) WriteBackup(out io.Writer, label Backup) error {
	state, err := f.freeze()
	if err != nil {
		return err
	}
	defer state.Release()
	return state.writeTo(out, &label)
}

// ReadBackup checks a whole backup and shows visit its sequences, deleted ones
// included. What visit saw means nothing unless the error is nil.
func ReadBackup(in io.Reader, visit func(Sequence)) (Backup, error) {
	var backup Backup
	var meta Meta
	digest := sha256.New()
	err := eachRecord(io.TeeReader(in, digest), func(key, value []byte) error {
		switch {
		case bytes.Equal(key, labelKey):
			return decode(value, &backup)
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
	backup.Index, backup.Tokens, backup.Digest = meta.Index, meta.tokens, hex.EncodeToString(digest.Sum(nil))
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
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case errors.Is(err, errMalformed):
		return fmt.Errorf("%w: %w", snapshot.ErrDamaged, err)
	case errors.Is(err, ErrUnknownCommand):
		return fmt.Errorf("%w: %w", snapshot.ErrNewer, err)
	}
	return err
}
