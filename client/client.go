package client

import (
	"context"
	"errors"

	"google.golang.org/grpc"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// ErrClosed is the error of a call that [Client.Close] preceded or interrupted.
var ErrClosed = errors.New("the idraft client is closed")

// Client is a connection to one cluster.
type Client struct {
	config  Config
	life    *lifetime
	router  *router
	conn    *failoverConn
	batcher *batcher
	keys    *keyMaker
	handles *handleCache

	generators generators
}

// New returns a client without waiting for the network. It connects on first use.
func New(config Config) (*Client, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, err
	}
	life := newLifetime()
	router, err := newRouter(life, config)
	if err != nil {
		life.end()
		return nil, err
	}
	c := &Client{
		config:  config,
		life:    life,
		router:  router,
		conn:    &failoverConn{life: life, router: router, timeout: config.Timeout},
		batcher: newBatcher(life, router, config.Timeout),
		keys:    newKeyMaker(),
		handles: newHandleCache(maxKeptHandles),
	}
	life.spawn(c.batcher.run)
	return c, nil
}

// Close ends the client's connections and goroutines and discards the IDs that
// it holds. Calls that are waiting, and all later ones, fail with [ErrClosed].
// It spends up to a second on releasing Snowflake workers. Closing twice is harmless.
func (c *Client) Close() error {
	c.generators.close()
	c.life.end()
	for _, s := range c.handles.release() {
		s.buffer.discard()
	}
	return c.router.close()
}

// Sequence returns the handle of the named sequence, without I/O. Faults in the
// name show when the handle is used. Hot paths should keep the handle.
func (c *Client) Sequence(name string) *Sequence {
	if s := c.handles.find(name); s != nil {
		return s
	}
	return c.handles.add(newSequence(c, name))
}

// Ensure creates the sequence unless it exists with the same fixed settings
// (kind, mode, start and so on), in which case it changes nothing. Begin with
// [ids.DefineCounter], or its like for another kind.
func (c *Client) Ensure(ctx context.Context, definition ids.Definition) error {
	if err := definition.Validate(); err != nil {
		return err
	}
	_, err := idraftv1.NewAdminServiceClient(c.conn).CreateSequence(ctx, &idraftv1.CreateSequenceRequest{
		Definition: idraftv1.NewDefinition(definition),
		IfMissing:  true,
	})
	return err
}

// Conn returns a connection for the generated stubs of [idraftv1]. Unary calls
// fail over like the client's own, so set request_id where a message has one,
// and their errors pass through [idraftv1.FromStatus]. A stream goes to the
// current node and is neither retried nor bounded by [Config.Timeout].
func (c *Client) Conn() grpc.ClientConnInterface { return c.conn }
