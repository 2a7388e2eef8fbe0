package sim

import (
	"net/http"
	"testing"
	"time"
)

// freezeFor is a stall that is too short to make a node exit.
const freezeFor = 8 * time.Second

func TestALeaderWhoseDiskStallsGivesWay(t *testing.T) {
	atBothSizes(t, func(w *world, size int) {
		nodes := w.form(size)
		// Each new leader stalls in turn, while those before it have only just recovered.
		for id := range int64(size + 1) {
			leader := w.leader()
			pinned := w.client(application, leader).Sequence("gapless")
			thaw := leader.freeze()
			frozen := time.Now()
			w.within(1500*time.Millisecond, "a commit", func() { w.wantNext("gapless", 2*id+1) })
			w.within(time.Second, "a call that only the stalled node can be asked", func() {
				if got, err := pinned.Next(w.Context()); err != nil || got != 2*id+2 {
					w.Fatalf("got %d, %v, want %d", got, err, 2*id+2)
				}
			})
			time.Sleep(freezeFor - time.Since(frozen))
			thaw()
			w.awaitCaughtUp(time.Second, nodes)
		}
		if _, term := w.lastLeader(); term != uint64(2+size+1) {
			w.Errorf("%d stalls led to term %d", size+1, term)
		}
	})
}

func TestAStalledLeaderGivesWayThoughItsRequestIsLost(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.form(3)
		hit := w.once(silence, func(m message) bool { return m.kind == timeoutNowKind })
		defer nodes[0].freeze()()
		w.within(2500*time.Millisecond, "a commit", func() { w.wantNext("gapless", 1) })
		if !hit.Load() {
			w.Error("no request was lost")
		}
	})
}

// n2 is left a candidate of a later term, and n3 would go on following n1.
func TestAStalledLeaderGivesWayThoughItsFirstChoiceGetsNoVote(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.form(3)
		hit := w.once(silence, func(m message) bool { return m.from == "n2" && m.to == "n3" && m.kind == "handshake for raft" })
		defer nodes[0].freeze()()
		w.within(3*time.Second, "a commit", func() { w.wantNext("gapless", 1) })
		if !hit.Load() {
			w.Error("no request was lost")
		}
	})
}

func TestAStalledLeaderPassesOverAStalledFollower(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.form(5)
		defer nodes[0].freeze()()
		defer nodes[1].freeze()()
		w.within(2*time.Second, "a commit", func() {
			_, err := w.client(application, nodes[2:]...).Sequence("gapless").Next(w.Context())
			w.must(err)
		})
		if leader := w.leader(); leader == nodes[0] || leader == nodes[1] {
			w.Errorf("%s leads", leader.name)
		}
	})
}

func TestNoElectionWhileNoMajorityCouldDoBetter(t *testing.T) {
	t.Parallel()
	slow := func(by time.Duration) func(*world, []*node) {
		return func(w *world, nodes []*node) {
			for _, n := range nodes {
				defer n.disk.slowDown(by)()
			}
			w.commit(10)
		}
	}
	for name, trouble := range map[string]func(*world, []*node){
		"all disks are slow": slow(300 * time.Millisecond),
		"all disks freeze": func(w *world, nodes []*node) {
			for _, lasts := range []time.Duration{700 * time.Millisecond, 1200 * time.Millisecond, freezeFor} {
				for i, n := range nodes {
					time.AfterFunc(lasts+time.Duration(len(nodes)-i)*20*time.Millisecond, n.freeze()) // the leader thaws last
				}
				w.commit(1)
			}
		},
		"all disks are very slow": slow(time.Second),
		"a follower is down": func(w *world, nodes []*node) {
			nodes[2].kill()
			time.AfterFunc(freezeFor, nodes[0].freeze())
			w.commit(1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				nodes := w.form(3)
				_, before := w.lastLeader()
				trouble(w, nodes)
				if _, after := w.lastLeader(); after != before {
					w.Errorf("the term went from %d to %d", before, after)
				}
			})
		})
	}
}

func TestAStalledDiskIsLoggedShownAndCounted(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.form(3)
		stalled := nodes[0]
		thaw := stalled.freeze()
		w.commit(1)
		time.Sleep(3 * time.Second)

		code, body := stalled.get("/readyz")
		if w.wantText(body, "disk"); code != http.StatusServiceUnavailable {
			w.Errorf("/readyz says %d", code)
		}
		status, err := nodes[1].ask(nil)
		w.must(err)
		if shown := status.GetMembers()[0]; !shown.GetStalled() || shown.GetReady() || shown.GetRole() == leaderRole {
			w.Errorf("status shows %v", shown)
		}
		if seconds := stalled.metric("idraft_stalled_seconds_total"); seconds < 2 {
			w.Errorf("%v s of stall were counted", seconds)
		}
		w.wantText(stalled.logged(), "WARN this node makes no progress", "WARN giving up the lead")
		thaw()
		w.awaitCaughtUp(time.Second, nodes)
	})
}

func TestADiskThatStaysFrozenStopsItsNode(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.form(3)
		thaw := nodes[0].freeze()
		nodes[0].latest().mayFail.Store(true)
		w.commit(1)
		w.within(16*time.Second, "the exit", func() { w.wantText(nodes[0].awaitExit().Error(), "has stalled for 10s") })
		thaw()
		w.wantNext("gapless", 2)
	})
}
