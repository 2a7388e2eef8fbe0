package auth

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"
)

// recheckEvery is the least time between two reads of the TLS files, so that a flood
// of handshakes does not become a flood of disk reads.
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
	// badFiles is the fingerprint of the unusable files that were last logged, so that
	// each bad state is logged once. It is empty while the files are usable.
	badFiles string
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

// current returns the newest set in which the CA bundle, the certificate and the key
// were valid together. It rereads the files if a check is due.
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
		// Compare the files and not the error: the message for an expired certificate
		// holds the current time, so it differs at every check.
		if files := c.files.fingerprint(); files != c.badFiles {
			c.badFiles = files
			c.log.Warn("the TLS files have changed but cannot be used; keeping the old ones", "error", err)
		}
		return c.set
	}
	if set != c.set {
		c.log.Info("reloaded the TLS files", "expires", set.expiry)
	}
	c.set, c.badFiles = set, ""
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
// certificate must also be valid for server authentication, so that the holder of a
// client-only certificate cannot pose as a member.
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

// server returns a configuration that, at each handshake, calls base and adds the
// current certificate and CAs to its result.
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
		// RootCAs is fixed and would miss a reload, so the standard check is off and
		// VerifyConnection checks the chain and the host against the current CAs.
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

// tlsFiles holds the paths from which a tlsSet is loaded.
type tlsFiles struct{ ca, cert, key string }

// tlsSet is a certificate, and the CAs under which it is valid. It is immutable.
type tlsSet struct {
	certificate tls.Certificate
	roots       *x509.CertPool
	expiry      time.Time
	source      string // the digest of the files that it was loaded from
}

// read returns the CA bundle, the certificate and the key.
func (f tlsFiles) read() (contents [3][]byte, err error) {
	for i, path := range []string{f.ca, f.cert, f.key} {
		if contents[i], err = os.ReadFile(path); err != nil {
			return contents, fmt.Errorf("cannot read a TLS file: %w", err)
		}
	}
	return contents, nil
}

// fingerprint returns a digest of the files' contents, even if some cannot be read.
func (f tlsFiles) fingerprint() string {
	contents, _ := f.read() // an unreadable file counts as empty
	return digestFiles(contents)
}

// digestFiles hashes the contents of the files. Modification times would miss a
// change, because a copy or a swapped symbolic link can keep them.
func digestFiles(contents [3][]byte) string {
	sum := sha256.Sum256(bytes.Join(contents[:], []byte{0}))
	return string(sum[:])
}

// load reads and checks the files. If they have not changed since old was loaded, it
// returns old. old may be nil.
func (f tlsFiles) load(old *tlsSet) (*tlsSet, error) {
	contents, err := f.read()
	if err != nil {
		return nil, err
	}
	set := &tlsSet{roots: x509.NewCertPool(), source: digestFiles(contents)}
	if old != nil && old.source == set.source {
		return old, nil
	}
	authorities, err := parseCertificates(contents[0])
	if err != nil {
		return nil, fmt.Errorf("CA file %s: %w", f.ca, err)
	}
	for _, authority := range authorities {
		set.roots.AddCert(authority)
	}
	chain, err := parseCertificates(contents[1])
	if err != nil {
		return nil, fmt.Errorf("certificate file %s: %w", f.cert, err)
	}
	if set.certificate, err = tls.X509KeyPair(contents[1], contents[2]); err != nil {
		return nil, fmt.Errorf("%s is not the key of %s: %w", f.key, f.cert, err)
	}
	if set.expiry, err = set.verify(chain, x509.ExtKeyUsageAny, ""); err != nil {
		return nil, fmt.Errorf("certificate %s is not valid under the CA in %s: %w", f.cert, f.ca, err)
	}
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		if _, err := set.verify(chain, usage, ""); err != nil {
			return nil, fmt.Errorf("certificate %s must allow both server and client authentication, since members dial each other: %w", f.cert, err)
		}
	}
	return set, nil
}

// verify checks a chain, leaf first, and returns when it stops being valid. An
// empty host is not checked.
func (s *tlsSet) verify(chain []*x509.Certificate, usage x509.ExtKeyUsage, host string) (expiry time.Time, err error) {
	if len(chain) == 0 {
		return expiry, errors.New("no certificate was presented")
	}
	options := x509.VerifyOptions{Roots: s.roots, Intermediates: x509.NewCertPool(), DNSName: host, KeyUsages: []x509.ExtKeyUsage{usage}}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	paths, err := chain[0].Verify(options)
	if err != nil {
		return expiry, err
	}
	expiry = chain[0].NotAfter
	for _, link := range paths[0] {
		if link.NotAfter.Before(expiry) {
			expiry = link.NotAfter
		}
	}
	return expiry, nil
}

// parseCertificates refuses a bundle with a truncated or damaged certificate. The
// standard library would skip that one and accept the others.
func parseCertificates(text []byte) ([]*x509.Certificate, error) {
	var all []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		all = append(all, certificate)
	}
	switch {
	case len(all) < bytes.Count(text, []byte("-----BEGIN CERTIFICATE-")):
		return nil, errors.New("a certificate in it is cut short or damaged")
	case len(all) == 0:
		return nil, errors.New("it holds no PEM certificate")
	}
	return all, nil
}
