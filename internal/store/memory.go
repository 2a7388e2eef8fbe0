package store

import (
	"bytes"
	"context"
	"io"
	"sync"
	"time"
)

// Memory is a [Store] for tests and the simulation. It starts no goroutine and never waits,
// so it works in virtual time.
type Memory struct {
	now func() time.Time

	mu      sync.Mutex
	objects map[string]memoryObject
}

type memoryObject struct {
	content []byte
	created time.Time
}

// NewMemory returns an empty store whose clock is now.
func NewMemory(now func() time.Time) *Memory {
	return &Memory{now: now, objects: map[string]memoryObject{}}
}

// Prepare implements [Store].
func (m *Memory) Prepare(ctx context.Context) error { return ctx.Err() }

// Create implements [Store].
func (m *Memory) Create(ctx context.Context, name string, content *io.SectionReader) error {
	if err := checkCall(ctx, name); err != nil {
		return err
	}
	object := memoryObject{content: make([]byte, content.Size()), created: m.now()}
	if _, err := io.ReadFull(whole(content), object.content); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, taken := m.objects[name]; taken {
		return ErrExists
	}
	m.objects[name] = object
	return nil
}

// Open implements [Store].
func (m *Memory) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := checkCall(ctx, name); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	object, found := m.objects[name]
	if !found {
		return nil, ErrNotFound
	}
	return io.NopCloser(contextReader{ctx, bytes.NewReader(object.content)}), nil
}

// List implements [Store].
func (m *Memory) List(ctx context.Context, after string) ([]Object, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	var objects []Object
	for name, object := range m.objects {
		if name > after {
			objects = append(objects, Object{Name: name, Created: object.created})
		}
	}
	sortByName(objects)
	return objects, nil
}

// Remove implements [Store].
func (m *Memory) Remove(ctx context.Context, name string) error {
	if err := checkCall(ctx, name); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.objects, name)
	return nil
}
