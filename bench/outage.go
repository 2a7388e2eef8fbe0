//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/idraft/idraft/ids"
)

const (
	// settleTime is how long callers run before a fault, and after the recovery.
	settleTime = 500 * time.Millisecond
	// etcdAttemptTimeout is short, because a follower that has forwarded a Put to a dead
	// leader waits seconds before it fails the call. Three round trips are added to it.
	etcdAttemptTimeout = 50 * time.Millisecond
	// steadyBurst is how many IDs the buffered client takes each millisecond.
	steadyBurst = 10
)

// A fault is a signal to the leader of a cluster.
type fault struct {
	// system is idraft or etcd.
	system string
	signal syscall.Signal
	// roundTrip is that between the nodes, or zero.
	roundTrip time.Duration
}

func (f fault) String() string {
	name := f.system + ", " + map[syscall.Signal]string{syscall.SIGKILL: "kill -9", syscall.SIGTERM: "SIGTERM", syscall.SIGSTOP: "SIGSTOP"}[f.signal]
	return withRoundTrip(name, f.roundTrip)
}

// An outage is what callers saw when the leader was stopped.
type outage struct {
	// gap is the longest time between two successful calls.
	gap    time.Duration
	errors int
	// These two come from a buffered client that runs beside the closed loop.
	bufferedErrors int
	longestCall    time.Duration
}

func measureOutages(ctx context.Context, l *lab) error {
	return l.recordOutages(ctx,
		fault{"idraft", syscall.SIGTERM, 0},
		fault{"idraft", syscall.SIGKILL, 0}, fault{"etcd", syscall.SIGKILL, 0},
		fault{"idraft", syscall.SIGSTOP, 0}, fault{"etcd", syscall.SIGSTOP, 0})
}

// recordOutages tries each fault once, on a new cluster.
func (l *lab) recordOutages(ctx context.Context, faults ...fault) error {
	for _, f := range faults {
		trial := l.idraftOutage
		if f.system == "etcd" {
			trial = l.etcdOutage
		}
		o, err := trial(ctx, f)
		l.stopAll()
		if l.isMissing(err) {
			continue
		}
		if err != nil {
			return fmt.Errorf("%v: %w", f, err)
		}
		if l.outages[f] == nil {
			l.faults = append(l.faults, f)
		}
		l.outages[f] = append(l.outages[f], o)
	}
	return nil
}

// measureOutage calls in a closed loop, signals the leader, and goes on until calls
// have succeeded for a while without it.
func measureOutage(ctx context.Context, leader *server, signal syscall.Signal, call func() error) (outage, error) {
	var o outage
	if err := call(); err != nil {
		return o, err
	}
	// Sending the signal from a timer lets it fall in the middle of a call. If it cannot
	// be sent, the loop times out.
	var paused atomic.Bool
	timer := time.AfterFunc(settleTime, func() {
		if leader.Signal(signal) == nil && signal == syscall.SIGSTOP {
			paused.Store(leader.AwaitPaused(startStopTimeout) == nil)
		}
	})
	defer timer.Stop()
	start := time.Now()
	last := start
	for recovered := (time.Time{}); recovered.IsZero() || last.Sub(recovered) < settleTime; {
		if ctx.Err() != nil || time.Since(start) > 30*time.Second {
			return o, errors.New("the cluster did not recover")
		}
		gone := !leader.Alive() || paused.Load()
		if call() != nil {
			o.errors++
			continue
		}
		now := time.Now()
		o.gap, last = max(o.gap, now.Sub(last)), now
		if gone && recovered.IsZero() {
			recovered = now
		}
	}
	return o, nil
}

func (l *lab) idraftOutage(ctx context.Context, f fault) (outage, error) {
	c, err := l.startIdraft(ctx, f.roundTrip)
	if err != nil {
		return outage{}, err
	}
	orderedConn, ordered, err := c.sequence(ctx, ids.Ordered)
	if err != nil {
		return outage{}, err
	}
	defer orderedConn.Close()
	bufferedConn, buffered, err := c.sequence(ctx, ids.Unique)
	if err != nil {
		return outage{}, err
	}
	defer bufferedConn.Close()
	// The first call has to wait for the first range.
	if _, err := buffered.Next(ctx); err != nil {
		return outage{}, err
	}
	if err := l.awaitReady(ctx, c.findLeader); err != nil {
		return outage{}, err
	}
	stop := callSteadily(func() error { _, err := buffered.Next(ctx); return err })
	o, err := measureOutage(ctx, c.nodes[c.leader], f.signal, func() error { _, err := ordered.Next(ctx); return err })
	o.bufferedErrors, o.longestCall = stop()
	return o, err
}

// callSteadily calls at a steady rate until stop. Calls in the first half of
// settleTime are not timed, since the client's buffer is still growing to match the demand.
func callSteadily(call func() error) (stop func() (failed int, longest time.Duration)) {
	var failed int
	var longest time.Duration
	quit := make(chan struct{})
	go func() {
		timed := time.Now().Add(settleTime / 2)
		ticker := time.NewTicker(time.Millisecond)
		defer ticker.Stop()
		for {
			select {
			case <-quit:
				return
			case <-ticker.C:
			}
			for range steadyBurst {
				start := time.Now()
				if call() != nil {
					failed++
				}
				if start.After(timed) {
					longest = max(longest, time.Since(start))
				}
			}
		}
	}()
	return func() (int, time.Duration) {
		quit <- struct{}{}
		return failed, longest
	}
}

func (l *lab) etcdOutage(ctx context.Context, f fault) (outage, error) {
	var c etcdCluster
	defer c.close()
	if err := c.start(ctx, l, f.roundTrip); err != nil {
		return outage{}, err
	}
	at := c.leader
	// Like idraft's client, one call tries node after node for ten seconds.
	return measureOutage(ctx, c.nodes[c.leader], f.signal, func() error {
		for start := time.Now(); ; at = (at + 1) % len(c.conns) {
			attempt, cancel := context.WithTimeout(ctx, etcdAttemptTimeout+3*f.roundTrip)
			_, err := etcdRevision(attempt, c.conns[at])
			cancel()
			if err == nil || ctx.Err() != nil || time.Since(start) > 10*time.Second {
				return err
			}
		}
	})
}
