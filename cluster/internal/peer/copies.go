package peer

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// bootLength gives a boot ID 60 random bits.
	bootLength = 12
	// challengeTimeout is how long the process at a member's known address has to answer. It
	// is shorter than handshakeTimeout, since a handshake waits for it.
	challengeTimeout = time.Second
)

// process is one run of a member. A copy of a data directory has the member's ID, so only
// the boot ID tells the two apart. The first release has no boot ID, and its processes are
// told apart by their addresses alone.
type process struct {
	member Member
	boot   string
	// ctx ends when another process of the member is admitted.
	ctx context.Context
	end context.CancelFunc
}

func (p *process) is(m Member, boot string) bool {
	return p != nil && p.boot == boot && p.member.PeerAddress == m.PeerAddress
}

// own ties conn to the process. A process that was only paused when its successor was
// admitted must then connect again, and is turned away as a copy.
func (p *process) own(conn net.Conn) net.Conn { return track(p.ctx, conn, func() {}) }

// copyError refuses a process because another one answers as the same member.
type copyError struct{ name, original string }

func (e copyError) Error() string {
	return fmt.Sprintf("member %s runs at %s, and the other process is a copy of it", e.name, e.original)
}

// Boot returns this process's boot ID.
func (n *Network) Boot() string { return n.boot }

// BootOf returns the boot ID of a member's admitted process. It is empty if that runs the
// first release, or if there has been no handshake with the member.
func (n *Network) BootOf(id raft.ServerID) string {
	if p := n.process(id); p != nil {
		return p.boot
	}
	return ""
}

// Acquaintances returns the members with which there has been a handshake.
func (n *Network) Acquaintances() (members []Member) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.processes {
		members = append(members, p.member)
	}
	return members
}

func (n *Network) process(id raft.ServerID) *process {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.processes[id]
}

// admit accepts a process as member m, and from then on dials m at its address. reached is
// the address at which this node has just dialed it, or "".
//
// Invariant: a new process is refused only on proof, which is that another one answers as m,
// on a new connection, at an address that is on record for m. An old connection would prove
// nothing: it lingers after its process has died.
func (n *Network) admit(m Member, boot, reached string) (*process, error) {
	for {
		known := n.process(m.ID)
		if known.is(m, boot) {
			n.rememberAddress(m)
			return known, nil
		}
		_, err, _ := n.admissions.Do(fmt.Sprint(m.ID, " ", boot, " ", m.PeerAddress), func() (any, error) {
			addresses := []string{n.cfg.AddressOf(m.ID)}
			if known != nil {
				addresses = append(addresses, known.member.PeerAddress)
			}
			addresses = slices.DeleteFunc(slices.Compact(addresses), func(a string) bool { return a == "" || a == reached })
			if original := n.findOther(n.Cluster(), m, boot, addresses); original != "" {
				return nil, copyError{name: m.Name, original: original}
			}
			n.succeed(known, m, boot)
			return nil, n.ctx.Err()
		})
		if err != nil {
			return nil, err
		}
	}
}

// succeed puts a new process of m in the place of known, which may be nil. It does nothing
// if yet another has been admitted meanwhile, since that one must be challenged first.
func (n *Network) succeed(known *process, m Member, boot string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.processes[m.ID] != known {
		return
	}
	if known != nil {
		known.end()
	} else if len(n.processes) >= maxAddresses {
		for _, p := range n.processes {
			p.end()
		}
		clear(n.processes)
	}
	p := &process{member: m, boot: boot}
	p.ctx, p.end = context.WithCancel(n.ctx)
	n.processes[m.ID] = p
}

// IsCopy reports whether another process answers as this member of cluster at address. It
// may be called before [Network.Join].
func (n *Network) IsCopy(cluster, address string) bool {
	return n.findOther(cluster, n.cfg.Self, n.boot, []string{address}) != ""
}

// findOther challenges the addresses, and returns one at which a process other than the
// given one answers as member m, or "".
func (n *Network) findOther(cluster string, m Member, boot string, addresses []string) string {
	ctx, cancel := context.WithTimeout(n.ctx, challengeTimeout)
	defer cancel()
	taken := make([]bool, len(addresses))
	var challenges sync.WaitGroup
	for i, address := range addresses {
		challenges.Go(func() {
			if conn, w, err := n.connect(ctx, address, hello{Protocol: probe, Cluster: cluster, Challenge: true}); err == nil {
				_ = conn.Close()
				taken[i] = w.Member.ID == m.ID && (w.Boot != boot || w.Member.PeerAddress != m.PeerAddress)
			}
		})
	}
	challenges.Wait()
	if i := slices.Index(taken, true); i >= 0 {
		return addresses[i]
	}
	return ""
}
