package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// ProbePrefix begins the name of each object that [Probe] creates.
const ProbePrefix = "probe-"

// cleanupTimeout bounds the removal of a probe's object, which outlasts the caller's context.
const cleanupTimeout = 2 * time.Second

var errOverwrites = errors.New("the storage overwrites an object that it was told to create only if absent, " +
	"so it could not stop a replaced cluster: use a directory, or an S3 server that honours If-None-Match " +
	"with no proxy that drops that header")

// Probe checks that s can create, read, list and remove an object, and refuses to overwrite
// it. While that object exists, Probe calls alongside with its name, unless alongside is nil.
func Probe(ctx context.Context, s Store, alongside func(name string) error) error {
	name := ProbePrefix + strings.ToLower(rand.Text())
	err := probe(ctx, s, name)
	if err == nil && alongside != nil {
		err = alongside(name)
	}
	if err == nil {
		err = s.Remove(ctx, name)
	}
	if err != nil {
		// Even a Create that failed may have left the object.
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		_ = s.Remove(cleanup, name) // the first error says more
	}
	return err
}

func probe(ctx context.Context, s Store, name string) error {
	const first, second = "idraft tests this storage. This object can be removed.\n", "This must not be stored.\n"
	create := func(text string) error {
		return s.Create(ctx, name, io.NewSectionReader(strings.NewReader(text), 0, int64(len(text))))
	}
	// The name is random, so it is taken only if a reply was lost and the request repeated.
	if err := create(first); err != nil && !errors.Is(err, ErrExists) {
		return err
	}
	if err := create(second); err == nil {
		return errOverwrites
	} else if !errors.Is(err, ErrExists) {
		return err
	}

	reader, err := s.Open(ctx, name)
	if errors.Is(err, ErrNotFound) {
		return inconsistent("does not find")
	} else if err != nil {
		return err
	}
	defer reader.Close()
	switch got, err := io.ReadAll(io.LimitReader(reader, int64(len(first))+1)); {
	case err != nil:
		return err
	case string(got) == second:
		return errOverwrites
	case string(got) != first:
		return inconsistent("returns other content for")
	}

	objects, err := s.List(ctx, ProbePrefix)
	if err == nil && !slices.ContainsFunc(objects, func(o Object) bool { return o.Name == name }) {
		return inconsistent("does not list")
	}
	return err
}

func inconsistent(what string) error {
	return fmt.Errorf("the storage %s an object that it has just stored, so a restore could miss the newest record: "+
		"use storage whose reads and listings are strongly consistent, with no cache before it", what)
}
