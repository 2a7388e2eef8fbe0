package sim

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/simnet"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// silentFailover bounds the outage after a leader has fallen silent. Raft's own timers need
	// at least 400 ms.
	silentFailover = 250 * time.Millisecond
	// stragglerWait is how much longer it takes if one of five voters does not join in.
	stragglerWait = 60 * time.Millisecond
)

// silencers are the ways in which a node falls silent.
var silencers = map[string]func(*node) (undo func()){
	"paused":  (*node).pause,
	"cut off": func(n *node) func() { return n.sim.isolate(n) },
	"unheard": func(n *node) func() {
		return n.sim.network.Cut(func(from, to string) bool { return from == n.name && isNode(to) })
	},
	"powerless": (*node).cutPower,
}

// Each follower forwards its calls to the silent leader. Afterwards one of them leads, and answers
// them itself. Neither a stub nor an HTTP client repeats a call.
func TestASilentLeaderIsReplacedInOneElectionWithoutRaftsTimers(t *testing.T) {
	t.Parallel()
	for name, silence := range silencers {
		t.Run(name, func(t *testing.T) {
			atBothSizes(t, func(sim *simulation, size int) {
				nodes, daily := sim.form(size), ids.DefineCounter("daily")
				daily.Reset = ids.Daily // which needs cluster time
				must.Succeed(sim, sim.client(observer, nodes...).Ensure(sim.Context(), daily.WithDefaults()))
				for range 2 {
					sim.awaitCaughtUp(catchUpBound, nodes)
					time.Sleep(time.Second)
					leader, before := sim.lastLeader()
					undo := silence(leader)
					sim.wantServed(silentFailover, sim.except(leader), "unique", "ordered", "gapless", "daily")
					time.Sleep(time.Second) // or else the leader would only have been late
					undo()
					sim.awaitCaughtUp(catchUpBound, nodes)
					sim.wantTerm(before + 1)
				}
			})
		})
	}
}

func TestThreeOfFiveReplaceASilentLeader(t *testing.T) {
	t.Parallel()
	for name, trouble := range map[string]func(*simulation, []*node) (undo func()){
		"another is silent too": func(sim *simulation, nodes []*node) func() {
			return sim.cut(nodes[:2], nodes)
		},
		"another still hears it": func(sim *simulation, nodes []*node) func() {
			return sim.cut(nodes[:1], nodes[2:])
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(sim *simulation) {
				nodes := sim.form(5)
				time.Sleep(time.Second)
				_, before := sim.lastLeader()
				defer trouble(sim, nodes)()
				sim.wantServed(silentFailover+stragglerWait, nodes[2:], "gapless")
				sim.wantTerm(before + 1)
			})
		})
	}
}

// The election and the first commit take some ten round trips.
func TestASilentLeaderIsReplacedOverSlowLinks(t *testing.T) {
	simulate(t, func(sim *simulation) {
		const roundTrip = 40 * time.Millisecond
		sim.delayLinks(func() time.Duration { return roundTrip / 2 })
		nodes := sim.form(3)
		time.Sleep(30 * time.Second) // so that the slow calls that had to dial are forgotten
		_, before := sim.lastLeader()
		defer nodes[0].pause()()
		sim.wantServed(silentFailover+12*roundTrip, nodes[1:], "gapless")
		sim.wantTerm(before + 1)
		sim.wantText(nodes[1].logged()+nodes[2].logged(), "starting an election", "leader=n1 cause=silent")
	})
}

func TestAMinorityThatHasLostTheLeaderDeposesNobody(t *testing.T) {
	atBothSizes(t, func(sim *simulation, size int) {
		nodes := sim.form(size)
		time.Sleep(time.Second)
		_, before := sim.lastLeader()
		heal := sim.cut(nodes[:1], nodes[size/2+1:])
		time.Sleep(3 * time.Second)
		heal()
		sim.awaitCaughtUp(catchUpBound, nodes)
		sim.wantTerm(before)
	})
}

var linkTime = flag.Duration("links", 15*time.Second, "how long a healthy cluster runs on each kind of slow link")

