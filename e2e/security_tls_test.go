package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/must"
)

func TestSecuredClusterOutlivesEachNode(t *testing.T) {
	t.Parallel()
	s := startSecured(t, 3)
	s.sequences("orders")
	orders := s.client(client.Config{TLS: s.tls, Token: s.token("shop")}).Sequence("orders")
	var last int64
	for _, n := range s.nodes {
		n.kill()
		id, err := orders.Next(t.Context())
		if err != nil || id <= last {
			t.Fatalf("without %s, Next gave %d, %v after %d", n.name, id, err, last)
		}
		last = id
		s.launch(n)
	}
	wantText(t, s.as("admin", "status").succeeds(), "leader", "n1", "n2", "n3")

	for _, name := range []string{"ca", "n1"} {
		info, err := os.Stat(s.path("certs/" + name + "-key.pem"))
		must.Succeed(t, err)
		if info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", info.Name(), info.Mode())
		}
	}
}

func TestSecuredPortsRefuseStrangers(t *testing.T) {
	t.Parallel()
	s := startSecured(t, 1)
	n := s.nodes[0]
	runCLI(t, "cert", "create", "--dir", s.path("foreign"), "n1.example").succeeds()
	n.cli("status", "--timeout", "2s").fails("if that has TLS", "--tls-ca")
	runCLI(t, "status", "--timeout", "2s", "--endpoints", n.http, "--tls-ca", s.path("certs/ca.pem")).fails("not the node's gRPC port")
	n.cli("status", "--timeout", "2s", "--tls-ca", s.path("foreign/ca.pem")).fails("certificate is not accepted", "unknown authority")
	s.as("", "status").fails("token")

	pair := func(stem string) tls.Certificate {
		pair, err := tls.LoadX509KeyPair(s.path(stem+".pem"), s.path(stem+"-key.pem"))
		must.Succeed(t, err)
		return pair
	}
	ca, member, clientOnly := pair("certs/ca"), pair("certs/n2"), pair("certs/n2")
	clientOnly.Leaf.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	signed, err := x509.CreateCertificate(rand.Reader, clientOnly.Leaf, ca.Leaf, clientOnly.Leaf.PublicKey, ca.PrivateKey)
	must.Succeed(t, err)
	clientOnly.Certificate, clientOnly.Leaf = [][]byte{signed}, nil

	for name, c := range map[string]struct {
		address     string
		certificate tls.Certificate
		refused     bool
	}{
		"a member at the peer port":     {n.peer, member, false},
		"no certificate there":          {n.peer, tls.Certificate{}, true},
		"a foreign member there":        {n.peer, pair("foreign/n1"), true},
		"a client there":                {n.peer, clientOnly, true},
		"a client at the gRPC port":     {n.endpoint, clientOnly, false},
		"a foreign client at that port": {n.endpoint, pair("foreign/n1"), true},
	} {
		config := s.tls.Clone()
		config.NextProtos = []string{"h2"}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &c.certificate, nil }
		conn, err := tls.Dial("tcp", c.address, config)
		must.Succeed(t, err)
		// In TLS 1.3 the verdict follows the handshake. An accepted caller's
		// connection ends in another way once it has said all it will.
		must.Succeed(t, conn.SetDeadline(time.Now().Add(patience)))
		_ = conn.CloseWrite() // Read tells
		_, err = conn.Read(make([]byte, 1))
		if refused := err != nil && strings.Contains(err.Error(), "remote error: tls"); refused != c.refused {
			t.Errorf("%s: %v", name, err)
		}
		conn.Close()
	}
}

func TestSecuredClientExplainsAPlaintextNode(t *testing.T) {
	t.Parallel()
	s := &secured{cluster: newCluster(t, 1)}
	s.nodes[0].start()
	runCLI(t, "cert", "create", "--dir", s.path("certs"), "n1").succeeds()
	s.as("", "status", "--timeout", "2s").fails("does not use TLS")
}

func TestSecuredNodeReloadsItsCertificate(t *testing.T) {
	t.Parallel()
	s := startSecured(t, 1)
	n := s.nodes[0]
	s.write("certs/n1-key.pem", "half written")
	eventually(t, "a complaint", func() error {
		_, err := s.served(n)
		must.Succeed(t, err)
		if !strings.Contains(n.log(), "keeping the old") {
			return errors.New("none in the log")
		}
		return nil
	})

	runCLI(t, "cert", "create", "--dir", s.path("certs"), "n1.example", "--also", "ids.example").succeeds()
	eventually(t, "the new certificate", func() error {
		certificate, err := s.served(n)
		must.Succeed(t, err)
		return certificate.VerifyHostname("ids.example")
	})
	s.as("admin", "status").succeeds()
	if code, body := s.https(n, "/readyz", ""); code != http.StatusOK {
		t.Errorf("/readyz: %d %s", code, body)
	}
}

func TestSecuredIsRequiredBeyondLoopback(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--listen", "--peer-listen", "--http-listen"} {
		n := newCluster(t, 1).nodes[0]
		// With the port taken, a node that listened first would fail for that.
		taken, err := net.Listen("tcp", n.spare[0])
		must.Succeed(t, err)
		wildcard := strings.Replace(n.spare[0], "127.0.0.1", "0.0.0.0", 1)
		o := runCLI(t, append(n.args(), flag, wildcard, "--advertise-peer", n.peer)...)
		taken.Close()
		if o.code != 2 {
			t.Errorf("%s: exit code %d", flag, o.code)
		}
		wantText(t, o.stderr, "--insecure", "--admin-token-file")
	}
}
