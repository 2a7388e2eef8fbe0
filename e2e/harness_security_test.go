package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const firstAdminToken = "the-first-admin-token-of-the-tests"

// securedCluster is a cluster with TLS and tokens. Its nodes' stubs use TLS and carry
// no token.
type securedCluster struct {
	*cluster
	tls *tls.Config
}

func startSecured(t *testing.T, size int, flags ...string) *securedCluster {
	t.Helper()
	s := &securedCluster{cluster: newCluster(t, size, flags...)}
	s.form()
	return s
}

// form starts the nodes with new certificates and the admin token, and makes them a cluster.
func (s *securedCluster) form() {
	t := s.t
	t.Helper()
	runCLI(t, "cert", "create", "--dir", s.path("certs"), "n1.example", "n2.example", "n3.example").succeeds()
	s.tls = &tls.Config{RootCAs: x509.NewCertPool()}
	s.tls.RootCAs.AppendCertsFromPEM([]byte(s.read("certs/ca.pem")))
	s.write("admin.token", firstAdminToken+"\n")
	each(s.nodes, s.startNode)
	s.as("admin", "cluster", "init").succeeds()
}

// startNode replaces node.start, which waits for an answer in plaintext.
func (s *securedCluster) startNode(n *node) {
	s.t.Helper()
	n.spawn(
		"--tls-ca", s.path("certs/ca.pem"),
		"--tls-cert", s.path("certs/"+n.name+".pem"),
		"--tls-key", s.path("certs/"+n.name+"-key.pem"),
		"--admin-token-file", s.path("admin.token"))
	must.Eventually(s.t, n.name+" to answer", func() error {
		_, err := s.servedCertificate(n)
		return err
	})
	conn, err := grpc.NewClient(n.endpoint, grpc.WithTransportCredentials(credentials.NewTLS(s.tls)), grpc.WithNoProxy())
	must.Succeed(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	n.conn = conn
}

// servedCertificate returns the certificate that n shows to a new connection.
func (s *securedCluster) servedCertificate(n *node) (*x509.Certificate, error) {
	config := s.tls.Clone()
	config.NextProtos = []string{"h2"}
	conn, err := tls.Dial("tcp", n.endpoint, config)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0], nil
}

func (s *securedCluster) path(name string) string { return filepath.Join(s.dir, name) }

func (s *securedCluster) read(name string) string {
	s.t.Helper()
	content, err := os.ReadFile(s.path(name))
	must.Succeed(s.t, err)
	return string(content)
}

func (s *securedCluster) write(name, content string) {
	s.t.Helper()
	must.Succeed(s.t, os.WriteFile(s.path(name), []byte(content), 0o600))
}

// as runs a client command with the named token, or with none.
func (s *securedCluster) as(token string, args ...string) outcome {
	s.t.Helper()
	if token != "" {
		args = append(args, "--token-file", s.path(token+".token"))
	}
	return s.cli(append(args, "--tls-ca", s.path("certs/ca.pem"))...)
}

func (s *securedCluster) createSequences(names ...string) {
	s.t.Helper()
	for _, name := range names {
		s.as("admin", "sequence", "create", name, "--mode", "ordered").succeeds()
	}
}

// createToken creates an allocate token and returns its secret.
func (s *securedCluster) createToken(name string, flags ...string) string {
	s.t.Helper()
	secret := s.as("admin", append([]string{"token", "create", name, "--role", "allocate"}, flags...)...).succeeds()
	s.write(name+".token", secret)
	return secret
}

// withToken returns the context of a call with the secret, or with none.
func (s *securedCluster) withToken(secret string) context.Context {
	if secret == "" {
		return callContext(s.t)
	}
	return metadata.AppendToOutgoingContext(callContext(s.t), "authorization", "Bearer "+secret)
}

func (s *securedCluster) take(n *node, secret, sequence string, count int64) error {
	_, err := n.stub().Range(s.withToken(secret), &idraftv1.RangeRequest{Sequence: sequence, Count: &count})
	return err
}

// takeOnStream returns the refusal of the request, or else of the stream.
func takeOnStream(stream idraftv1.IDService_StreamClient, sequence string) error {
	_ = stream.Send(&idraftv1.StreamRequest{Batch: &idraftv1.BatchRequest{ // Recv reports a failure
		Requests: []*idraftv1.RangeRequest{{Sequence: sequence}},
	}})
	reply, err := stream.Recv()
	if err != nil {
		return idraftv1.FromStatus(err)
	}
	return reply.GetBatch().GetResults()[0].GetError().AsError()
}

// https returns the status code and the body of a reply.
func (s *securedCluster) https(n *node, path, secret string) (int, string) {
	s.t.Helper()
	req, err := http.NewRequestWithContext(callContext(s.t), http.MethodGet, "https://"+n.http+path, nil)
	must.Succeed(s.t, err)
	req.Close = true
	if secret != "" {
		req.Header.Set("Authorization", "Bearer "+secret)
	}
	resp, err := (&http.Transport{TLSClientConfig: s.tls}).RoundTrip(req)
	must.Succeed(s.t, err)
	defer resp.Body.Close()
	var body strings.Builder
	_, err = io.Copy(&body, resp.Body)
	must.Succeed(s.t, err)
	return resp.StatusCode, body.String()
}
