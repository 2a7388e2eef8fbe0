// Package store keeps the objects of an archive in a directory or an S3 bucket.
//
// The archive's protocol rests on one property: of all attempts to create an object of one
// name, from whichever machine, at most one succeeds. [Probe] checks that.
package store

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/idraft/idraft/ids"
)

var (
	// ErrExists is the answer of Create if the name is taken. The object may be the caller's
	// own, from an attempt whose reply was lost.
	ErrExists = errors.New("the object exists")
	// ErrNotFound is the answer of Open if there is no such object.
	ErrNotFound = errors.New("the object does not exist")
)

// Store is a flat set of objects that never change. Its methods, and the readers that Open
// returns, give up when ctx ends, even if the storage hangs. Errors other than [ErrExists] and
// [ErrNotFound] name the cause and the cure.
type Store interface {
	// Prepare makes the place in which the objects lie, if it can and that is missing.
	// The other methods never do, since a missing directory may be a missing mount.
	Prepare(ctx context.Context) error
	// Create stores an object whole and durably, unless the name is taken. After an error
	// the object may exist, or come to exist later.
	Create(ctx context.Context, name string, content *io.SectionReader) error
	// Open returns the content of an object.
	Open(ctx context.Context, name string) (io.ReadCloser, error)
	// List returns the objects whose names sort after the given one, in order.
	List(ctx context.Context, after string) ([]Object, error)
	// Remove removes an object. It succeeds if there is none.
	Remove(ctx context.Context, name string) error
}

// Object describes a stored object.
type Object struct {
	Name string
	// Created is by the clock of the storage.
	Created time.Time
}

// Opener returns the Store at a URL, without touching it.
type Opener func(url string) (Store, error)

// Open is the [Opener] for file:///DIR and s3://BUCKET/PREFIX?endpoint=…&region=….
// Its errors match [ids.ErrInvalid].
func Open(url string) (Store, error) {
	at, err := parse(url)
	if err != nil {
		return nil, err
	}
	return at.open()
}

// Canonical checks a URL, and returns the one way in which idraft writes it.
// Its errors match [ids.ErrInvalid].
func Canonical(url string) (string, error) {
	at, err := parse(url)
	if err != nil {
		return "", err
	}
	return at.String(), nil
}

// validName reports whether an object may have the name. Such a name cannot lead out of the
// store, or be taken for a temporary file. List passes over whatever has another.
func validName(name string) bool {
	return name != "" && len(name) <= 255 && name[0] != '.' && !strings.ContainsAny(name, "/\x00")
}

// checkCall refuses a call with a bad name, or whose context has ended.
func checkCall(ctx context.Context, name string) error {
	if !validName(name) {
		return ids.ErrInvalid.Errorf("%.300q cannot be the name of an object", name)
	}
	return ctx.Err()
}

// ended is ctx.Err, except that it tells a caller's own timer from a caller that has lost interest.
func ended(ctx context.Context) error {
	if errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

// contextReader fails once its context has ended.
type contextReader struct {
	ctx context.Context
	io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := ended(r.ctx); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}

// whole returns a reader of all of content, whatever has been read from it before.
func whole(content *io.SectionReader) *io.SectionReader {
	return io.NewSectionReader(content, 0, content.Size())
}

func sortByName(objects []Object) {
	slices.SortFunc(objects, func(a, b Object) int { return strings.Compare(a.Name, b.Name) })
}
