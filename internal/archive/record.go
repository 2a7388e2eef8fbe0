package archive

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/idraft/idraft/internal/store"
	"github.com/idraft/idraft/snapshot"
)

// A record is a snapshot (package snapshot), and so is checksummed. Its first entry is the
// Header as JSON, and the others are keys and values of the state, in order. In a record of
// changes, an empty value stands for a deleted key.
const (
	// format is the version of that layout which this build writes, and the newest that it reads.
	format    = 1
	headerKey = "\x00record"
	// namePrefix and a number of 20 digits name a record, so that names sort as numbers do.
	namePrefix = "record-"
)

const (
	// callTimeout bounds a call to the store that moves little data.
	callTimeout = 10 * time.Second
	// slowestTransfer, in bytes per second, decides how much longer a large record may take.
	slowestTransfer = 256 << 10
)

// Kind says what a record holds.
type Kind string

// The kinds. A Takeover holds no state, and only takes its number.
const (
	Full     Kind = "full"
	Changes  Kind = "changes"
	Takeover Kind = "takeover"
)

// Header describes a record. Every later format keeps these fields, so that any release can
// tell whose record it is.
type Header struct {
	Format int `json:"format"`
	// Archive is [fsm.Archive.ID].
	Archive string `json:"archive"`
	Kind    Kind   `json:"kind"`
	// Number, Nonce, Time and Closing are as in [fsm.Record].
	Number  uint64    `json:"number"`
	Nonce   string    `json:"nonce"`
	Time    time.Time `json:"time"`
	Closing bool      `json:"closing,omitempty"`
	// Previous is the nonce of the record that a record of changes builds on.
	Previous string `json:"previous,omitempty"`
	Origin
}

// Origin is the cluster that a record belongs to.
type Origin struct {
	Cluster string `json:"cluster"`
	Release string `json:"release"`
	// Endpoints are where clients reach its members.
	Endpoints []string `json:"endpoints,omitempty"`
}

// Name returns the name of the object that holds a record.
func Name(number uint64) string { return fmt.Sprintf("%s%020d", namePrefix, number) }

// listed is a record in a listing.
type listed struct {
	number  uint64
	created time.Time
}

// list returns the records from a number upward, in order. It ignores other objects.
func list(ctx context.Context, s store.Store, from uint64) ([]listed, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	objects, err := s.List(ctx, Name(max(from, 1)-1))
	var records []listed
	for _, object := range objects {
		number, err := strconv.ParseUint(strings.TrimPrefix(object.Name, namePrefix), 10, 63)
		if err == nil && object.Name == Name(number) {
			records = append(records, listed{number: number, created: object.Created})
		}
	}
	return records, err
}

// create stores a record, unless its number is taken.
func create(ctx context.Context, s store.Store, number uint64, content *io.SectionReader) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout(content.Size()))
	defer cancel()
	return s.Create(ctx, Name(number), content)
}

func transferTimeout(size int64) time.Duration {
	return callTimeout + time.Duration(size/slowestTransfer)*time.Second
}

// beginRecord starts a record on out.
func beginRecord(out io.Writer, h Header) (*snapshot.Writer, error) {
	h.Format = format
	header, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	w := snapshot.NewWriter(out)
	return w, w.Write([]byte(headerKey), header)
}

// recordReader reads one record. It gives up if the store sends nothing for callTimeout.
type recordReader struct {
	Header
	entries *snapshot.Reader
	// size counts the bytes that have been read.
	size int64

	content io.ReadCloser
	idle    *time.Timer
	cancel  context.CancelFunc
}

// openRecord reads the header of a record. The caller closes the reader.
func openRecord(ctx context.Context, s store.Store, number uint64) (*recordReader, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	r := &recordReader{cancel: func() { cancel(nil) }, idle: time.AfterFunc(callTimeout, func() { cancel(context.DeadlineExceeded) })}
	var err error
	if r.content, err = s.Open(ctx, Name(number)); err == nil {
		err = r.readHeader(number)
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *recordReader) readHeader(number uint64) (err error) {
	if r.entries, err = snapshot.NewReader(bufio.NewReader(r)); err != nil {
		return err
	}
	switch key, value, err := r.entries.Next(); {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case string(key) != headerKey || json.Unmarshal(value, &r.Header) != nil:
		return fmt.Errorf("%w: it is no record of an archive", snapshot.ErrDamaged)
	case r.Number != number:
		return fmt.Errorf("%w: it holds record %d", snapshot.ErrDamaged, r.Number)
	}
	return nil
}

func (r *recordReader) Read(into []byte) (int, error) {
	r.idle.Reset(callTimeout)
	defer r.idle.Stop()
	n, err := r.content.Read(into)
	r.size += int64(n)
	return n, err
}

// each visits the entries after the header. They are sound only if it returns nil.
func (r *recordReader) each(visit func(key, value []byte) error) error {
	if r.Format > format {
		return fmt.Errorf("%w: it has format %d and this release reads up to %d", snapshot.ErrNewer, r.Format, format)
	}
	for {
		key, value, err := r.entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(key, value)
		}
		if err != nil {
			return err
		}
	}
}

func (r *recordReader) close() {
	r.idle.Stop()
	if r.content != nil {
		_ = r.content.Close() // nothing was written
	}
	r.cancel()
}

// readHeader returns the header of a record, and checks only the record's first block.
func readHeader(ctx context.Context, s store.Store, number uint64) (Header, error) {
	r, err := openRecord(ctx, s, number)
	if err != nil {
		return Header{}, err
	}
	defer r.close()
	return r.Header, nil
}

// readWhole checks all of a record, and returns its header and its size.
func readWhole(ctx context.Context, s store.Store, number uint64) (Header, int64, error) {
	r, err := openRecord(ctx, s, number)
	if err != nil {
		return Header{}, 0, err
	}
	defer r.close()
	err = r.each(func(_, _ []byte) error { return nil })
	return r.Header, r.size, err
}

// isUnreadable reports whether err is the fault of a record's content, and not of the store.
func isUnreadable(err error) bool {
	return errors.Is(err, snapshot.ErrDamaged) || errors.Is(err, snapshot.ErrNewer)
}
