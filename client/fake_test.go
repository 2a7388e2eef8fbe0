package client

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/simnet"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const fakeKey = "sixteen byte key"

// fakeNetwork is in memory, so that tests can run in virtual time.
type fakeNetwork struct {
	*simnet.Network
	hosts int
	// dials counts the connections, which are numbered from 1. Those whose number
	// is at most silenced drop every message.
	dials, silenced atomic.Int64
}

func newFakeNetwork() *fakeNetwork {
	n := new(fakeNetwork)
	n.Network = simnet.New(1, func(string) func(simnet.Message) simnet.Fate {
		number := n.dials.Add(1)
		return func(simnet.Message) simnet.Fate {
			if number <= n.silenced.Load() {
				return simnet.Fate{Loss: simnet.Silence}
			}
			return simnet.Fate{}
		}
	})
	return n
}

// silence makes the connections that exist drop everything. New ones work.
func (n *fakeNetwork) silence() { n.silenced.Store(n.dials.Load()) }

// fakeCluster is the state that fake nodes share. It starts with one sequence
// for each mode, named after it.
type fakeCluster struct {
	network *fakeNetwork
	// oldestVersion is the command version of the member that is furthest behind.
	oldestVersion atomic.Uint32

	mu          sync.Mutex
	identity    string
	definitions map[string]ids.Definition
	marks       map[string]ids.Position
	keys        map[string]*idraftv1.RangeResult
	leases      fakeLeases
}

func newFakeCluster() *fakeCluster {
	c := &fakeCluster{
		network:     newFakeNetwork(),
		identity:    "one",
		definitions: map[string]ids.Definition{},
		marks:       map[string]ids.Position{},
		keys:        map[string]*idraftv1.RangeResult{},
	}
	for _, mode := range []ids.Mode{ids.Unique, ids.Ordered, ids.Gapless} {
		c.define(mode.String(), func(d *ids.Definition) { d.Mode = mode })
	}
	return c
}

// neighbour returns another cluster on the same network.
func (c *fakeCluster) neighbour() *fakeCluster {
	other := newFakeCluster()
	other.network = c.network
	return other
}

func (c *fakeCluster) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *fakeCluster) define(name string, edit func(*ids.Definition)) {
	d := ids.DefineCounter(name)
	edit(&d)
	c.locked(func() { c.definitions[name] = d })
}

func (c *fakeCluster) mark(name string) (mark ids.Position) {
	c.locked(func() { mark = c.marks[name] })
	return mark
}

func (c *fakeCluster) grant(r *idraftv1.RangeRequest) *idraftv1.RangeResult {
	c.mu.Lock()
	defer c.mu.Unlock()
	if kept := c.keys[r.GetKey()]; kept != nil {
		return kept
	}
	d, from := c.definitions[r.GetSequence()], c.marks[r.GetSequence()]
	count := d.RangeSize
	if r.Count != nil {
		count = r.GetCount()
	}
	if r.GetRefill() {
		count = int64(max(min(ids.Position(count), d.Capacity()-from), 1))
	}
	err := d.CheckRoom(from, count)
	switch {
	case (r.GetKey() != "") != (d.Mode == ids.Gapless):
		err = ids.ErrInvalid.Errorf("keys are for gapless sequences")
	case r.GetScrambles() != (d.Kind == ids.Scrambled):
		err = ids.ErrInvalid.Errorf("scrambles is for scrambled sequences")
	case uint64(from) < r.GetSeen():
		err = ids.ErrBackwards.Errorf("behind the client")
	}
	if err != nil {
		return &idraftv1.RangeResult{Error: idraftv1.NewError(err)}
	}
	to := from + ids.Position(count)
	c.marks[d.Name] = to
	result := &idraftv1.RangeResult{Range: idraftv1.NewRange(d.Range(from, to)), Seen: uint64(to)}
	if r.GetKey() != "" {
		c.keys[r.GetKey()] = result
	}
	return result
}

// script answers one stream message in place of a fake node.
type script func(context.Context, *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error)

