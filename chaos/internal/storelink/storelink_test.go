package storelink

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/store"
)

func TestWhatEachFaultDoesToACreate(t *testing.T) {
	const timeout = 2 * time.Second
	for name, c := range map[string]struct {
		fault         Fault
		err           error
		takes         time.Duration
		atOnce, later int
	}{
		"none":           {Fault{}, nil, 0, 1, 1},
		"down":           {Fault{Down: true}, errDown, 0, 0, 0},
		"hung":           {Fault{Hung: true}, context.DeadlineExceeded, timeout, 0, 0},
		"slow":           {Fault{Delay: time.Second}, nil, time.Second, 1, 1},
		"unconfirmed":    {Fault{Unconfirmed: true}, errUnconfirmed, 0, 1, 1},
		"it lands later": {Fault{Unconfirmed: true, LandsAfter: 2 * timeout}, errUnconfirmed, 0, 0, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			var link Link
			memory := store.NewMemory(time.Now)
			s, err := link.To(func(string) (store.Store, error) { return memory, nil })("")
			must.Succeed(t, err)
			count := func(s store.Store) int {
				objects, err := s.List(t.Context(), "")
				must.Succeed(t, err)
				return len(objects)
			}
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()

			lift, began := link.Impose(c.fault), time.Now()
			err = s.Create(ctx, "object", io.NewSectionReader(strings.NewReader("data"), 0, 4))
			took, atOnce := time.Since(began), count(memory)
			time.Sleep(3 * timeout)
			lift()
			if later := count(s); !errors.Is(err, c.err) || took != c.takes || atOnce != c.atOnce || later != c.later {
				t.Errorf("%s: got %v after %v, with %d objects and later %d", name, err, took, atOnce, later)
			}
		})
	}
}
