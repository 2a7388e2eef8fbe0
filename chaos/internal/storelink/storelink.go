// Package storelink puts faults between a node and the store of its archive.
package storelink

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/internal/store"
)

// Fault is what is wrong with a link. The zero Fault changes nothing.
type Fault struct {
	// Down fails every call at once, and Hung makes it wait until the fault is lifted.
	Down, Hung bool
	// Delay holds up every call.
	Delay time.Duration
	// Unconfirmed makes Create report a failure, and store the object all the same: at
	// once, or LandsAfter later.
	Unconfirmed bool
	LandsAfter  time.Duration
}

var (
	errDown        = errors.New("the store is out of reach: a fault was injected")
	errUnconfirmed = errors.New("the store's answer was lost: a fault was injected")
)

// Link is one node's way to a store. The zero Link has no fault. It is safe for
// concurrent use.
type Link struct {
	mu     sync.Mutex
	faults []*activeFault
}

type activeFault struct {
	Fault
	lifted chan struct{}
}

// Impose applies a fault until lift is called. Faults may overlap.
func (l *Link) Impose(fault Fault) (lift func()) {
	f := &activeFault{Fault: fault, lifted: make(chan struct{})}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.faults = append(l.faults, f)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.faults = slices.DeleteFunc(l.faults, func(other *activeFault) bool { return other == f })
		close(f.lifted)
	}
}

// find returns the first fault that matches, or nil.
func (l *Link) find(matches func(*activeFault) bool) *activeFault {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.IndexFunc(l.faults, matches); i >= 0 {
		return l.faults[i]
	}
	return nil
}

// pass waits until the faults let a call through, or returns why they do not.
func (l *Link) pass(ctx context.Context) error {
	if slow := l.find(func(f *activeFault) bool { return f.Delay > 0 }); slow != nil {
		clock.Sleep(ctx, slow.Delay)
	}
	for ctx.Err() == nil {
		f := l.find(func(f *activeFault) bool { return f.Down || f.Hung })
		switch {
		case f == nil:
			return nil
		case f.Down:
			return errDown
		}
		select {
		case <-f.lifted:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// To returns an opener whose stores are those of open, reached through the link.
func (l *Link) To(open store.Opener) store.Opener {
	return func(url string) (store.Store, error) {
		s, err := open(url)
		if err != nil {
			return nil, err
		}
		return linked{link: l, store: s}, nil
	}
}

type linked struct {
	link  *Link
	store store.Store
}

func (s linked) Prepare(ctx context.Context) error {
	if err := s.link.pass(ctx); err != nil {
		return err
	}
	return s.store.Prepare(ctx)
}

func (s linked) Create(ctx context.Context, name string, content *io.SectionReader) error {
	if err := s.link.pass(ctx); err != nil {
		return err
	}
	f := s.link.find(func(f *activeFault) bool { return f.Unconfirmed })
	if f == nil {
		return s.store.Create(ctx, name, content)
	}
	// The caller may reuse the content once it has an answer.
	data, err := io.ReadAll(io.NewSectionReader(content, 0, content.Size()))
	if err != nil {
		return err
	}
	land := func() {
		_ = s.store.Create(context.WithoutCancel(ctx), name, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
	}
	if f.LandsAfter > 0 {
		time.AfterFunc(f.LandsAfter, land)
	} else {
		land()
	}
	return errUnconfirmed
}

func (s linked) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := s.link.pass(ctx); err != nil {
		return nil, err
	}
	return s.store.Open(ctx, name)
}

func (s linked) List(ctx context.Context, after string) ([]store.Object, error) {
	if err := s.link.pass(ctx); err != nil {
		return nil, err
	}
	return s.store.List(ctx, after)
}

func (s linked) Remove(ctx context.Context, name string) error {
	if err := s.link.pass(ctx); err != nil {
		return err
	}
	return s.store.Remove(ctx, name)
}
