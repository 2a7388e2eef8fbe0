//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/idraft/idraft/ids"
)

const (
	idraftKill = "idraft, kill -9"
	idraftTerm = "idraft, SIGTERM"
	etcdKill   = "etcd, kill -9"

	// calm is how long callers run before a fault, and after the recovery.
	calm = 500 * time.Millisecond
	// etcdAttempt is short because a follower holds a Put for a dead leader for seconds.
	etcdAttempt = 50 * time.Millisecond
	// steadyBurst is what the buffered client takes each millisecond.
	steadyBurst = 10
)

type outage struct {
	gap    time.Duration
	errors int
	// These are the buffered client's.
	bufferedErrors int
	longestCall    time.Duration
}

// measureOutages keeps the median gap, the sum of errors and the longest call.
func measureOutages(ctx context.Context, l *lab) error {
	for _, fault := range []struct {
		name  string
		trial func() (outage, error)
	}{
		{idraftKill, func() (outage, error) { return l.idraftOutage(ctx, syscall.SIGKILL) }},
		{idraftTerm, func() (outage, error) { return l.idraftOutage(ctx, syscall.SIGTERM) }},
		{etcdKill, func() (outage, error) { return l.etcdOutage(ctx) }},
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

// interrupt calls in a closed loop, signals the leader, and goes on until calls
// have succeeded for a while without it.
func interrupt(ctx context.Context, leader *process, signal syscall.Signal, call func() error) (outage, error) {
	var o outage
	if err := call(); err != nil {
		return o, err
	}
	// A timer lets the signal fall in the middle of a call. If it fails, the loop times out.
	fault := time.AfterFunc(calm, func() { _ = leader.cmd.Process.Signal(signal) })
	defer fault.Stop()
	start := time.Now()
	last := start
	for recovered := (time.Time{}); recovered.IsZero() || last.Sub(recovered) < calm; {
		if ctx.Err() != nil || time.Since(start) > 30*time.Second {
			return o, errors.New("the cluster did not recover")
		}
		gone := leader.exited()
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
	if err := l.await(ctx, c.findLeader); err != nil {
		return outage{}, err
	}
	stop := steadily(func() error { _, err := buffered.Next(ctx); return err })
	o, err := interrupt(ctx, c.nodes[c.leader], signal, func() error { _, err := ordered.Next(ctx); return err })
	o.bufferedErrors, o.longestCall = stop()
	return o, err
}

// steadily calls at a steady rate until stop. Calls of the first half of the calm
// are not timed, since the buffer is still growing to the demand.
func steadily(call func() error) (stop func() (failed int, longest time.Duration)) {
	var failed int
	var longest time.Duration
	quit := make(chan struct{})
	go func() {
		timed := time.Now().Add(calm / 2)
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

func (l *lab) etcdOutage(ctx context.Context) (outage, error) {
	var c etcdCluster
	defer c.close()
	if err := c.start(ctx, l); err != nil {
		return outage{}, err
	}
	at := c.leader
	// Like idraft's client, one call tries node after node for ten seconds.
	return interrupt(ctx, c.nodes[c.leader], syscall.SIGKILL, func() error {
		for start := time.Now(); ; at = (at + 1) % len(c.conns) {
			attempt, cancel := context.WithTimeout(ctx, etcdAttempt)
			_, err := etcdRevision(attempt, c.conns[at])
			cancel()
			if err == nil || ctx.Err() != nil || time.Since(start) > 10*time.Second {
				return err
			}
		}
	})
}
