package conformance

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/poll"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// idleRunway is more than a client holds after a few calls.
const idleRunway = 2000

func TestExhaustion(t *testing.T) {
	const size = 200
	s := newScenario(t)
	var names []string
	for _, mode := range []ids.Mode{ids.Unique, ids.Ordered, ids.Gapless} {
		// They end at the highest of all IDs, where arithmetic overflows.
		s.create(ids.DefineCounter(mode.String()), func(d *ids.Definition) { d.Mode, d.Start = mode, d.Max-size+1 })
		names = append(names, mode.String())
	}
	s.connect(must.Timeout, s.leaderFirst())
	term := s.leaderStatus().GetTerm()
	for _, name := range names {
		s.each(func(c *caller) error {
			if _, err := c.take(call{method: nextN, sequence: name, count: size + 1}); !errors.Is(err, ids.ErrExhausted) {
				return fmt.Errorf("a call for more than there is ended with %v", err) //nolint:errorlint // err may be nil
			}
			return nil
		})
		var total atomic.Int64
		s.each(func(c *caller) error {
			numbers, err := c.take(call{method: next, sequence: name, count: size + 1})
			if total.Add(int64(len(numbers))); errors.Is(err, ids.ErrExhausted) {
				return nil
			}
			return errors.Join(err, errors.New("it was not told that the sequence is exhausted"))
		})
		// A failover, which a busy machine may cause, skips IDs in the other modes.
		if lost := size - total.Load(); lost != 0 && (name == "gapless" || s.leaderStatus().GetTerm() == term) {
			t.Errorf("nobody got %d IDs of %q", lost, name)
		}
	}
	s.judge()
}

func TestARevokedToken(t *testing.T) {
	s := newScenario(t)
	s.createModes()
	s.connect(must.Timeout, s.leaderFirst())
	s.each(func(c *caller) error { return c.next(1, "unique", "ordered", "gapless") })
	_, err := s.adminService().RevokeToken(t.Context(), &idraftv1.RevokeTokenRequest{Name: token})
	must.Succeed(t, err)
	s.each(func(c *caller) error {
		// A follower learns of the revocation a moment later.
		return poll.Until(t.Context(), must.Timeout, "refusals", func() error {
			return errors.Join(c.wantError(ids.ErrUnauthenticated, 1, "ordered", "gapless"), c.wantError(ids.ErrUnauthenticated, idleRunway, "unique"))
		})
	})
	s.judge()
}

// All disks are put back together, which no member can notice. Only the clients stand between
// the cluster and a duplicate.
func TestAClusterGoneBackwards(t *testing.T) {
	s := newScenario(t)
	s.createModes()
	s.create(ids.DefineScrambledBits("scrambled", 40))
	copies, err := s.cluster.Copy(s.cluster.Nodes())
	must.Succeed(t, err)
	s.connect(must.Timeout, s.leaderFirst())
	s.each(func(c *caller) error { return c.next(3, "unique", "scrambled", "ordered", "gapless") })

	restart, err := copies.PutBack()
	restart()
	must.Succeed(t, err)
	s.each(func(c *caller) error {
		var errs []error
		for range 2 { // the refusal lasts
			errs = append(errs, c.wantError(ids.ErrBackwards, idleRunway, "unique", "scrambled"), c.wantError(ids.ErrBackwards, 1, "ordered", "gapless"))
		}
		return errors.Join(errs...)
	})
	must.Eventually(t, "the alarm", must.Hold(func() bool {
		status, _ := s.adminService().Status(t.Context(), new(idraftv1.StatusRequest))
		return status.GetAlarm().GetToken() == token
	}))
	s.judge("backwards")
}
