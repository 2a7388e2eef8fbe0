package node

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net"
	"regexp"
	"time"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/listen"
)

// Defaults for the fields of a Config.
const (
	DefaultElectionTimeout = 500 * time.Millisecond
	DefaultSnapshotEvery   = 16384
	DefaultMaxConnections  = 10_000
)

const minElectionTimeout = 50 * time.Millisecond

// Config describes a node. A listen address is HOST:PORT or, except for peers,
// unix:PATH.
type Config struct {
	Name    string
	DataDir string

	Listen     string
	PeerListen string
	// HTTPListen and RedisListen may be empty, for no such front.
	HTTPListen, RedisListen string
	// RedisCreate lets INCR create a sequence that is missing.
	RedisCreate bool
	// LeafSnowflake names the sequence behind Leaf's Snowflake route, if any.
	LeafSnowflake string
	// Advertise and AdvertisePeer default to the addresses listened on.
	Advertise     string
	AdvertisePeer string
	// Peers are the peer addresses of other members, for when all have changed.
	Peers []string
	// MaxConnections bounds the clients of each front.
	MaxConnections int

	// TLSCA, TLSCert and TLSKey name PEM files: all three, or none for plaintext.
	TLSCA, TLSCert, TLSKey string
	// Plaintext names the fronts that do without TLS.
	Plaintext []string
	// AdminToken is empty if everything is open.
	AdminToken string
	// Anonymous matches the sequences from which callers allocate without a token.
	Anonymous []string
	// Insecure allows listeners beyond loopback without TLS or a token.
	Insecure bool
	// Audit receives admin actions as JSON lines; by default they go to Logger.
	Audit io.Writer

	// ElectionTimeout is how long a leader may be silent.
	ElectionTimeout time.Duration
	// SnapshotEvery is the number of log entries between snapshots.
	SnapshotEvery uint64

	// Now is the wall clock; the default is the machine's.
	Now func() time.Time
	// Logger defaults to none.
	Logger *slog.Logger
	// Network defaults to the machine's.
	Network Network
	// Device is nil outside tests.
	Device cluster.Device
}

// Network is how a node listens and reaches other members.
type Network interface {
	Listen(network, address string) (net.Listener, error)
	Dial(ctx context.Context, network, address string) (net.Conn, error)
}

type machineNetwork struct{}

func (machineNetwork) Listen(network, address string) (net.Listener, error) {
	return net.Listen(network, address)
}

func (machineNetwork) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, address)
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$`)

func (c *Config) complete() error {
	c.ElectionTimeout = cmp.Or(c.ElectionTimeout, DefaultElectionTimeout)
	c.SnapshotEvery = cmp.Or(c.SnapshotEvery, DefaultSnapshotEvery)
	c.MaxConnections = cmp.Or(c.MaxConnections, DefaultMaxConnections)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	if c.Now == nil {
		c.Now = time.Now
	}
	if c.Network == nil {
		c.Network = machineNetwork{}
	}

	switch {
	case !namePattern.MatchString(c.Name):
		return ids.ErrInvalid.Errorf("%q cannot name a node: use letters, digits, dots, dashes and underscores, as in a host name", c.Name)
	case c.Listen == "":
		return ids.ErrInvalid.Errorf("the node needs an address for gRPC clients")
	case c.DataDir == "":
		return ids.ErrInvalid.Errorf("the node needs a data directory")
	case c.ElectionTimeout < minElectionTimeout:
		return ids.ErrInvalid.Errorf("the election timeout must be at least %v, not %v", minElectionTimeout, c.ElectionTimeout)
	case listen.IsUnix(c.PeerListen):
		return ids.ErrInvalid.Errorf("peers need a HOST:PORT to listen on, not %q", c.PeerListen)
	case c.AdvertisePeer == "" && isWildcard(c.PeerListen):
		return ids.ErrInvalid.Errorf("the other nodes cannot dial %q: say where they reach this one with --advertise-peer", c.PeerListen)
	}
	for _, address := range append([]string{c.AdvertisePeer, c.Advertise}, c.Peers...) {
		if _, port, err := net.SplitHostPort(address); address != "" && (err != nil || port == "" || isWildcard(address)) {
			return ids.ErrInvalid.Errorf("cannot advertise or dial %q: give a HOST:PORT that others can dial", address)
		}
	}
	return nil
}

func isWildcard(address string) bool {
	host, _, err := net.SplitHostPort(address)
	return err == nil && (host == "" || net.ParseIP(host).IsUnspecified())
}

// advertised returns the address to give out for a listener: the one stated, or
// else the one listened on, with fallbackHost in place of a wildcard.
func advertised(stated, address string, listener net.Listener, fallbackHost string) string {
	if stated != "" {
		return stated
	}
	if listen.IsUnix(address) {
		return address
	}
	host, _, _ := net.SplitHostPort(address)
	if isWildcard(address) {
		host = fallbackHost
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return net.JoinHostPort(host, port)
}
