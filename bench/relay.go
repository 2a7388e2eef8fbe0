//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// relayVariable makes this program the relay process, and holds its [relays] as JSON.
const relayVariable = "BENCH_RELAYS"

// relays are TCP proxies that delay the traffic between nodes. Unlike the kernel's netem,
// they need neither root nor Linux.
type relays struct {
	// Connections to Fronts[i] are passed on to Backs[i].
	Fronts, Backs []string
	RoundTrip     time.Duration
}

// reservePeers returns the addresses on which three nodes listen for each other, and those
// which they advertise. Unless the round trip is zero, relays lie between the two.
func (l *lab) reservePeers(ctx context.Context, roundTrip time.Duration) (listen, advertise []string, err error) {
	a, err := l.reserve(6)
	if err != nil {
		return nil, nil, err
	}
	r := relays{Fronts: a[:3], Backs: a[3:], RoundTrip: roundTrip}
	if roundTrip == 0 {
		return r.Backs, r.Backs, nil
	}
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	encoded, err := json.Marshal(r)
	if err != nil {
		return nil, nil, err
	}
	// Each sleep occupies one of Go's processors, so the relay gets enough for all its connections.
	if _, err := l.start(home{dir: l.dir}, []string{relayVariable + "=" + string(encoded), "GOMAXPROCS=32"}, self); err != nil {
		return nil, nil, err
	}
	return r.Backs, r.Fronts, l.awaitReady(ctx, listening(r.Fronts[2]))
}

func serveRelays(encoded string) error {
	var r relays
	if err := json.Unmarshal([]byte(encoded), &r); err != nil {
		return err
	}
	// Waking up and passing the bytes on take time too, which matters in a short round trip.
	took, err := timeRoundTrip(r.RoundTrip / 2)
	if err != nil {
		return err
	}
	delay := r.RoundTrip/2 - (took-r.RoundTrip)/2
	failed := make(chan error)
	for i, front := range r.Fronts {
		listener, err := net.Listen("tcp", front)
		if err != nil {
			return err
		}
		go func() { failed <- relay(listener, r.Backs[i], delay) }()
	}
	return <-failed
}

// timeRoundTrip returns the median time that a byte takes through a relay and back.
func timeRoundTrip(delay time.Duration) (time.Duration, error) {
	var listeners [2]net.Listener
	for i := range listeners {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return 0, err
		}
		defer listener.Close()
		listeners[i] = listener
	}
	front, back := listeners[0], listeners[1]
	go func() { _ = relay(front, back.Addr().String(), delay) }() // it ends with its listener
	caller, err := net.Dial("tcp", front.Addr().String())
	if err != nil {
		return 0, err
	}
	defer caller.Close()
	echo, err := back.Accept()
	if err != nil {
		return 0, err
	}
	defer echo.Close()
	go func() { _, _ = io.Copy(echo, echo) }() // a failure shows in the caller's read

	times := make([]time.Duration, 31)
	for i := range times {
		start, message := time.Now(), []byte{0}
		if _, err := caller.Write(message); err != nil {
			return 0, err
		}
		if _, err := caller.Read(message); err != nil {
			return 0, err
		}
		times[i] = time.Since(start)
	}
	return median(times, func(d time.Duration) time.Duration { return d }), nil
}

func relay(front net.Listener, back string, delay time.Duration) error {
	for {
		caller, err := front.Accept()
		if err != nil {
			return err
		}
		callee, err := net.Dial("tcp", back)
		if err != nil {
			caller.Close()
			continue
		}
		go copyLate(callee, caller, delay)
		go copyLate(caller, callee, delay)
	}
}

// copyLate writes each piece the delay after it was read, and closes to when from has ended.
// It reads ahead, so that the delay is a latency and not a limit on throughput.
func copyLate(to, from net.Conn, delay time.Duration) {
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 1024)
	go func() {
		defer close(pieces)
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			pieces <- piece{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	defer to.Close()
	for p := range pieces {
		sleepUntil(p.due)
		_, _ = to.Write(p.data) // if to is broken, the copy in the other direction closes from
	}
}

// sleepUntil sleeps in the kernel, because an idle Go program's timers are up to a millisecond late.
func sleepUntil(due time.Time) {
	for left := time.Until(due); left > 0; left = time.Until(due) {
		timeout := unix.NsecToTimeval(left.Nanoseconds())
		_, _ = unix.Select(0, nil, nil, nil, &timeout) // a signal only ends it early
	}
}
