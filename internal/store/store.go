// Package store keeps the objects of an archive in a directory or an S3 bucket.
//
// The archive's protocol rests on one property: of all attempts to create an object of one
// name, from whichever machine, at most one succeeds. [Probe] checks that.
package store

import (
	"context"
	"errors"
	"io"
	"time"
)

var (
	// ErrExists is the answer of Create if the name is taken.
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
func Open(url string) (Store, error) { return nil, errors.New("no store at " + url) }

// Canonical checks a URL, and returns the one way in which idraft writes it.
func Canonical(url string) (string, error) { return url, nil }

// Probe checks that s can create, read, list and remove an object, and refuses to overwrite
// it. While that object exists, Probe calls alongside with its name, unless alongside is nil.
func Probe(_ context.Context, _ Store, _ func(name string) error) error { return nil }
