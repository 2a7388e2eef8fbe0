package store

import (
	"context"
	"fmt"
	"sync"
)

// maxStuck is how many abandoned calls may wait on one directory before new calls are refused.
const maxStuck = 16

// stuck counts, by directory, the calls that are still in the kernel although their callers have
// given up. Each holds a thread. Threads belong to the process, and so does the count: opening
// the store anew must not allow more.
var stuck = stuckCalls{count: map[string]int{}}

type stuckCalls struct {
	mu    sync.Mutex
	count map[string]int
}

// add changes the count of a directory, and returns the result.
func (s *stuckCalls) add(dir string, delta int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := s.count[dir] + delta
	if s.count[dir] = count; count == 0 {
		delete(s.count, dir)
	}
	return count
}

// start runs work in a goroutine, which counts as stuck from the end of ctx until work returns.
// A system call on a file cannot be interrupted, so this is the only way to give up on one.
func (s *stuckCalls) start(ctx context.Context, dir string, work func()) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if count := s.add(dir, 0); count >= maxStuck {
		return notAnswering(dir, fmt.Errorf("%d earlier calls still wait", count))
	}
	done := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		s.add(dir, 1)
		<-done
		s.add(dir, -1)
	})
	go func() {
		defer close(done)
		defer stop()
		work()
	}()
	return nil
}

func notAnswering(dir string, cause error) error {
	return fmt.Errorf("the file system of %s does not answer (%w): check its mount and the server behind it", dir, cause)
}
