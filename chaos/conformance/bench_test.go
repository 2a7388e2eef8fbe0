package conformance

import (
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/chaos/internal/rig"
	"github.com/idraft/idraft/internal/must"
)

// BenchmarkSilentLeader stops the leader with SIGSTOP while one caller takes ordered IDs in a
// loop. It reports the longest time between two of them, which includes the pipe to a driver.
// Run it with -benchtime 1x, and repeat it with -count.
func BenchmarkSilentLeader(b *testing.B) {
	for name := range strings.SplitSeq(*clientNames, ",") {
		b.Run(name+"/leader", func(b *testing.B) { benchmarkSilentLeader(b, name, false) })
		// The other clients move to the leader by themselves.
		if name == "python" || name == "asyncio" {
			b.Run(name+"/follower", func(b *testing.B) { benchmarkSilentLeader(b, name, true) })
		}
	}
}

// benchmarkSilentLeader stops one leader, whatever b.N is: followers that have seen a leader
// resume give the next one more time.
func benchmarkSilentLeader(b *testing.B, name string, atFollower bool) {
	s := newScenario(b, func(c *rig.Config) { c.DefaultTimers = true })
	s.createModes()
	members := s.leaderFirst()
	if atFollower {
		members[0], members[1] = members[1], members[0]
	}
	outage := s.connectOne(name, pythonSource, must.Timeout, members).outage()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(outage.Milliseconds()), "outage-ms")
}

// outage pauses the leader until the client has had IDs from the next one.
func (c *caller) outage() (longest time.Duration) {
	const warmUp, afterwards = 300, 10
	s := c.scenario
	leader := s.cluster.Nodes()[s.leader()]
	must.Succeed(s, c.next(warmUp, "ordered"))
	paused := make(chan func(), 1)
	go func() {
		resume, _ := s.cluster.Pause([]*rig.Node{leader})
		paused <- resume
	}()
	defer func() { (<-paused)() }()
	for left := afterwards; left > 0; left -= len(paused) {
		began := time.Now()
		must.Succeed(s, c.next(1, "ordered"))
		longest = max(longest, time.Since(began))
	}
	return longest
}
