package sim

import (
	"net/http"
	"testing"
	"time"

	"github.com/idraft/idraft/internal/must"
)

// longFreeze is a long stall of a disk, but still too short to make a node exit.
const longFreeze = 8 * time.Second

func TestALeaderWhoseDiskStallsGivesWay(t *testing.T) {
	atBothSizes(t, func(sim *simulation, size int) {
		nodes := sim.form(size)
		// Each new leader stalls in turn, while those before it have only just recovered.
		for id := range int64(size + 1) {
			leader := sim.leader()
			pinned := sim.client(application, leader).Sequence("gapless")
			thaw := leader.freeze()
			frozen := time.Now()
			sim.within(1500*time.Millisecond, "a commit", func() { sim.wantNext("gapless", 2*id+1) })
			sim.within(time.Second, "a call that only the stalled node can be asked", func() {
				if got, err := pinned.Next(sim.Context()); err != nil || got != 2*id+2 {
					sim.Fatalf("got %d, %v, want %d", got, err, 2*id+2)
				}
			})
			time.Sleep(longFreeze - time.Since(frozen))
			thaw()
			sim.awaitCaughtUp(time.Second, nodes)
		}
		if _, term := sim.lastLeader(); term != uint64(2+size+1) {
			sim.Errorf("%d stalls led to term %d", size+1, term)
		}
	})
}

func TestAStalledLeaderGivesWayThoughItsRequestIsLost(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		hit := sim.interceptOnce(silence, func(m message) bool { return m.kind == timeoutNowKind })
		defer nodes[0].freeze()()
		sim.within(2500*time.Millisecond, "a commit", func() { sim.wantNext("gapless", 1) })
		if !hit.Load() {
			sim.Error("no request was lost")
		}
	})
}

// n1 tells n2 to campaign, but n2 cannot reach n3 for its vote. That leaves n2 a
// candidate of a later term, while n3 would go on following n1. Once n1 has told n3 too,
// both have voted for themselves, and Raft's timers decide between them.
func TestAStalledLeaderGivesWayThoughItsFirstChoiceGetsNoVote(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		hit := sim.interceptOnce(silence, func(m message) bool { return m.from == "n2" && m.to == "n3" && m.kind == "handshake for raft" })
		defer nodes[0].freeze()()
		sim.within(2*time.Second+timedElection, "a commit", func() { sim.wantNext("gapless", 1) })
		if !hit.Load() {
			sim.Error("no request was lost")
		}
	})
}

func TestAStalledLeaderDoesNotChooseAStalledFollower(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(5)
		defer nodes[0].freeze()()
		defer nodes[1].freeze()()
		sim.within(2*time.Second, "a commit", func() {
			_, err := sim.client(application, nodes[2:]...).Sequence("gapless").Next(sim.Context())
			must.Succeed(sim, err)
		})
		if leader := sim.leader(); leader == nodes[0] || leader == nodes[1] {
			sim.Errorf("%s leads", leader.name)
		}
	})
}

func TestNoElectionUnlessAMajorityHasWorkingDisks(t *testing.T) {
	t.Parallel()
	slow := func(by time.Duration) func(*simulation, []*node) {
		return func(sim *simulation, nodes []*node) {
			for _, n := range nodes {
				defer n.disk.slowDown(by)()
			}
			sim.commit(10)
		}
	}
	for name, trouble := range map[string]func(*simulation, []*node){
		"all disks are slow": slow(300 * time.Millisecond),
		"all disks freeze": func(sim *simulation, nodes []*node) {
			for _, lasts := range []time.Duration{700 * time.Millisecond, 1200 * time.Millisecond, longFreeze} {
				for i, n := range nodes {
					time.AfterFunc(lasts+time.Duration(len(nodes)-i)*20*time.Millisecond, n.freeze()) // the leader thaws last
				}
				sim.commit(1)
			}
		},
		"all disks are very slow": slow(time.Second),
		"a follower is down": func(sim *simulation, nodes []*node) {
			nodes[2].kill()
			time.AfterFunc(longFreeze, nodes[0].freeze())
			sim.commit(1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(sim *simulation) {
				nodes := sim.form(3)
				_, before := sim.lastLeader()
				trouble(sim, nodes)
				if _, after := sim.lastLeader(); after != before {
					sim.Errorf("the term went from %d to %d", before, after)
				}
			})
		})
	}
}

func TestAStalledDiskIsLoggedShownAndCounted(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		stalled := nodes[0]
		thaw := stalled.freeze()
		sim.commit(1)
		time.Sleep(3 * time.Second)

		code, body := stalled.get("/readyz")
		if sim.wantText(body, "disk"); code != http.StatusServiceUnavailable {
			sim.Errorf("/readyz says %d", code)
		}
		status, err := nodes[1].clusterStatus(nil)
		must.Succeed(sim, err)
		if shown := status.GetMembers()[0]; !shown.GetStalled() || shown.GetReady() || shown.GetRole() == leaderRole {
			sim.Errorf("status shows %v", shown)
		}
		if seconds := stalled.metric("idraft_stalled_seconds_total"); seconds < 2 {
			sim.Errorf("%v s of stall were counted", seconds)
		}
		sim.wantText(stalled.logged(), "WARN this node makes no progress", "WARN giving up the lead")
		thaw()
		sim.awaitCaughtUp(time.Second, nodes)
	})
}

func TestADiskThatStaysFrozenStopsItsNode(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		thaw := nodes[0].freeze()
		nodes[0].lastProcess().mayFail.Store(true)
		sim.commit(1)
		sim.within(16*time.Second, "the exit", func() { sim.wantText(nodes[0].awaitExit().Error(), "has stalled for 10s") })
		thaw()
		sim.wantNext("gapless", 2)
	})
}
