package cluster

import (
	"testing"
	"time"
)

func TestAMemberIsDeadIfItClosesConnectionsAndNotIfItIsSilent(t *testing.T) {
	simulate(t, func(t *testing.T) {
		nodes := startNodes(t, 3)
		bootstrap(t, nodes)
		leader, follower := nodes[0], nodes[1]
		leader.filterTerms(tooLate)
		if follower.isDead(leader.self) {
			t.Error("a slow leader counts as dead")
		}
		leader.port.down.Store(true)
		if !follower.isDead(leader.self) {
			t.Error("a leader that hangs up does not count as dead")
		}
	})
}

func TestTheSilenceLimitFollowsSlowAnswersAndRemembersLateOnes(t *testing.T) {
	simulate(t, func(t *testing.T) {
		d := newDetector(&Node{cfg: Config{ElectionTimeout: 100 * time.Millisecond}}, nil)
		want := func(when string, millis time.Duration) {
			t.Helper()
			if got := d.silenceLimit(); got != millis*time.Millisecond {
				t.Errorf("%s the limit is %v, want %d ms", when, got, millis)
			}
		}
		d.recordAnswer(time.Millisecond, false)
		want("on a quick network", 200)
		d.recordAnswer(time.Hour, true)
		want("after the follower itself was stopped during a probe", 200)
		d.recordAnswer(120*time.Millisecond, false)
		d.recordAnswer(time.Millisecond, false)
		want("after a slow answer", 480)
		time.Sleep(30 * time.Second)
		want("half a minute later", 240)

		d.recordAnswer(160*time.Millisecond, true)
		time.Sleep(10 * time.Minute)
		want("ten minutes after a late answer", 320)
		time.Sleep(10 * time.Minute)
		want("twenty minutes after it", 200)

		d.node.cfg.ElectionTimeout = 2 * time.Second
		want("with a long election timeout", 800)
	})
}

// The first look takes a second, as it would if the process were stopped. The leader's answer is
// read a moment after that.
func TestTimeInWhichTheFollowerDidNotRunIsNoSilence(t *testing.T) {
	simulate(t, func(t *testing.T) {
		answered, stopped := make(chan struct{}), false
		silent := func() bool {
			if !stopped {
				stopped = true
				time.Sleep(time.Second)
				time.AfterFunc(50*time.Millisecond, func() { close(answered) })
			}
			return true
		}
		if staysSilent(newView(Member{}), 150*time.Millisecond, silent, answered) {
			t.Error("the leader counts as silent")
		}
	})
}