type fakeNode struct {
	idraftv1.UnimplementedIDServiceServer
	idraftv1.UnimplementedAdminServiceServer
	cluster  *fakeCluster
	endpoint string
	server   *grpc.Server
	// dial reaches the node. It is nil for one on the machine's network.
	dial func(ctx context.Context, network, address string) (net.Conn, error)

	mu        sync.Mutex
	leader    string
	script    script
	paused    bool
	messages  []*idraftv1.StreamRequest
	describes int
	// pings counts the calls of Peek, which the node holds until pingsResume and then ends with pingErr.
	pings       int
	pingsResume time.Time
	pingErr     error
}

// start adds a node on the fake network or, for a benchmark, on loopback.
func (c *fakeCluster) start(t testing.TB) *fakeNode {
	t.Helper()
	if _, measured := t.(*testing.B); measured {
		return c.listen(t, "tcp", "127.0.0.1:0")
	}
	c.network.hosts++
	host := fmt.Sprint("node", c.network.hosts)
	listener, err := c.network.Start(host).Listen("tcp", host+":1")
	must.Succeed(t, err)
	n := c.serve(t, listener)
	n.dial = c.network.Start("client").Dial
	return n
}

// listen adds a node on the machine's network.
func (c *fakeCluster) listen(t testing.TB, network, address string) *fakeNode {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), network, address)
	must.Succeed(t, err)
	n := c.serve(t, listener)
	if network == "unix" {
		n.endpoint = "unix:" + address
	}
	return n
}

func (c *fakeCluster) serve(t testing.TB, listener net.Listener) *fakeNode {
	n := &fakeNode{cluster: c, endpoint: listener.Addr().String(), server: grpc.NewServer(grpc.WaitForHandlers(true))}
	idraftv1.RegisterIDServiceServer(n.server, n)
	idraftv1.RegisterAdminServiceServer(n.server, n)
	go func() { _ = n.server.Serve(listener) }()
	t.Cleanup(n.server.Stop)
	return n
}

