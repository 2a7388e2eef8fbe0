//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/bench"
)

// An etcdCluster is three etcd processes with default timers.
type etcdCluster struct {
	nodes     []*server
	endpoints []string
	conns     []*grpc.ClientConn
	leader    int
}

// start starts nodes that are a round trip apart, which may be zero, and waits for a leader.
// The caller must call close, even if it fails.
func (c *etcdCluster) start(ctx context.Context, l *lab, roundTrip time.Duration) error {
	program, err := find("etcd")
	if err != nil {
		return err
	}
	h, err := l.newHome("")
	if err != nil {
		return err
	}
	a, err := l.reserve(3)
	if err != nil {
		return err
	}
	peers, advertised, err := l.reservePeers(ctx, roundTrip)
	if err != nil {
		return err
	}
	var members []string
	for i, peer := range advertised {
		members = append(members, fmt.Sprintf("n%d=http://%s", i, peer))
	}
	for i, address := range a {
		name, peer, _ := strings.Cut(members[i], "=")
		p, err := l.start(h, nil, program, "--name", name, "--data-dir", name,
			"--listen-client-urls", "http://"+address, "--advertise-client-urls", "http://"+address,
			"--listen-peer-urls", "http://"+peers[i], "--initial-advertise-peer-urls", peer,
			"--initial-cluster", strings.Join(members, ","), "--logger", "zap", "--log-level", "error")
		if err != nil {
			return err
		}
		if err := l.awaitReady(ctx, listening(address)); err != nil {
			return err
		}
		conn, err := dialEtcd(address)
		if err != nil {
			return err
		}
		c.nodes, c.endpoints, c.conns = append(c.nodes, p), append(c.endpoints, address), append(c.conns, conn)
	}
	return l.awaitReady(ctx, c.findLeader)
}

// dialEtcd uses the flow-control windows of idraft's client.
func dialEtcd(address string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(), grpc.WithStaticStreamWindowSize(4<<20), grpc.WithStaticConnWindowSize(4<<20))
}

func (c *etcdCluster) findLeader(ctx context.Context) error {
	c.leader = -1
	for i, conn := range c.conns {
		leads, err := etcdLeads(ctx, conn)
		if err != nil {
			return err
		}
		if leads {
			c.leader = i
		}
	}
	if c.leader < 0 {
		return errors.New("no node leads")
	}
	return nil
}

func (c *etcdCluster) close() {
	for _, conn := range c.conns {
		conn.Close()
	}
}

// sharedConn calls the leader through one connection.
func (c *etcdCluster) sharedConn(r row) source {
	return source{r, func() (bench.Target, error) {
		return sharedCall(func(ctx context.Context) (ids.Range, error) {
			return single(etcdRevision(ctx, c.conns[c.leader]))
		}), nil
	}}
}

// recordBesideEtcd starts a cluster of idraft and one of etcd, each with nodes that are a round
// trip apart, and records their sources in turns. Without etcd, it records idraft's alone.
func (l *lab) recordBesideEtcd(ctx context.Context, roundTrip time.Duration, ours func(*cluster) []source, theirs func(*etcdCluster) source) error {
	defer l.stopAll()
	c, err := l.startIdraft(ctx, roundTrip)
	if err != nil {
		return err
	}
	var etcd etcdCluster
	defer etcd.close()
	if err := etcd.start(ctx, l, roundTrip); l.isMissing(err) {
		return l.recordBeside(ctx, c, ours(c)...)
	} else if err != nil {
		return err
	}
	leader := etcd.leader
	if err := l.recordBeside(ctx, c, append(ours(c), theirs(&etcd))...); err != nil {
		return err
	}
	if err := l.awaitReady(ctx, etcd.findLeader); err != nil || etcd.leader == leader {
		return err
	}
	return errors.New("etcd has changed its leader, so some of its calls went through a follower")
}

func measureEtcd(ctx context.Context, l *lab) error {
	return l.recordBesideEtcd(ctx, 0,
		func(c *cluster) []source { return []source{c.sharedClient(ctx, gaplessClient, ids.Gapless)} },
		func(etcd *etcdCluster) source { return etcd.sharedConn(etcdPut) })
}

// The two calls to etcd are encoded by hand from these field numbers, which spares this
// module etcd's client and all its dependencies.
const (
	etcdKeyField      = 1 // of PutRequest
	etcdHeaderField   = 1 // of every response
	etcdLeaderField   = 4 // of StatusResponse
	etcdMemberField   = 2 // of ResponseHeader
	etcdRevisionField = 3 // of ResponseHeader
)

var etcdPutRequest = protowire.AppendString(protowire.AppendTag(nil, etcdKeyField, protowire.BytesType), "id")

// etcdRevision puts an empty value, and returns the revision that this made.
func etcdRevision(ctx context.Context, conn *grpc.ClientConn) (int64, error) {
	reply, err := invoke(ctx, conn, "/etcdserverpb.KV/Put", etcdPutRequest)
	return int64(headerNumber(reply, etcdRevisionField)), err
}

func etcdLeads(ctx context.Context, conn *grpc.ClientConn) (bool, error) {
	reply, err := invoke(ctx, conn, "/etcdserverpb.Maintenance/Status", nil)
	leader, _ := protowire.ConsumeVarint(field(reply, etcdLeaderField))
	return leader != 0 && leader == headerNumber(reply, etcdMemberField), err
}

// invoke makes a call without generated types. The encoded request and reply travel
// as the unknown fields of Empty messages.
func invoke(ctx context.Context, conn *grpc.ClientConn, method string, encoded []byte) ([]byte, error) {
	var request, reply emptypb.Empty
	request.ProtoReflect().SetUnknown(encoded)
	err := conn.Invoke(ctx, method, &request, &reply)
	return reply.ProtoReflect().GetUnknown(), err
}

func headerNumber(reply []byte, number protowire.Number) uint64 {
	header, _ := protowire.ConsumeBytes(field(reply, etcdHeaderField))
	value, _ := protowire.ConsumeVarint(field(header, number))
	return value
}

// field returns the encoded value of a field, or nil.
func field(message []byte, number protowire.Number) []byte {
	for {
		found, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		if found == number {
			return message[protowire.SizeTag(number):size]
		}
		message = message[size:]
	}
}
