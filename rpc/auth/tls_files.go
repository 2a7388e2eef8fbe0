package auth

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"time"
)

// tlsFiles is the paths that a tlsSet comes from.
type tlsFiles struct{ ca, cert, key string }

// tlsSet is a certificate and CAs that fit together. It never changes.
type tlsSet struct {
	certificate tls.Certificate
	roots       *x509.CertPool
	expiry      time.Time
	source      string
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

// fingerprint tells one state of the files from another, readable or not.
func (f tlsFiles) fingerprint() string {
	contents, _ := f.read() // what is missing counts as empty
	return digestFiles(contents)
}

// digestFiles goes by content, since times survive a copy or a swapped link.
func digestFiles(contents [3][]byte) string {
	sum := sha256.Sum256(bytes.Join(contents[:], []byte{0}))
	return string(sum[:])
}

// load returns old, which may be nil, if the files still hold it.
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

// parseCertificates refuses a bundle that ends within a certificate, where the
// standard library would settle for those before it.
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
