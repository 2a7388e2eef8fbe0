package rig

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// hold keeps the node from starting, and returns its process if one lives.
func (n *Node) hold() *process {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.holds++
	if !n.process.alive() {
		return nil
	}
	return n.process
}

func (n *Node) release() {
	n.mu.Lock()
	n.holds--
	n.mu.Unlock()
	n.revive()
}

// Kill sends SIGKILL, and keeps the nodes down until restart is called. It
// reports whether it saw a live process die.
func (c *Cluster) Kill(nodes []*Node) (restart func(), took bool) {
	return down(nodes, (*process).kill)
}

// Terminate is [Cluster.Kill] with SIGTERM. A paused node stops once it resumes.
func (c *Cluster) Terminate(nodes []*Node) (restart func(), took bool) {
	return down(nodes, func(p *process) {
		if !p.terminated.Swap(true) { // a second signal may mean "at once"
			p.signal(syscall.SIGTERM)
		}
		select {
		case <-p.done:
		case <-time.After(patience):
			c.Report(p.node.Name(), fmt.Sprintf("still runs %v after SIGTERM", patience))
			p.kill()
		}
	})
}

func down(nodes []*Node, end func(*process)) (restart func(), took bool) {
	var ended atomic.Bool
	each(nodes, func(n *Node) {
		if p := n.hold(); p != nil {
			end(p)
			ended.Store(true)
		}
	})
	return func() { each(nodes, (*Node).release) }, ended.Load()
}

// CutPower kills all the nodes, then drops what they had not synced. They stay
// down until restart is called, which must be done even after an error.
func (c *Cluster) CutPower(nodes []*Node) (restart func(), err error) {
	restart, _ = c.Kill(nodes)
	var mu sync.Mutex
	each(nodes, func(n *Node) {
		failure := n.dropUnsynced()
		mu.Lock()
		defer mu.Unlock()
		err = errors.Join(err, failure)
	})
	return restart, err
}

func (n *Node) dropUnsynced() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.disk == nil {
		return fmt.Errorf("%s has no disk of its own", n.Name())
	}
	survivor, err := n.disk.crash(n.cluster.cfg.Dir)
	if err != nil {
		return fmt.Errorf("%s: %w", n.Name(), err)
	}
	_, _ = n.disk.root.Close(), n.disk.image.Close()
	n.disk = survivor
	return nil
}

// Pause sends SIGSTOP, and reports whether it saw a process stopped. A pause
// ends with its process: one started meanwhile runs.
func (c *Cluster) Pause(nodes []*Node) (resume func(), took bool) {
	var paused []*process
	for _, n := range nodes {
		n.mu.Lock()
		if p := n.process; p.alive() && p.signal(syscall.SIGSTOP) {
			p.pauses++
			paused = append(paused, p)
		}
		n.mu.Unlock()
	}
	for _, p := range paused {
		took = took || p.awaitStopped()
	}
	return func() {
		for _, p := range paused {
			p.node.mu.Lock()
			if p.pauses--; p.pauses == 0 {
				p.signal(syscall.SIGCONT)
			}
			p.node.mu.Unlock()
		}
	}, took
}

func (p *process) awaitStopped() bool {
	for deadline := time.Now().Add(time.Second); p.alive() && time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if isStopped(p.cmd.Process.Pid) {
			return true
		}
	}
	return false
}
