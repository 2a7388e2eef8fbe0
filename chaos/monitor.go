package chaos

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	statusInterval = 25 * time.Millisecond
	statusTimeout  = 250 * time.Millisecond
)

// monitor polls each node for its own status. It learns which nodes claim to lead, and
// the hashes of their states.
type monitor struct {
	nodes   []string
	clients []*client.Client
	now     func() time.Duration

	mu sync.Mutex
	// newest is the leadership of the highest term seen.
	newest history.Leadership
}

func newMonitor(nodes []string, cfg client.Config, now func() time.Duration) (*monitor, error) {
	m := &monitor{nodes: nodes, now: now}
	for _, endpoint := range cfg.Endpoints {
		one := cfg
		one.Endpoints, one.PinEndpoints = []string{endpoint}, true
		c, err := client.New(one)
		if err != nil {
			m.close()
			return nil, err
		}
		m.clients = append(m.clients, c)
	}
	return m, nil
}

// of returns a monitor of some of the nodes, which shares their clients and is not closed.
func (m *monitor) of(nodes []string) *monitor {
	some := &monitor{nodes: nodes, now: m.now}
	for _, node := range nodes {
		some.clients = append(some.clients, m.clients[slices.Index(m.nodes, node)])
	}
	return some
}

func (m *monitor) close() {
	for _, c := range m.clients {
		_ = c.Close()
	}
}

// ask returns node i's own view, or nil if it does not answer.
func (m *monitor) ask(ctx context.Context, i int, timeout time.Duration, withHash bool) *idraftv1.StatusResponse {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, _ := idraftv1.NewAdminServiceClient(m.clients[i].Conn()).Status(ctx, &idraftv1.StatusRequest{SelfOnly: true, StateHash: withHash})
	return reply
}

// status returns what node i reports about itself, or nil if it does not answer.
func (m *monitor) status(ctx context.Context, i int, timeout time.Duration, withHash bool) *idraftv1.MemberStatus {
	if members := m.ask(ctx, i, timeout, withHash).GetMembers(); len(members) > 0 {
		return members[0]
	}
	return nil
}

// halt returns the halt that any node reports, or nil.
func (m *monitor) halt(ctx context.Context) *idraftv1.Halt {
	for i := range m.nodes {
		if halt := m.ask(ctx, i, statusTimeout, false).GetHalt(); halt != nil {
			return halt
		}
	}
	return nil
}

// checkHalted returns an error unless every node says that the archive has halted it.
func (m *monitor) checkHalted(ctx context.Context) error {
	for i, node := range m.nodes {
		if !m.ask(ctx, i, statusTimeout, false).GetHalt().GetByArchive() {
			return fmt.Errorf("%s reports no halt by the archive", node)
		}
	}
	return nil
}

// newestRecord returns the highest number of a stored record that any node reports.
func (m *monitor) newestRecord(ctx context.Context) (number uint64) {
	for i := range m.nodes {
		number = max(number, m.ask(ctx, i, statusTimeout, false).GetArchive().GetRecord())
	}
	return number
}

// recordLeaderships polls all nodes until ctx ends, and returns the periods in which
// each claimed to lead.
func (m *monitor) recordLeaderships(ctx context.Context) []history.Leadership {
	leaderships := make([][]history.Leadership, len(m.nodes))
	var polling sync.WaitGroup
	for i := range m.nodes {
		polling.Go(func() { leaderships[i] = m.pollNode(ctx, i) })
	}
	polling.Wait()
	return slices.Concat(leaderships...)
}

func (m *monitor) pollNode(ctx context.Context, i int) (leaderships []history.Leadership) {
	for clock.Sleep(ctx, statusInterval) {
		status := m.status(ctx, i, statusTimeout, false)
		if status.GetRole() != idraftv1.MemberRole_MEMBER_ROLE_LEADER {
			continue
		}
		leadership := history.Leadership{Node: m.nodes[i], Term: status.GetTerm(), Start: m.now(), End: m.now()}
		if last := len(leaderships) - 1; last >= 0 && leaderships[last].Term == leadership.Term {
			leaderships[last].End = leadership.End
			continue
		}
		leaderships = append(leaderships, leadership)
		m.mu.Lock()
		if leadership.Term > m.newest.Term {
			m.newest = leadership
		}
		m.mu.Unlock()
	}
	return leaderships
}

// leader returns the name of the leader of the highest term seen, or "".
func (m *monitor) leader() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.newest.Node
}

// resetLeader forgets the highest term. The terms of a restored or resumed cluster may
// be lower, and would otherwise be ignored.
func (m *monitor) resetLeader() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.newest = history.Leadership{}
}

// stateHashes returns the hash of each node's state, or "" for a node that gives none.
func (m *monitor) stateHashes(ctx context.Context) []string {
	hashes := make([]string, len(m.nodes))
	for i := range m.nodes {
		hashes[i] = m.status(ctx, i, 5*time.Second, true).GetStateHash()
	}
	return hashes
}
