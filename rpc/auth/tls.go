package auth

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// recheckEvery keeps a flood of handshakes from becoming a flood of reads.
const recheckEvery = time.Second

// Certificates is a node's certificate and the CAs that it trusts. It follows
// changes to their files; connections that are already open are not affected.
type Certificates struct {
	files tlsFiles
	log   *slog.Logger
	now   func() time.Time

	mu      sync.Mutex
	set     *tlsSet
	checked time.Time
	// complaint is the fault that was last logged, until it is cured.
	complaint string
}

// LoadCertificates reads a CA bundle, and a certificate that chains to it and
// is valid for both server and client authentication. The log may be nil.
func LoadCertificates(caFile, certFile, keyFile string, log *slog.Logger) (*Certificates, error) {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	c := &Certificates{files: tlsFiles{ca: caFile, cert: certFile, key: keyFile}, log: log, now: time.Now}
	set, err := c.files.load(nil)
	if err != nil {
		return nil, err
	}
	c.set, c.checked = set, c.now()
	return c, nil
}

// current returns the newest set that was sound as a whole.
func (c *Certificates) current() *tlsSet {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	if now.Sub(c.checked) < recheckEvery {
		return c.set
	}
	c.checked = now
	set, err := c.files.load(c.set)
	if err != nil {
		// The text of an expiry holds the present time, so it cannot be compared.
		if fault := c.files.fingerprint(); fault != c.complaint {
			c.complaint = fault
			c.log.Warn("the TLS files have changed but cannot be used; keeping the old ones", "error", err)
		}
		return c.set
	}
	if set != c.set {
		c.log.Info("reloaded the TLS files", "expires", set.expiry)
	}
	c.set, c.complaint = set, ""
	return set
}

// Expiry returns when the certificate in use, or a CA above it, expires.
func (c *Certificates) Expiry() time.Time { return c.current().expiry }

// Front returns the configuration of a listener for clients, which offers the
// given ALPN protocols. A client's certificate is optional, and verified if given.
func (c *Certificates) Front(protocols ...string) *tls.Config {
	return c.server(func(*tlsSet) *tls.Config {
		return &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: protocols, ClientAuth: tls.VerifyClientCertIfGiven}
	})
}

// PeerServer returns the configuration of the listener for members. The caller's
// certificate must be a server's too, so that a client cannot pose as a member.
func (c *Certificates) PeerServer() *tls.Config {
	return c.server(func(set *tlsSet) *tls.Config {
		return &tls.Config{
			MinVersion:             tls.VersionTLS13,
			ClientAuth:             tls.RequireAndVerifyClientCert,
			SessionTicketsDisabled: true,
			VerifyConnection: func(state tls.ConnectionState) error {
				if _, err := set.verify(state.PeerCertificates, x509.ExtKeyUsageServerAuth, ""); err != nil {
					return fmt.Errorf("the caller's certificate is not a member's: %w", err)
				}
				return nil
			},
		}
	})
}

// server completes base with the current set at each handshake.
func (c *Certificates) server(base func(*tlsSet) *tls.Config) *tls.Config {
	build := func() *tls.Config {
		set := c.current()
		config := base(set)
		config.Certificates, config.ClientCAs = []tls.Certificate{set.certificate}, set.roots
		return config
	}
	outer := build()
	outer.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return build(), nil }
	return outer
}

// PeerClient returns the configuration for dialling the member at host, a name
// or an IP address with no port. It may be kept across reloads.
func (c *Certificates) PeerClient(host string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		ServerName: host,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &c.current().certificate, nil
		},
		// RootCAs cannot follow a reload, so VerifyConnection does its work.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if host == "" {
				return errors.New("the address of the member has no host to verify")
			}
			_, err := c.current().verify(state.PeerCertificates, x509.ExtKeyUsageServerAuth, host)
			return err
		},
	}
}
