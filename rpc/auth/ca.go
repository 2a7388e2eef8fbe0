package auth

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	authorityYears   = 10
	certificateYears = 2
	// backdating lets a machine whose clock is behind accept a new certificate.
	backdating = 24 * time.Hour
)

// KeyPair is a certificate and its private key, as PEM.
type KeyPair struct {
	Certificate, Key []byte
	Expiry           time.Time
}

// NewCA makes a certificate authority for one cluster.
func NewCA(now time.Time) (KeyPair, error) {
	return signCertificate(&x509.Certificate{
		// A name of its own keeps two clusters' CAs apart in errors and bundles.
		Subject:               pkix.Name{CommonName: "idraft CA " + rand.Text()[:8]},
		NotBefore:             now.Add(-backdating),
		NotAfter:              now.AddDate(authorityYears, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		MaxPathLenZero:        true,
		BasicConstraintsValid: true,
	}, nil)
}

// Issue has the CA sign a member's certificate, which is named after host and is
// valid for it, for the others and for loopback. Each must pass [CheckHost].
func (ca KeyPair) Issue(now time.Time, host string, others ...string) (KeyPair, error) {
	signer, err := tls.X509KeyPair(ca.Certificate, ca.Key)
	switch {
	case err != nil:
		return KeyPair{}, fmt.Errorf("cannot use the CA: %w", err)
	case !signer.Leaf.IsCA:
		return KeyPair{}, errors.New("cannot use the CA: its certificate may not sign others")
	case !now.Before(signer.Leaf.NotAfter):
		return KeyPair{}, fmt.Errorf("the CA expired on %s: make a new one in an empty directory", signer.Leaf.NotAfter.Format(time.DateOnly))
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: host},
		NotBefore:             now.Add(-backdating),
		NotAfter:              now.AddDate(certificateYears, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
	}
	if template.NotAfter.After(signer.Leaf.NotAfter) {
		template.NotAfter = signer.Leaf.NotAfter
	}
	names := slices.Concat([]string{host, "localhost", "127.0.0.1", "::1"}, others)
	for i, name := range names {
		switch ip := net.ParseIP(name); {
		case slices.Contains(names[:i], name):
		case ip != nil:
			template.IPAddresses = append(template.IPAddresses, ip)
		default:
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return signCertificate(template, &signer)
}

var hostPattern = regexp.MustCompile(`^[a-z0-9_][a-z0-9_-]{0,62}(\.[a-z0-9_][a-z0-9_-]{0,62})*$`)

// CheckHost returns the canonical form of a host name or an IP address.
func CheckHost(host string) (string, error) {
	if ip := net.ParseIP(host); ip != nil {
		return ip.String(), nil
	}
	name := strings.TrimSuffix(strings.ToLower(host), ".")
	if len(name) > 253 || !hostPattern.MatchString(name) {
		return "", fmt.Errorf("%q is neither a host name nor an IP address: give one with no port, such as n1.example", host)
	}
	return name, nil
}

// signCertificate gives template a new key. With a nil signer it signs itself.
func signCertificate(template *x509.Certificate, signer *tls.Certificate) (KeyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return KeyPair{}, err
	}
	parent, parentKey := template, crypto.PrivateKey(key)
	if signer != nil {
		parent, parentKey = signer.Leaf, signer.PrivateKey
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	if err != nil {
		return KeyPair{}, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return KeyPair{
		Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		Key:         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
		Expiry:      template.NotAfter,
	}, err
}
