package conformance

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/chaos/internal/rig"
	"github.com/idraft/idraft/internal/must"
)

// BenchmarkSilentLeader stops the leader with SIGSTOP while one caller takes ordered IDs in a
// loop. It reports the longest time between two of them, which includes the pipe to a driver.
func BenchmarkSilentLeader(b *testing.B) {
	for name := range strings.SplitSeq(*clientNames, ",") {
		b.Run(name+"/leader", func(b *testing.B) { benchmarkSilentLeader(b, name, false) })
		// The other clients move to the leader by themselves.
		if name == "python" || name == "asyncio" {
			b.Run(name+"/follower", func(b *testing.B) { benchmarkSilentLeader(b, name, true) })
		}
	}
}

func benchmarkSilentLeader(b *testing.B, name string, atFollower bool) {
	s := newScenario(b, func(c *rig.Config) { c.DefaultTimers = true })
	s.createModes()
	var outages []time.Duration
	for b.Loop() {
		members := s.leaderFirst()
		if atFollower {
			members[0], members[1] = members[1], members[0]
		}
		outages = append(outages, s.connectOne(name, pythonSource, must.Timeout, members).outage())
	}
	s.judge()
	slices.Sort(outages)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(outages[len(outages)/2].Milliseconds()), "median-ms")
	b.ReportMetric(float64(outages[len(outages)-1].Milliseconds()), "longest-ms")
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