// The cluster is now busy and now idle. Each link is slow from the start, or else becomes so at
// once.
func TestSlowLinksCauseNoElection(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		oneWay, jitter time.Duration
		sudden         bool
	}{
		"40 ms round trip":     {oneWay: 20 * time.Millisecond},
		"suddenly 80 ms":       {oneWay: 40 * time.Millisecond, sudden: true},
		"suddenly 0 to 200 ms": {jitter: 100 * time.Millisecond, sudden: true},
		"100 to 200 ms":        {oneWay: 50 * time.Millisecond, jitter: 50 * time.Millisecond},
		"suddenly 300 ms":      {oneWay: 150 * time.Millisecond, sudden: true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(sim *simulation) {
				random := sim.random(100)
				slowDown := func() {
					sim.delayLinks(func() time.Duration { return c.oneWay + time.Duration(random.Int64N(int64(c.jitter)+1)) })
				}
				if !c.sudden {
					slowDown()
				}
				nodes := sim.form(3)
				time.Sleep(time.Second)
				slowDown()
				_, before := sim.lastLeader()
				gapless := sim.client(application, nodes[0]).Sequence("gapless")
				for began := time.Now(); time.Since(began) < *linkTime; time.Sleep(2 * time.Second) {
					for range 5 {
						_, err := gapless.Next(sim.Context())
						must.Succeed(sim, err)
					}
				}
				sim.wantTerm(before)
			})
		})
	}
}

// Whoever leads is paused, again and again. The first long pause looks like a failure. The pauses
// are far enough apart for a merely slow answer to be forgotten.
func TestALeaderThatWasOnlyLateMakesItsFollowersPatient(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		time.Sleep(time.Second)
		_, before := sim.lastLeader()
		pauseLeader := func(lasts time.Duration) {
			resume := sim.leader().pause()
			time.Sleep(lasts)
			resume()
			sim.awaitCaughtUp(catchUpBound, nodes)
		}
		pauseLeader(300 * time.Millisecond)
		sim.wantTerm(before + 1)
		time.Sleep(90 * time.Second)
		pauseLeader(300 * time.Millisecond)
		sim.wantTerm(before + 1)
	})
}

// A pause that stays below the limit raises it, until that is forgotten.
func TestFollowersForgetASlowAnswer(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		time.Sleep(time.Second)
		_, before := sim.lastLeader()
		for _, millis := range []time.Duration{140, 190, 260} {
			resume := nodes[0].pause()
			time.Sleep(millis * time.Millisecond)
			resume()
			time.Sleep(time.Second)
		}
		sim.wantTerm(before)

		time.Sleep(90 * time.Second)
		defer nodes[0].pause()()
		sim.wantServed(silentFailover, nodes[1:], "gapless")
	})
}

// wantServed calls all the nodes at once, by gRPC and by HTTP, for an ID of each sequence.
func (sim *simulation) wantServed(limit time.Duration, nodes []*node, sequences ...string) {
	sim.Helper()
	ctx, cancel := context.WithTimeout(sim.Context(), must.Timeout)
	defer cancel()
	web := http.Client{Transport: &http.Transport{DialContext: sim.network.Start(application).Dial, DisableKeepAlives: true}}
	began := time.Now()
	var calls sync.WaitGroup
	for _, n := range nodes {
		stub := n.stub()
		for _, name := range sequences {
			request := &idraftv1.NextRequest{Sequence: name}
			switch name {
			case "gapless":
				request.Key = fmt.Sprint(n.name, began.UnixNano())
			case "daily":
				request.Series = new(idraftv1.SeriesChoice)
			}
			calls.Go(func() {
				if _, err := stub.Next(ctx, request); err != nil {
					sim.Errorf("%s through %s: %v", name, n.name, err)
				}
			})
		}
		calls.Go(func() {
			reply, err := web.Post("http://"+n.name+httpPort+"/v1/sequences/ordered/next", "", nil)
			if err != nil || reply.Body.Close() != nil || reply.StatusCode != http.StatusOK {
				sim.Errorf("HTTP through %s: %v, %v", n.name, reply, err)
			}
		})
	}
	calls.Wait()
	took := time.Since(began)
	if sim.Logf("the outage was %v", took); took > limit {
		sim.Errorf("that is more than %v", limit)
	}
}

func (sim *simulation) wantTerm(want uint64) {
	sim.Helper()
	if _, term := sim.lastLeader(); term != want {
		sim.Fatalf("the term is %d, want %d", term, want)
	}
}

// cut severs the links between some nodes and others.
func (sim *simulation) cut(some, others []*node) (heal func()) {
	a, b := names(some), names(others)
	sim.trace.add("cut %v off from %v", a, b)
	return sim.network.Cut(func(from, to string) bool {
		return slices.Contains(a, from) && slices.Contains(b, to) || slices.Contains(b, from) && slices.Contains(a, to)
	})
}

// delayLinks holds back each message between nodes by what oneWay returns.
func (sim *simulation) delayLinks(oneWay func() time.Duration) {
	sim.intercept(func(m message) (fate simnet.Fate) {
		if isNode(m.from) && isNode(m.to) {
			fate.Delay = oneWay()
		}
		return fate
	})
}