func (n *fakeNode) locked(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

func (n *fakeNode) setScript(s script)        { n.locked(func() { n.script = s }) }
func (n *fakeNode) setLeader(endpoint string) { n.locked(func() { n.leader = endpoint }) }

// pause makes the node accept calls and answer none.
func (n *fakeNode) pause() {
	n.locked(func() { n.paused, n.pingsResume = true, time.Now().Add(time.Hour) })
	n.setScript(func(ctx context.Context, _ *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})
}

// holdMessages makes the node signal arrived for each message, and answer it only
// after a receive from proceed.
func (n *fakeNode) holdMessages() (arrived <-chan struct{}, proceed chan<- struct{}) {
	in, out := make(chan struct{}, 100), make(chan struct{})
	n.setScript(func(ctx context.Context, m *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
		in <- struct{}{}
		select {
		case <-out:
			return n.answer(m), nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	})
	return in, out
}

// holdThenFail holds the next message until fail is called, and then ends its
// stream with err. Later messages are answered.
func (n *fakeNode) holdThenFail(err error) (fail func()) {
	failed := make(chan struct{})
	n.setScript(func(ctx context.Context, _ *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
		n.setScript(nil)
		select {
		case <-failed:
		case <-ctx.Done():
		}
		return nil, err
	})
	return func() { close(failed) }
}

// failFirst makes the node end its stream with each of errs in turn, one for each
// message, and answer normally after that.
func (n *fakeNode) failFirst(errs ...error) {
	var calls atomic.Int64
	n.setScript(func(_ context.Context, m *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
		if i := int(calls.Add(1)) - 1; i < len(errs) {
			return nil, errs[i]
		}
		return n.answer(m), nil
	})
}

// failAlways ends the stream with err in reply to every message.
func (n *fakeNode) failAlways(err error) {
	n.setScript(func(context.Context, *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) { return nil, err })
}

// replyAlways answers every message with results, whatever it asked for.
func (n *fakeNode) replyAlways(results []*idraftv1.RangeResult) {
	n.setScript(func(context.Context, *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
		return &idraftv1.BatchResponse{Results: results}, nil
	})
}

func oneRange(first, count, increment int64) []*idraftv1.RangeResult {
	return []*idraftv1.RangeResult{{Range: &idraftv1.Range{First: first, Count: count, Increment: increment}}}
}

// oneRefusal is a reply that refuses a single request and leaves the stream open.
func oneRefusal(reason ids.Reason) *idraftv1.BatchResponse {
	return &idraftv1.BatchResponse{Results: []*idraftv1.RangeResult{{Error: idraftv1.NewError(reason)}}}
}

func (n *fakeNode) awaitReceived(t testing.TB, count int) {
	t.Helper()
	must.Eventually(t, "messages to arrive", must.Hold(func() bool { return len(n.received()) == count }))
}

func (n *fakeNode) received() (messages []*idraftv1.StreamRequest) {
	n.locked(func() { messages = slices.Clone(n.messages) })
	return messages
}

func (n *fakeNode) requests() (requests []*idraftv1.RangeRequest) {
	for _, m := range n.received() {
		requests = append(requests, m.GetBatch().GetRequests()...)
	}
	return requests
}

func (n *fakeNode) described() (count int) {
	n.locked(func() { count = n.describes })
	return count
}

func (n *fakeNode) route() *idraftv1.Route {
	route := &idraftv1.Route{}
	n.locked(func() { route.Leader = n.leader })
	n.cluster.locked(func() { route.Cluster = n.cluster.identity })
	return route
}

func (n *fakeNode) answer(m *idraftv1.StreamRequest) *idraftv1.BatchResponse {
	reply := &idraftv1.BatchResponse{Route: n.route()}
	for _, r := range m.GetBatch().GetRequests() {
		reply.Results = append(reply.Results, n.cluster.grant(r))
	}
	return reply
}

func (n *fakeNode) Stream(stream idraftv1.IDService_StreamServer) error {
	for {
		m, err := stream.Recv()
		if err != nil {
			return err
		}
		var s script
		n.locked(func() { n.messages, s = append(n.messages, m), n.script })
		var reply *idraftv1.BatchResponse
		if s == nil {
			reply = n.answer(m)
		} else if reply, err = s(stream.Context(), m); err != nil {
			return err
		}
		if err := stream.Send(&idraftv1.StreamResponse{Batch: reply}); err != nil {
			return err
		}
	}
}

func (n *fakeNode) Describe(ctx context.Context, r *idraftv1.DescribeRequest) (*idraftv1.DescribeResponse, error) {
	var paused bool
	n.locked(func() { n.describes, paused = n.describes+1, n.paused })
	if paused {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	var d ids.Definition
	n.cluster.locked(func() { d = n.cluster.definitions[r.GetSequence()] })
	if d.Name == "" {
		return nil, refuse(ids.ErrNotFound, "no such sequence")
	}
	return &idraftv1.DescribeResponse{Definition: idraftv1.NewDefinition(d), Route: n.route(), ScrambleKey: []byte(fakeKey)}, nil
}

func (n *fakeNode) Peek(ctx context.Context, _ *idraftv1.PeekRequest) (*idraftv1.PeekResponse, error) {
	var resume time.Time
	var err error
	n.locked(func() { n.pings, resume, err = n.pings+1, n.pingsResume, n.pingErr })
	return new(idraftv1.PeekResponse), cmp.Or(sleepUntil(ctx, resume), err)
}

func sleepUntil(ctx context.Context, end time.Time) error {
	select {
	case <-time.After(time.Until(end)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (n *fakeNode) Lookup(_ context.Context, r *idraftv1.LookupRequest) (*idraftv1.LookupResponse, error) {
	var kept *idraftv1.RangeResult
	n.cluster.locked(func() { kept = n.cluster.keys[r.GetKey()] })
	if kept == nil {
		return nil, refuse(ids.ErrNotFound, "no such key")
	}
	return &idraftv1.LookupResponse{Range: kept.GetRange()}, nil
}

func (n *fakeNode) CreateSequence(_ context.Context, r *idraftv1.CreateSequenceRequest) (*idraftv1.CreateSequenceResponse, error) {
	d, err := r.GetDefinition().AsDefinition()
	if err != nil || !r.GetIfMissing() {
		return nil, refuse(ids.ErrInvalid, "unexpected request")
	}
	n.cluster.define(d.Name, func(into *ids.Definition) { *into = d })
	return &idraftv1.CreateSequenceResponse{}, nil
}

func refuse(reason ids.Reason, message string) error {
	return idraftv1.NewError(reason.Errorf("%s", message)).AsStatus().Err()
}
