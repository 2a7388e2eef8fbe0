package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"strings"
	"time"

	"github.com/idraft/idraft/ids"
)

// Config sets up a [Client]. Only Endpoints is required.
type Config struct {
	// Endpoints lists nodes of one cluster, each as HOST:PORT or unix:PATH.
	Endpoints []string
	// Token is the secret that goes with every call, if the cluster wants one.
	// Space around it, such as a file's last newline, is dropped.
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
	// Unbuffered takes no IDs ahead, even for unique sequences, and leases no
	// worker: the nodes mint Snowflake IDs.
	Unbuffered bool
	// PinEndpoints never follows a leader hint to an endpoint that is not listed.
	PinEndpoints bool
	// Now replaces the machine's clock, for tests of wrong clocks. It sizes the
	// runway, and is the clock that Snowflake's wait and bits policies follow;
	// deadlines do not use it.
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
