package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestSecuredClusterOutlivesEachNode(t *testing.T) {
	t.Parallel()
	s := startSecured(t, 3)
	s.createSequences("orders")
	orders := s.client(client.Config{TLS: s.tls, Token: s.createToken("shop")}).Sequence("orders")
	var last int64
	for _, n := range s.nodes {
		n.kill()
		id, err := orders.Next(t.Context())
		if err != nil || id <= last {
			t.Fatalf("without %s, Next gave %d, %v after %d", n.name, id, err, last)
		}
		last = id
		s.startNode(n)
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
		// In TLS 1.3 a client learns only on its first read that its certificate was
		// refused. CloseWrite makes that read return on an accepted connection too.
		must.Succeed(t, conn.SetDeadline(time.Now().Add(callTimeout)))
		_ = conn.CloseWrite() // Read reports a failure
		_, err = conn.Read(make([]byte, 1))
		if refused := err != nil && strings.Contains(err.Error(), "remote error: tls"); refused != c.refused {
			t.Errorf("%s: %v", name, err)
		}
		conn.Close()
	}
}

func TestSecuredClientExplainsAPlaintextNode(t *testing.T) {
	t.Parallel()
	s := &securedCluster{cluster: newCluster(t, 1)}
	s.nodes[0].start()
	runCLI(t, "cert", "create", "--dir", s.path("certs"), "n1").succeeds()
	s.as("", "status", "--timeout", "2s").fails("does not use TLS")
}

func TestSecuredNodeReloadsItsCertificate(t *testing.T) {
	t.Parallel()
	s := startSecured(t, 1)
	n := s.nodes[0]
	s.write("certs/n1-key.pem", "half written")
	must.Eventually(t, "a complaint", func() error {
		_, err := s.servedCertificate(n)
		must.Succeed(t, err)
		if !strings.Contains(n.log(), "keeping the old") {
			return errors.New("none in the log")
		}
		return nil
	})

	runCLI(t, "cert", "create", "--dir", s.path("certs"), "n1.example", "--also", "ids.example").succeeds()
	must.Eventually(t, "the new certificate", func() error {
		certificate, err := s.servedCertificate(n)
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
		// The port is taken, so a node that listened before it checked its flags would
		// fail with another message.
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

func TestSecuredTokenHasTheSameRightsOnEveryNode(t *testing.T) {
	t.Parallel()
	s := startSecured(t, 3)
	s.createSequences("shop.orders", "payroll")
	secret := s.createToken("shop", "--sequences", "shop.*")
	open := func(n *node) idraftv1.IDService_StreamClient {
		stream, err := n.stub().Stream(s.withToken(secret))
		must.Succeed(t, err)
		return stream
	}

	var streams []idraftv1.IDService_StreamClient
	for _, n := range s.nodes {
		must.Succeed(t, s.take(n, secret, "shop.orders", 1))
		wantStatus(t, s.take(n, secret, "payroll", 1), codes.PermissionDenied)
		wantStatus(t, s.take(n, secret, "missing", 1), codes.PermissionDenied)
		wantStatus(t, s.take(n, "", "shop.orders", 1), codes.Unauthenticated)
		wantStatus(t, s.take(n, secret+"x", "shop.orders", 1), codes.Unauthenticated)
		_, err := n.admin().DeleteSequence(s.withToken(secret), &idraftv1.DeleteSequenceRequest{Name: "shop.orders"})
		wantStatus(t, err, codes.PermissionDenied)

		stream := open(n)
		must.Succeed(t, takeOnStream(stream, "shop.orders"))
		if err := takeOnStream(stream, "payroll"); !errors.Is(err, ids.ErrDenied) {
			t.Errorf("%s answered a stream's request for another sequence with %v", n.name, err)
		}
		stream = open(n)
		must.Succeed(t, takeOnStream(stream, "shop.orders"))
		streams = append(streams, stream)
	}
	s.as("admin", "next", "payroll").prints("1")

	s.as("admin", "token", "revoke", "shop").succeeds()
	for i, n := range s.nodes {
		must.Eventually(t, n.name+" to refuse the token on an open stream", func() error {
			if err := takeOnStream(streams[i], "shop.orders"); !errors.Is(err, ids.ErrUnauthenticated) {
				return fmt.Errorf("got %w", err)
			}
			return nil
		})
		wantStatus(t, s.take(n, secret, "shop.orders", 1), codes.Unauthenticated)
	}
}

func TestSecuredRateLimitIsPerToken(t *testing.T) {
	t.Parallel()
	s := startSecured(t, 1)
	s.createSequences("orders")
	n, slow, free := s.nodes[0], s.createToken("slow", "--rate", "10"), s.createToken("free")
	must.Succeed(t, s.take(n, slow, "orders", 600))
	wantStatus(t, s.take(n, slow, "orders", 600), codes.ResourceExhausted)
	must.Succeed(t, s.take(n, free, "orders", 6000))
	s.as("admin", "next", "orders").prints("6601")
}

func TestSecuredAnonymousCallersOnlyAllocate(t *testing.T) {
	t.Parallel()
	s := startSecured(t, 1, "--anonymous", "legacy.*", "--plaintext", "http")
	s.createSequences("legacy.orders", "payroll")
	n := s.nodes[0]
	s.as("", "next", "legacy.orders").prints("1")
	s.as("", "next", "payroll").fails("token")
	s.as("", "sequence", "delete", "legacy.orders", "--yes").fails("token")
	wantStatus(t, s.take(n, "a-wrong-token", "legacy.orders", 1), codes.Unauthenticated)
	n.awaitReadyz(http.StatusOK)
}

func TestSecuredNodeRecordsActionsAndNoSecrets(t *testing.T) {
	t.Parallel()
	audit := t.TempDir() + "/audit.log"
	s := startSecured(t, 1, "--log-level", "debug", "--audit-log", audit)
	s.createSequences("payroll")
	n, secret := s.nodes[0], s.createToken("shop")
	s.as("shop", "next", "payroll").prints("1")
	s.as("shop", "token", "create", "more", "--role", "admin").fails()
	s.as("admin", "token", "revoke", "shop").succeeds()
	const wrong = "a-mistyped-token"
	wantStatus(t, s.take(n, wrong, "payroll", 1), codes.Unauthenticated)
	if code, body := s.https(n, "/metrics", ""); code != http.StatusOK || strings.Contains(body, "payroll") {
		t.Errorf("/metrics without a token: %d %s", code, body)
	}
	_, body := s.https(n, "/metrics", firstAdminToken)
	wantText(t, body, "payroll")
	n.stop()

	recorded, err := os.ReadFile(audit)
	must.Succeed(t, err)
	for _, line := range []string{"CreateSequence.*payroll", "CreateToken.*shop", "RevokeToken.*shop"} {
		if !regexp.MustCompile(line).Match(recorded) {
			t.Errorf("no line matches %q in the audit log:\n%s", line, recorded)
		}
	}
	written := map[string]string{"the log": n.log(), "the audit log": string(recorded)}
	must.Succeed(t, fs.WalkDir(os.DirFS(n.dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			written[path] = s.read(n.name + "/" + path)
		}
		return err
	}))
	for name, content := range written {
		for _, secret := range []string{secret, firstAdminToken, wrong} {
			if strings.Contains(content, secret) {
				t.Errorf("%s holds the secret %s", name, secret)
			}
		}
	}
}
