package cluster

import (
	"cmp"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/turn"
)

func TestRequireRefusesAVersionThatAMemberLacks(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		for i, version := range []fsm.Version{3, 3, 2} {
			nodes[i].self.Version = version
		}
		leadership := bootstrap(t, nodes)
		// A learner applies commands too.
		must.Succeed(t, leadership.raft.DemoteVoter(nodes[2].self.ID, 0, must.Timeout).Error())

		must.Succeed(t, leadership.Require(fsm.Feature{Name: "color", Since: 2}))
		err := leadership.Require(fsm.Feature{Name: "shape", Since: 3})
		wantError(t, err, `"shape" needs command version 3`, "not yet been seen on n3: upgrade")
		if !errors.Is(err, ids.ErrConflict) {
			t.Errorf("%v does not match ErrConflict", err)
		}
	})
}

func TestUnknownOutcomeEndsTheLeadership(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		leadership := bootstrap(t, nodes)
		nodes[1].port.down.Store(true)
		nodes[2].port.down.Store(true)

		if _, err := leadership.Commit([]fsm.Command{&fsm.Open{}}); !errors.Is(err, ErrNotLeader) {
			t.Errorf("Commit returned %v, want %v", err, ErrNotLeader)
		}
		if leadership.Context().Err() == nil {
			t.Error("the Leadership lives on")
		}
	})
}

// The node may be deposed and elected again before its Leadership notices.
func TestAnEntryLoggedInALaterTermEndsTheLeadership(t *testing.T) {
	simulate(t, func(t *testing.T) {
		current := bootstrap(t, startNodes(t, 3))
		stale := &Leadership{node: current.node, raft: current.raft, committing: turn.New(), number: current.number - 1, began: time.Now()}
		stale.ctx, stale.end = context.WithCancelCause(t.Context())
		if _, err := stale.Commit([]fsm.Command{&fsm.Open{}}); !errors.Is(err, ErrNotLeader) {
			t.Errorf("Commit returned %v, want %v", err, ErrNotLeader)
		}
		if stale.Context().Err() == nil {
			t.Error("the Leadership lives on")
		}
	})
}

func TestUptimeCarriesOverToTheNextLeadership(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		first := bootstrap(t, nodes)
		time.Sleep(5 * time.Second)
		before := first.Uptime()
		_, err := first.Commit(nil)
		must.Succeed(t, err)

		nodes[0].Leave(t.Context())
		var next *Leadership
		must.Eventually(t, "another member to lead", must.Hold(func() bool {
			next = cmp.Or(nodes[1].leadership.Load(), nodes[2].leadership.Load())
			return next != nil
		}))
		if after := next.Uptime(); after < before.Truncate(time.Second) {
			t.Errorf("uptime fell from %v to %v", before, after)
		}
	})
}

func TestClusterTimeIsTheLowerMedianOfAMajority(t *testing.T) {
	const away = 0
	for name, c := range map[string]struct {
		hours []int64 // what each voter's clock says
		want  int64
	}{
		"three":         {[]int64{9, 1, 2}, 2},
		"two of three":  {[]int64{9, away, 2}, 2},
		"four":          {[]int64{9, 8, 1, 2}, 2},
		"one of three":  {[]int64{9, away, away}, away},
		"two of four":   {[]int64{9, 8, away, away}, away},
		"three of five": {[]int64{9, 1, 2, away, away}, 2},
	} {
		var servers []server
		var reports []Report
		for _, hour := range c.hours {
			report := Report{Role: Follower, Clock: hour * time.Hour.Microseconds(), readAt: time.Now()}
			if hour == away {
				report = Report{Role: Unreachable}
			}
			servers, reports = append(servers, server{voter: true}), append(reports, report)
		}
		got, ok := clusterTime(servers, reports)
		if hour := got.value.Unix() / 3600; ok != (c.want != away) || ok && hour != c.want {
			t.Errorf("%s: got hour %d, %v, want %d", name, hour, ok, c.want)
		}
	}
}
