package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// ErrClosed is the error of a call that is made after [Client.Close], or that was
// waiting when the client closed.
var ErrClosed = errors.New("the idraft client is closed")

// Client is a connection to one cluster.
type Client struct {
	config  Config
	tasks   *taskGroup
	router  *router
	conn    *failoverConn
	batcher *batcher
	keys    *keyGenerator
	handles *handleCache

	generators generatorTable
	// scopeRefills counts the refills in flight for handles that have a scope.
	scopeRefills atomic.Int64
}

// New returns a client without waiting for the network. It connects on first use.
func New(config Config) (*Client, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, err
	}
	tasks := newTaskGroup()
	router, err := newRouter(tasks, config)
	if err != nil {
		tasks.stop()
		return nil, err
	}
	c := &Client{
		config:  config,
		tasks:   tasks,
		router:  router,
		conn:    &failoverConn{router: router},
		batcher: newBatcher(tasks, router, config.Timeout),
		keys:    newKeyGenerator(),
		handles: newHandleCache(maxRetainedHandles),
	}
	tasks.spawn(c.batcher.run)
	return c, nil
}

// Close ends the client's connections and goroutines and discards the IDs that
// it holds. Calls that are waiting, and all later ones, fail with [ErrClosed].
// It spends up to a second on releasing Snowflake workers. Closing twice is harmless.
func (c *Client) Close() error {
	// Leases are released first, while the connections still work. Buffers are
	// emptied only after every goroutine has returned, so that no refill can add to
	// them again.
	c.generators.close()
	c.tasks.stop()
	for _, s := range c.handles.close() {
		s.buffer.discard()
	}
	return c.router.close()
}

// Sequence returns the handle of the named sequence, without I/O. A name that is
// invalid or unknown is reported when the handle is used. Hot paths should keep the
// handle.
func (c *Client) Sequence(name string) *Sequence {
	if s := c.handles.find(handleKey{name: name}); s != nil {
		return s
	}
	return c.handles.add(newSequence(c, name))
}

// Ensure creates the sequence unless it exists with the same fixed settings (kind,
// mode, start and so on), in which case it changes nothing. Build the definition
// with [ids.DefineCounter], or the Define function of another kind. Ensure applies
// [ids.Definition.WithDefaults] to it.
//
// Creating takes a token with the role manage or admin. A caller that may only allocate from the
// sequence gets the same answer if it exists, and otherwise an error that matches both
// [ids.ErrNotFound] and the refusal to create it.
//
// Series, a format, a ledger and shards are refused with [ids.ErrConflict] until every member
// runs a release that knows them.
func (c *Client) Ensure(ctx context.Context, definition ids.Definition) error {
	definition = definition.WithDefaults()
	if err := definition.Validate(); err != nil {
		return err
	}
	ctx, cancel := withDefaultTimeout(ctx, c.config.Timeout)
	defer cancel()
	err := c.createIfMissing(ctx, definition)
	if errors.Is(err, ids.ErrDenied) || errors.Is(err, ids.ErrUnauthenticated) {
		return c.checkExisting(ctx, definition, err)
	}
	return err
}

// checkExisting is Ensure for a caller whose attempt to create the sequence met with refusal.
func (c *Client) checkExisting(ctx context.Context, definition ids.Definition, refusal error) error {
	existing, _, err := c.Sequence(definition.Name).describe(ctx)
	if errors.Is(err, ids.ErrNotFound) {
		return fmt.Errorf("%w; this client cannot create it, since %w", err, refusal)
	}
	if err != nil {
		return err
	}
	return existing.CheckFixed(definition)
}

func (c *Client) createIfMissing(ctx context.Context, definition ids.Definition) error {
	if err := c.checkUnderstood(ctx, definition); err != nil {
		return err
	}
	_, err := idraftv1.NewAdminServiceClient(c.conn).CreateSequence(ctx, &idraftv1.CreateSequenceRequest{
		Definition: idraftv1.NewDefinition(definition),
		IfMissing:  true,
	})
	return err
}

// Conn returns a connection for the generated stubs of [idraftv1]. Unary calls fail
// over like the client's own, and so may be sent more than once: set request_id
// where a message has one. Their errors pass through [idraftv1.FromStatus]. A
// stream goes to the current node and is neither retried nor bounded by
// [Config.Timeout].
func (c *Client) Conn() grpc.ClientConnInterface { return c.conn }

// Config sets up a [Client]. Only Endpoints is required.
type Config struct {
	// Endpoints lists nodes of one cluster, each as HOST:PORT or unix:PATH.
	Endpoints []string
	// Token is the secret that is sent with every call, if the cluster requires
	// one. White space around it, such as a file's last newline, is dropped.
	Token string
	// TLS secures the connections; nil means plaintext. Unless it has a
	// ServerName, each node's certificate must name the host of its endpoint.
	TLS *tls.Config
	// Timeout bounds a call whose context has no deadline. The default is 10
	// seconds.
	Timeout time.Duration
	// Runway is how long the IDs held for a unique sequence should last at its
	// recent demand. The default is one minute.
	Runway time.Duration
	// Unbuffered makes the client take no IDs in advance, even for unique
	// sequences, and lease no worker: the nodes mint its Snowflake IDs.
	Unbuffered bool
	// PinEndpoints keeps the client to the nodes in Endpoints. Otherwise it also
	// connects to a leader that is not listed, when a node's reply names one.
	PinEndpoints bool
	// Now replaces the machine's clock, for tests of wrong clocks. The client uses
	// it to measure the demand that sizes the runway, to tell when a period has
	// ended, and as the clock of Snowflake's wait and bits policies. Deadlines do
	// not use it.
	Now func() time.Time
	// Dial opens the connections to nodes, on the network "tcp" or "unix". The
	// default is that of a zero [net.Dialer].
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// resolve checks the configuration and fills in its defaults.
func (c Config) resolve() (Config, error) {
	c.Token = strings.TrimSpace(c.Token)
	switch {
	case len(c.Endpoints) == 0:
		return c, ids.ErrInvalid.Errorf("no endpoints: list at least one node, as HOST:PORT or unix:PATH")
	case strings.ContainsFunc(c.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return c, ids.ErrInvalid.Errorf("the token has a space, a line break or a character outside ASCII")
	case c.Timeout < 0:
		return c, ids.ErrInvalid.Errorf("the timeout, %v, is negative", c.Timeout)
	case c.Runway < 0:
		return c, ids.ErrInvalid.Errorf("the runway, %v, is negative", c.Runway)
	}
	c.Timeout = cmp.Or(c.Timeout, 10*time.Second)
	c.Runway = cmp.Or(c.Runway, time.Minute)
	if c.Now == nil {
		c.Now = time.Now
	}
	if c.Dial == nil {
		c.Dial = new(net.Dialer).DialContext
	}
	return c, nil
}
