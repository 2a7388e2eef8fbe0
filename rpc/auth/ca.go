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
	"io/fs"
	"net"
	"os"
	"path/filepath"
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

// Issue has the CA sign a member's certificate. Its common name is host, and it is
// valid for host, for the names in others and for loopback. Every name must pass
// [CheckHost].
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

// signCertificate makes a new key and a certificate for it from template. With a nil
// signer the certificate is self-signed.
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

const caStem = "ca"

// CertDir is a directory that holds a CA and the certificates that it has signed. Each
// certificate and its key share the stem of their file names: STEM.pem and
// STEM-key.pem.
type CertDir string

// CA returns the directory's CA. It makes a new one only if neither of the CA's files
// exists, so that a missing file never causes the other to be overwritten.
func (d CertDir) CA(now time.Time) (ca KeyPair, isNew bool, err error) {
	if err := os.MkdirAll(string(d), 0o755); err != nil {
		return ca, false, err
	}
	if d.unused(caStem) {
		if ca, err = NewCA(now); err != nil {
			return ca, false, err
		}
		return ca, true, d.write(caStem, ca)
	}
	certificate, key := d.paths(caStem)
	if ca.Certificate, err = os.ReadFile(certificate); err == nil {
		ca.Key, err = os.ReadFile(key)
	}
	if err != nil {
		return ca, false, fmt.Errorf("cannot use the CA: %w; put the file back, or name an empty directory for a new CA", err)
	}
	return ca, false, nil
}

// IssuedCert gives the paths and the expiry of a certificate that was written to a
// [CertDir].
type IssuedCert struct {
	Host        string    `json:"host"`
	Certificate string    `json:"certificate"`
	Key         string    `json:"key"`
	ExpireTime  time.Time `json:"expire_time"`
}

// Issue has ca sign a certificate for each of hosts, and writes it to the directory.
// Every certificate is also valid for the names in others.
func (d CertDir) Issue(ca KeyPair, now time.Time, hosts, others []string) ([]IssuedCert, error) {
	var issued []IssuedCert
	for _, host := range hosts {
		pair, err := ca.Issue(now, host, others...)
		if err != nil {
			return nil, err
		}
		stem, err := d.stemFor(host, hosts)
		if err != nil {
			return nil, err
		}
		if err := d.write(stem, pair); err != nil {
			return nil, err
		}
		certificate, key := d.paths(stem)
		issued = append(issued, IssuedCert{host, certificate, key, pair.Expiry.UTC().Truncate(time.Second)})
	}
	return issued, nil
}

// CAPaths returns the paths of the CA's certificate and key.
func (d CertDir) CAPaths() (certificate, key string) { return d.paths(caStem) }

func (d CertDir) paths(stem string) (certificate, key string) {
	return filepath.Join(string(d), stem+".pem"), filepath.Join(string(d), stem+"-key.pem")
}

// stemFor returns the stem of host's files. A host that already has a certificate
// keeps its stem. Any other gets the shortest stem that overwrites no file and that is
// not the first label of another of hosts.
func (d CertDir) stemFor(host string, hosts []string) (string, error) {
	whole := strings.ReplaceAll(host, ":", "_")
	stems := []string{firstLabel(host), whole, whole + ".node"}
	if net.ParseIP(host) != nil {
		stems = stems[1:]
	}
	if i := slices.IndexFunc(stems, func(stem string) bool { return d.owner(stem) == host }); i >= 0 {
		return stems[i], nil
	}
	for _, stem := range stems {
		contested := stem != whole && slices.ContainsFunc(hosts, func(h string) bool { return h != host && firstLabel(h) == stem })
		if !contested && d.unused(stem) {
			return stem, nil
		}
	}
	return "", fmt.Errorf("the file names for %s are taken in %s: move %s.pem and its key away", host, d, whole)
}

func firstLabel(host string) string {
	label, _, _ := strings.Cut(host, ".")
	return label
}

// unused reports whether neither file of the stem exists.
func (d CertDir) unused(stem string) bool {
	certificate, key := d.paths(stem)
	_, certificateErr := os.Lstat(certificate)
	_, keyErr := os.Lstat(key)
	return errors.Is(certificateErr, fs.ErrNotExist) && errors.Is(keyErr, fs.ErrNotExist)
}

// owner returns the host whose certificate has the stem, or "".
func (d CertDir) owner(stem string) string {
	path, _ := d.paths(stem)
	text, _ := os.ReadFile(path) // an unreadable file has no owner
	if block, _ := pem.Decode(text); block != nil {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil && !certificate.IsCA {
			return certificate.Subject.CommonName
		}
	}
	return ""
}

func (d CertDir) write(stem string, pair KeyPair) error {
	certificate, key := d.paths(stem)
	if err := d.replace(key, pair.Key, 0o600); err != nil {
		return err
	}
	return d.replace(certificate, pair.Certificate, 0o644)
}

// replace writes a temporary file and renames it to path, because a running node may
// be reading path at that moment.
func (d CertDir) replace(path string, content []byte, mode fs.FileMode) error {
	f, err := os.CreateTemp(string(d), ".new-*")
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if err = errors.Join(err, f.Chmod(mode), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}
