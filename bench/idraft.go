//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/bench"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// A cluster is three idraft processes with default settings.
type cluster struct {
	nodes            []*server
	endpoints, redis []string
	// leader and term are as of the last findLeader.
	leader int
	term   uint64
}

func (l *lab) build(ctx context.Context) error {
	if l.binary != "" {
		return nil
	}
	path := filepath.Join(l.dir, "idraft")
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", path, "github.com/idraft/idraft/cmd/idraft").CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	l.binary = path
	return nil
}

// startIdraft forms a cluster whose nodes are a round trip apart, which may be zero.
func (l *lab) startIdraft(ctx context.Context, roundTrip time.Duration) (*cluster, error) {
	if err := l.build(ctx); err != nil {
		return nil, err
	}
	h, err := l.newHome("")
	if err != nil {
		return nil, err
	}
	peers, advertised, err := l.reservePeers(ctx, roundTrip)
	if err != nil {
		return nil, err
	}
	c := &cluster{}
	for i, name := range []string{"n1", "n2", "n3"} {
		a, err := l.reserve(3)
		if err != nil {
			return nil, err
		}
		p, err := l.start(h, nil, l.binary, "serve", "--name", name, "--data", name,
			"--listen", a[0], "--http-listen", a[1], "--redis-listen", a[2], "--peer-listen", peers[i], "--advertise-peer", advertised[i])
		if err != nil {
			return nil, err
		}
		if err := l.awaitReady(ctx, listening(a[0])); err != nil {
			return nil, err
		}
		c.nodes, c.endpoints, c.redis = append(c.nodes, p), append(c.endpoints, a[0]), append(c.redis, a[2])
	}
	if err := l.runToEnd(ctx, h, l.binary, "cluster", "init", "--endpoints", strings.Join(c.endpoints, ",")); err != nil {
		return nil, err
	}
	return c, l.awaitReady(ctx, c.findLeader)
}

func (c *cluster) findLeader(ctx context.Context) error {
	conn, err := client.New(client.Config{Endpoints: c.endpoints})
	if err != nil {
		return err
	}
	defer conn.Close()
	status, err := idraftv1.NewAdminServiceClient(conn.Conn()).Status(ctx, &idraftv1.StatusRequest{})
	if err != nil {
		return err
	}
	c.leader = -1
	for _, m := range status.GetMembers() {
		if !m.GetReady() {
			return errors.New("a node is not ready")
		}
		if m.GetRole() == idraftv1.MemberRole_MEMBER_ROLE_LEADER {
			c.leader, c.term = slices.Index(c.endpoints, m.GetMember().GetEndpoint()), m.GetTerm()
		}
	}
	if c.leader < 0 {
		return errors.New("no node leads")
	}
	return nil
}

// sequence makes a sequence that is named after its mode, with a client that the caller closes.
func (c *cluster) sequence(ctx context.Context, mode ids.Mode) (*client.Client, *client.Sequence, error) {
	conn, err := client.New(client.Config{Endpoints: c.endpoints})
	if err != nil {
		return nil, nil, err
	}
	definition := ids.DefineCounter(mode.String())
	definition.Mode = mode
	if err := conn.Ensure(ctx, definition); err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, conn.Sequence(definition.Name), nil
}

// idraftTarget returns the opener of a target that creates one sequence at endpoint
// and calls it through the given front, which listens at address.
func idraftTarget(ctx context.Context, endpoint, front, address string, mode ids.Mode) func() (bench.Target, error) {
	return func() (bench.Target, error) {
		return bench.Idraft(ctx, bench.Options{
			Client: client.Config{Endpoints: []string{endpoint}},
			Front:  front, FrontAddress: address, Mode: mode, Sequences: 1, Count: 1,
		})
	}
}

// sharedClient calls the leader for a sequence of the given mode, through one Go client.
func (c *cluster) sharedClient(ctx context.Context, r row, mode ids.Mode) source {
	return source{r, idraftTarget(ctx, c.endpoints[c.leader], "client", "", mode)}
}

// recordBeside is record for sources of which some are the cluster's. An election meanwhile is
// an error, since the cluster is healthy.
func (l *lab) recordBeside(ctx context.Context, c *cluster, sources ...source) error {
	term := c.term
	if err := l.record(ctx, sources...); err != nil {
		return err
	}
	if err := l.awaitReady(ctx, c.findLeader); err != nil || c.term == term {
		return err
	}
	return fmt.Errorf("there was an election, from term %d to %d", term, c.term)
}

// lap is the number of IDs between readings of the clock, since a reading costs more than an ID.
const lap = 1 << 16

func measureBuffered(ctx context.Context, l *lab) error {
	c, err := l.startIdraft(ctx, 0)
	if err != nil {
		return err
	}
	conn, sequence, err := c.sequence(ctx, ids.Unique)
	if err != nil {
		return err
	}
	defer conn.Close()
	var counter atomic.Int64
	laps := map[row]func() error{
		atomicAdd: func() error {
			for range lap {
				counter.Add(1)
			}
			return ctx.Err()
		},
		bufferedNext: func() error {
			for range lap {
				if _, err := sequence.Next(ctx); err != nil {
					return err
				}
			}
			return ctx.Err()
		},
	}
	// Warm up, so that the client's buffer grows to match the demand.
	if _, err := timePerID(1, l.duration, laps[bufferedNext]); err != nil {
		return err
	}
	for _, goroutines := range []int{1, 2} {
		for r, run := range laps {
			cost, err := timePerID(goroutines, l.duration, run)
			if err != nil {
				return err
			}
			m := measurement{r, goroutines}
			l.loops[m] = append(l.loops[m], cost)
		}
	}
	return nil
}

// timePerID runs laps on several goroutines for the duration, and returns the elapsed
// nanoseconds divided by the IDs that they took together.
func timePerID(goroutines int, duration time.Duration, run func() error) (float64, error) {
	var laps atomic.Int64
	var group sync.WaitGroup
	errs := make([]error, goroutines)
	start := time.Now()
	for i := range errs {
		group.Go(func() {
			for more := true; more; more = errs[i] == nil && time.Since(start) < duration {
				errs[i] = run()
				laps.Add(1)
			}
		})
	}
	group.Wait()
	return float64(time.Since(start)) / float64(laps.Load()*lap), errors.Join(errs...)
}
