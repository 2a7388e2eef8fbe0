package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"regexp"
	"slices"
	"time"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/internal/listen"
	"github.com/idraft/idraft/internal/nonblock"
	"github.com/idraft/idraft/internal/store"
	"github.com/idraft/idraft/rpc/auth"
)

// Defaults for the fields of a Config.
const (
	DefaultElectionTimeout = 500 * time.Millisecond
	DefaultSnapshotEvery   = 16384
	DefaultMaxConnections  = budget.DefaultConnections
)

// By convention, a node's other ports are at these offsets from its gRPC port.
const (
	PeerPortOffset  = 1
	HTTPPortOffset  = 2
	RedisPortOffset = 3
)

const minElectionTimeout = 50 * time.Millisecond

// Config describes a node. A listen address is HOST:PORT or, except for peers,
// unix:PATH.
type Config struct {
	Name    string
	DataDir string

	Listen     string
	PeerListen string
	// HTTPListen and RedisListen may be empty, which turns that front off.
	HTTPListen, RedisListen string
	// RedisCreate lets INCR create a sequence that is missing.
	RedisCreate bool
	// LeafSnowflake names the sequence behind Leaf's Snowflake route, if any.
	LeafSnowflake string
	// Advertise and AdvertisePeer default to the addresses listened on.
	Advertise     string
	AdvertisePeer string
	// Peers are the peer addresses of other members. They let members find each other
	// after all their addresses have changed.
	Peers []string
	// MaxConnections bounds the clients of each front.
	MaxConnections int
	// MemoryBudget bounds the bytes of calls in progress; the default is [budget.DefaultBytes].
	MemoryBudget int64

	// TLSCA, TLSCert and TLSKey name PEM files: all three, or none for plaintext.
	TLSCA, TLSCert, TLSKey string
	// Plaintext names the fronts that do without TLS.
	Plaintext []string
	// AdminToken turns authorization on. If it is empty, every caller may do everything,
	// unless the cluster requires tokens.
	AdminToken string
	// Anonymous holds patterns for the sequences from which callers may allocate without a
	// token.
	Anonymous []string
	// Insecure allows listeners beyond loopback without TLS or a token.
	Insecure bool
	// Audit receives admin actions as JSON lines; by default they go to Logger.
	Audit io.Writer

	// ElectionTimeout is Raft's. A silent leader is usually replaced sooner; see package cluster.
	ElectionTimeout time.Duration
	// SnapshotEvery is the number of log entries between snapshots.
	SnapshotEvery uint64

	// Now is the wall clock; the default is the machine's.
	Now func() time.Time
	// UptimeClock lets a test make days of the cluster's uptime pass at once. It must never go
	// back. No flag sets it, since uptime is what keeps a wrong wall clock from closing periods
	// and expiring request keys. The default is the machine's monotonic clock.
	UptimeClock func() time.Time
	// Logger defaults to none.
	Logger *slog.Logger
	// Network defaults to the machine's.
	Network Network
	// Device is nil outside tests.
	Device cluster.Device
	// OpenStore opens the store of an archive; the default is [store.Open].
	OpenStore store.Opener
}

// Network is how a node listens and reaches other members.
type Network interface {
	Listen(network, address string) (net.Listener, error)
	Dial(ctx context.Context, network, address string) (net.Conn, error)
}

type systemNetwork struct{}

func (systemNetwork) Listen(network, address string) (net.Listener, error) {
	return nonblock.Listen(network, address)
}

func (systemNetwork) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return nonblock.Dial(ctx, network, address)
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$`)

// complete fills in the defaults, and validates everything but the security settings.
func (c *Config) complete() error {
	c.ElectionTimeout = cmp.Or(c.ElectionTimeout, DefaultElectionTimeout)
	c.SnapshotEvery = cmp.Or(c.SnapshotEvery, DefaultSnapshotEvery)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	if c.Now == nil {
		c.Now = time.Now
	}
	if c.OpenStore == nil {
		c.OpenStore = store.Open
	}
	if c.Network == nil {
		c.Network = systemNetwork{}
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

// advertised returns the address to advertise for a listener. That is stated, if it is
// set. Otherwise it is the listen address with the port that was really bound, and with
// fallbackHost in place of a wildcard host.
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

// The fronts, as --plaintext names them.
const (
	frontGRPC  = "grpc"
	frontHTTP  = "http"
	frontRedis = "redis"
)

// loadSecurity validates the security settings and loads the certificates. It returns nil
// if TLS is off.
func (c *Config) loadSecurity() (*auth.Certificates, error) {
	files := slices.DeleteFunc([]string{c.TLSCA, c.TLSCert, c.TLSKey}, func(file string) bool { return file == "" })
	if err := c.checkSecurity(len(files)); err != nil {
		return nil, err
	}
	if len(files) == 0 {
		if c.AdminToken != "" && !listen.IsLocal(c.PeerListen) {
			c.Logger.Warn("without TLS, whoever reaches the peer port is a member and needs no token")
		}
		return nil, nil
	}
	return auth.LoadCertificates(c.TLSCA, c.TLSCert, c.TLSKey, c.Logger)
}

// checkSecurity refuses settings that are inconsistent, or that expose the node beyond
// loopback without TLS and a token. tlsFiles is how many of the three TLS files are named.
func (c *Config) checkSecurity(tlsFiles int) error {
	if tlsFiles != 0 && tlsFiles != 3 {
		return ids.ErrInvalid.Errorf("TLS needs all of --tls-ca, --tls-cert and --tls-key")
	}
	for _, front := range c.Plaintext {
		if front != frontGRPC && front != frontHTTP && front != frontRedis {
			return ids.ErrInvalid.Errorf("--plaintext takes grpc, http and redis, not %q", front)
		}
	}
	for _, address := range []string{c.Listen, c.PeerListen, c.HTTPListen, c.RedisListen} {
		if !listen.IsLocal(address) && !c.Insecure && (tlsFiles == 0 || c.AdminToken == "") {
			return ids.ErrInvalid.Errorf("%s is beyond loopback, which needs TLS (--tls-ca, --tls-cert, --tls-key) and --admin-token-file; "+
				"`idraft cert create` makes certificates, and --insecure does without", address)
		}
	}
	if c.AdminToken != "" {
		return errors.Join(auth.CheckSecret(c.AdminToken, true), auth.CheckPatterns(c.Anonymous))
	}
	if len(c.Anonymous) > 0 {
		return ids.ErrInvalid.Errorf("--anonymous limits nothing without --admin-token-file, since everything is then open")
	}
	return nil
}

// frontTLS returns the TLS settings of a front, or nil for plaintext.
func (c *Config) frontTLS(certificates *auth.Certificates, front string, protocols ...string) *tls.Config {
	if certificates == nil || slices.Contains(c.Plaintext, front) {
		return nil
	}
	return certificates.Front(protocols...)
}
