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
	idraftKill = "idraft, kill -9"
	idraftTerm = "idraft, SIGTERM"
	idraftStop = "idraft, SIGSTOP"
	etcdKill   = "etcd, kill -9"
	etcdStop   = "etcd, SIGSTOP"

	// settleTime is how long callers run before a fault, and after the recovery.
	settleTime = 500 * time.Millisecond
	// etcdAttemptTimeout is short, because a follower that has forwarded a Put to a dead
	// leader waits seconds before it fails the call.
	etcdAttemptTimeout = 50 * time.Millisecond
	// steadyBurst is how many IDs the buffered client takes each millisecond.
	steadyBurst = 10
)

// An outage is what callers saw when the leader was stopped.
type outage struct {
	// gap is the longest time between two successful calls.
	gap    time.Duration
	errors int
	// These two come from a buffered client that runs beside the closed loop.
	bufferedErrors int
	longestCall    time.Duration
}

// measureOutages repeats each fault on a new cluster, and keeps the median gap, the
// sum of errors and the longest call.
func measureOutages(ctx context.Context, l *lab) error {
	for _, fault := range []struct {
		name  string
		trial func() (outage, error)
	}{
		{idraftKill, func() (outage, error) { return l.idraftOutage(ctx, syscall.SIGKILL) }},
		{idraftTerm, func() (outage, error) { return l.idraftOutage(ctx, syscall.SIGTERM) }},
		{idraftStop, func() (outage, error) { return l.idraftOutage(ctx, syscall.SIGSTOP) }},
		{etcdStop, func() (outage, error) { return l.etcdOutage(ctx, syscall.SIGSTOP) }},
		{etcdKill, func() (outage, error) { return l.etcdOutage(ctx, syscall.SIGKILL) }},
	} {
		var all outage
		var gaps []time.Duration
		for range l.repeats {
			o, err := fault.trial()
			l.stopAll()
			if err != nil {
				return fmt.Errorf("%s: %w", fault.name, err)
			}
			gaps = append(gaps, o.gap)
			all.errors += o.errors
			all.bufferedErrors += o.bufferedErrors
			all.longestCall = max(all.longestCall, o.longestCall)
		}
		all.gap = median(gaps)
		l.outages[fault.name] = all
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
	fault := time.AfterFunc(settleTime, func() {
		if leader.Signal(signal) == nil && signal == syscall.SIGSTOP {
			paused.Store(leader.AwaitPaused(startStopTimeout) == nil)
		}
	})
	defer fault.Stop()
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

func (l *lab) idraftOutage(ctx context.Context, signal syscall.Signal) (outage, error) {
	c, err := l.startIdraft(ctx)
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
	o, err := measureOutage(ctx, c.nodes[c.leader], signal, func() error { _, err := ordered.Next(ctx); return err })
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

func (l *lab) etcdOutage(ctx context.Context, signal syscall.Signal) (outage, error) {
	var c etcdCluster
	defer c.close()
	if err := c.start(ctx, l); err != nil {
		return outage{}, err
	}
	at := c.leader
	// Like idraft's client, one call tries node after node for ten seconds.
	return measureOutage(ctx, c.nodes[c.leader], signal, func() error {
		for start := time.Now(); ; at = (at + 1) % len(c.conns) {
			attempt, cancel := context.WithTimeout(ctx, etcdAttemptTimeout)
			_, err := etcdRevision(attempt, c.conns[at])
			cancel()
			if err == nil || ctx.Err() != nil || time.Since(start) > 10*time.Second {
				return err
			}
		}
	})
}
