// Package backend is what the HTTP and Redis fronts call: idraft's unary API, as a node
// or an agent answers it.
package backend

import (
	"context"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Timeout is how long a front lets a request wait, mainly so that it outlasts an
// election. It is just under the five seconds after which Tinyid's client gives up.
const Timeout = 4800 * time.Millisecond

// MaxRunwayRange is the longest range that an agent takes from its runway. For a longer
// one it asks the cluster.
const MaxRunwayRange = 1000

// Client calls a node or an agent, which authorises each call and holds it to its
// token's rate. Errors match the reasons of package ids.
type Client struct {
	IDs   idraftv1.IDServiceClient
	Admin idraftv1.AdminServiceClient

	// infos is the cache of CachedInfo. It is emptied when it is full.
	mu    sync.RWMutex
	infos map[string]SequenceInfo
}

// New returns a Client that calls through conn.
func New(conn grpc.ClientConnInterface) *Client {
	return &Client{IDs: idraftv1.NewIDServiceClient(conn), Admin: idraftv1.NewAdminServiceClient(conn)}
}

// WithCaller returns a context for calls on behalf of one of a front's callers. It
// carries the caller's token, which may be empty, and its address for the audit log.
func WithCaller(ctx context.Context, token, address string) context.Context {
	ctx = peer.NewContext(ctx, &peer.Peer{Addr: callerAddress(address)})
	if token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
}

// callerAddress is a caller's address as a net.Addr.
type callerAddress string

func (callerAddress) Network() string  { return "front" }
func (a callerAddress) String() string { return string(a) }

const maxCachedInfos = 100_000

// SequenceInfo is the fields of a definition that decide whether a front can serve a
// sequence. Once it has issued an ID they never change, even if it is deleted and created
// again, so they can be cached without expiry.
type SequenceInfo struct {
	Kind      ids.Kind
	Mode      ids.Mode
	Increment int64
	// Provisional is whether the sequence has issued no ID yet, so that this must not be cached.
	Provisional bool
}

// CachedInfo returns a sequence's SequenceInfo, with which a front can refuse a request
// before it costs an ID. All callers share the cache, so a result proves neither that
// this caller has rights to the sequence nor that the sequence still exists.
func (c *Client) CachedInfo(ctx context.Context, name string) (SequenceInfo, error) {
	c.mu.RLock()
	info, known := c.infos[name]
	c.mu.RUnlock()
	if known {
		return info, nil
	}
	if err := ids.CheckName(name); err != nil {
		return SequenceInfo{}, err
	}
	reply, err := c.IDs.Describe(ctx, &idraftv1.DescribeRequest{Sequence: name})
	if err != nil {
		return SequenceInfo{}, err
	}
	def, err := reply.GetDefinition().AsDefinition()
	if err != nil {
		return SequenceInfo{}, err
	}
	info = SequenceInfo{Kind: def.Kind, Mode: def.Mode, Increment: def.Increment, Provisional: reply.GetProvisional()}
	if info.Provisional {
		return info, nil
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.infos == nil || len(c.infos) >= maxCachedInfos {
		c.infos = make(map[string]SequenceInfo)
	}
	c.infos[strings.Clone(name)] = info
	return info, nil
}
