// Package backend is what the HTTP and Redis fronts call: idraft's unary API, as a node
// or an agent answers it.
package backend

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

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
	// Recheck is how long the meaning of a dated key is trusted.
	Recheck time.Duration

	dated datedKeys
	// infos is the cache of CachedInfo. It is emptied when it is full.
	mu    sync.RWMutex
	infos map[string]SequenceInfo
}

// New returns a Client that calls through conn.
func New(conn grpc.ClientConnInterface) *Client {
	return &Client{IDs: idraftv1.NewIDServiceClient(conn), Admin: idraftv1.NewAdminServiceClient(conn), Recheck: DefaultRecheck}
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
