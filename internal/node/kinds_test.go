package node_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const year = 365 * 24 * time.Hour

// member is a running node whose clock is ahead by skew.
type member struct {
	*node.Node
	skew  atomic.Int64
	ids   idraftv1.IDServiceClient
	admin idraftv1.AdminServiceClient
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls for what no node announces.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	deadline, poll := time.After(30*time.Second), time.Tick(20*time.Millisecond)
	for err := try(); err != nil; err = try() {
		select {
		case <-poll:
		case <-deadline:
			t.Fatal(err)
		}
	}
}

// startCluster forms a cluster of three, with the leader first, that has one sequence.
func startCluster(t *testing.T, def ids.Definition) []*member {
	var running sync.WaitGroup
	members, endpoints := make([]*member, 3), make([]string, 3)
	for i := range members {
		m := new(member)
		n, err := node.Start(node.Config{
			Name: fmt.Sprint("n", i), DataDir: t.TempDir(), Listen: "127.0.0.1:0", PeerListen: "127.0.0.1:0",
			Now: func() time.Time { return time.Now().Add(time.Duration(m.skew.Load())) },
		})
		check(t, err)
		running.Go(func() { _ = n.Run(t.Context()) })
		t.Cleanup(running.Wait)
		conn, err := grpc.NewClient(n.Endpoint(), grpc.WithTransportCredentials(insecure.NewCredentials()))
		check(t, err)
		context.AfterFunc(t.Context(), func() { _ = conn.Close() })
		m.Node, m.ids, m.admin = n, idraftv1.NewIDServiceClient(conn), idraftv1.NewAdminServiceClient(conn)
		members[i], endpoints[i] = m, n.Endpoint()
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := operate.Init(ctx, client.Config{Endpoints: endpoints})
	check(t, err)
	_, err = members[0].admin.CreateSequence(ctx, &idraftv1.CreateSequenceRequest{Definition: idraftv1.NewDefinition(def)})
	check(t, err)
	status, err := members[0].admin.Status(ctx, new(idraftv1.StatusRequest))
	check(t, err)
	for _, s := range status.GetMembers() {
		if s.GetRole() == idraftv1.MemberRole_MEMBER_ROLE_LEADER {
			i := slices.Index(endpoints, s.GetMember().GetEndpoint())
			members[0], members[i] = members[i], members[0]
			return members
		}
	}
	t.Fatal("no leader")
	return nil
}

func near(what string, got, want time.Duration) error {
	if (got - want).Abs() > time.Minute {
		return fmt.Errorf("%s is %v, want %v", what, got, want)
	}
	return nil
}

func twitter(t *testing.T) ids.Layout {
	layout, err := ids.NewLayout("twitter", 0, time.Time{})
	check(t, err)
	return layout
}

// mintsAt checks how far ahead of true time the IDs from Next lie.
func (m *member) mintsAt(t *testing.T, want time.Duration) error {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	next, err := m.ids.Next(ctx, &idraftv1.NextRequest{Sequence: "s"})
	if err != nil {
		return err
	}
	parts, err := twitter(t).Decode(next.GetIds()[0])
	return errors.Join(err, near("the offset of an ID", time.Until(twitter(t).Time(parts.Tick)), want))
}

// showsOffset checks the member's clock offset in its metrics and in Status.
func (m *member) showsOffset(t *testing.T, want time.Duration) error {
	if got := m.Gauge(t, "idraft_clock_offset_seconds"); math.IsNaN(got) || math.Abs(got-want.Seconds()) > 60 {
		return fmt.Errorf("the metric shows an offset of %v s, want %v", got, want)
	}
	status, err := m.admin.Status(t.Context(), new(idraftv1.StatusRequest))
	for _, s := range status.GetMembers() {
		if s.GetMember().GetEndpoint() == m.Endpoint() {
			return near("the offset in Status", s.GetClockOffset().AsDuration(), want)
		}
	}
	return errors.Join(err, errors.New("the member is not in Status"))
}

func TestOneWildClockMovesNoTimestamp(t *testing.T) {
	for role, wild := range map[string]int{"leader": 0, "follower": 1} {
		for direction, skew := range map[string]time.Duration{"ahead": year, "behind": -year} {
			t.Run(role+" "+direction, func(t *testing.T) {
				t.Parallel()
				members := startCluster(t, ids.DefineSnowflake("s", twitter(t)))
				// The sound clocks move by an hour, so that a stale cluster time cannot pass.
				members[wild].skew.Store(int64(time.Hour + skew))
				members[(wild+1)%3].skew.Store(int64(time.Hour))
				members[(wild+2)%3].skew.Store(int64(time.Hour))
				eventually(t, func() error { return members[wild].showsOffset(t, skew) })
				for _, m := range members {
					eventually(t, func() error { return m.showsOffset(t, time.Duration(m.skew.Load())-time.Hour) })
					check(t, m.mintsAt(t, time.Hour))
					leased, err := m.ids.AcquireLease(t.Context(), &idraftv1.AcquireLeaseRequest{Sequence: "s", Holder: "test"})
					check(t, err)
					check(t, near("the offset of a lease", time.Until(twitter(t).Time(leased.GetLease().AsLease().Until)), time.Hour))
				}
			})
		}
	}
}

func TestNodesMintAgainAfterAWildMajority(t *testing.T) {
	t.Parallel()
	members := startCluster(t, ids.DefineSnowflake("s", twitter(t)))
	for _, skew := range []time.Duration{0, year, 0} {
		for _, m := range members {
			m.skew.Store(int64(skew))
		}
		eventually(t, func() error { return members[0].mintsAt(t, skew) })
	}
}

func TestPlainStubNeverGetsRawCounterValues(t *testing.T) {
	t.Parallel()
	def := ids.DefineScrambledBits("s", 53)
	for _, m := range startCluster(t, def) {
		_, err := m.ids.Range(t.Context(), &idraftv1.RangeRequest{Sequence: "s"})
		if err = idraftv1.FromStatus(err); !errors.Is(err, ids.ErrInvalid) {
			t.Fatalf("Range gives %v", err)
		}
		described, err := m.ids.Describe(t.Context(), &idraftv1.DescribeRequest{Sequence: "s"})
		check(t, err)
		scrambler, err := ids.NewScrambler(def, described.GetScrambleKey())
		check(t, err)
		next, err := m.ids.Next(t.Context(), &idraftv1.NextRequest{Sequence: "s"})
		check(t, err)
		id := next.GetIds()[0]
		if value, err := scrambler.Unscramble(id); err != nil || value == id || value > 1<<20 {
			t.Errorf("Next gives %d, which unscrambles to %d, %v", id, value, err)
		}
	}
}
