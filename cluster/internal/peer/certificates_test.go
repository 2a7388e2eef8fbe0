package peer

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/auth"
)

// startWithTLS starts a member whose certificate for host is signed by issuer. It trusts
// that CA and the other one. The function returns its log so far.
func startWithTLS(t *testing.T, id raft.ServerID, host string, issuer, other auth.KeyPair, answer func(Member, []byte) []byte) (*Network, func() string) {
	t.Helper()
	pair, err := issuer.Issue(time.Now(), host)
	must.Succeed(t, err)
	dir := t.TempDir()
	write := func(name, content string) string {
		must.Succeed(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	certificates, err := auth.LoadCertificates(write("ca", string(issuer.Certificate)+string(other.Certificate)),
		write("cert", string(pair.Certificate)), write("key", string(pair.Key)), nil)
	must.Succeed(t, err)
	log, err := os.Create(filepath.Join(dir, "log"))
	must.Succeed(t, err)
	t.Cleanup(func() { log.Close() })

	// A certificate covers loopback whatever its host, so members dial each other by name.
	listener := listen(t)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	n := Serve(Config{
		Self: Member{ID: id, PeerAddress: string(id) + ".example:" + port}, Listener: listener, Dial: dialLoopback, Credentials: certificates,
		Answer: answer, AddressOf: func(raft.ServerID) string { return "" }, Logger: slog.New(slog.NewTextHandler(log, nil)),
	})
	t.Cleanup(n.Close)
	n.Join("x")
	return n, func() string {
		text, err := os.ReadFile(log.Name())
		must.Succeed(t, err)
		return string(text)
	}
}

func dialLoopback(ctx context.Context, network, address string) (net.Conn, error) {
	_, port, _ := net.SplitHostPort(address)
	return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+port)
}

func TestBadCertificateIsLoggedOnceAtBothEnds(t *testing.T) {
	ours, ourErr := auth.NewCA(time.Now())
	foreign, foreignErr := auth.NewCA(time.Now())
	must.Succeed(t, cmp.Or(ourErr, foreignErr))
	const refused = "a peer refused this node's certificate"
	for name, test := range map[string]struct {
		callerCA, calleeCA     auth.KeyPair
		calleeHost             string
		callerSays, calleeSays string
	}{
		"the caller's CA":   {foreign, ours, "b.example", refused, "unknown authority"},
		"the callee's CA":   {ours, foreign, "b.example", "unknown authority", refused},
		"the callee's name": {ours, ours, "c.example", "not b.example", refused},
	} {
		t.Run(name, func(t *testing.T) {
			a, callerLog := startWithTLS(t, "a", "a.example", test.callerCA, ours, echo)
			b, calleeLog := startWithTLS(t, "b", test.calleeHost, test.calleeCA, ours, echo)
			scan, err := dialLoopback(t.Context(), "tcp", b.cfg.Self.PeerAddress)
			must.Succeed(t, err)
			scan.Close()
			must.Eventually(t, "both ends to log", func() error {
				for range 5 {
					if _, err := a.Dial(t.Context(), b.cfg.Self, Raft); err == nil {
						t.Fatal("the members connected")
					}
				}
				return must.Hold(func() bool { return callerLog() != "" && calleeLog() != "" })()
			})
			b.Close()
			for want, log := range map[string]string{test.callerSays: callerLog(), test.calleeSays: calleeLog()} {
				if !strings.Contains(log, want) || strings.Count(log, "\n") != 1 {
					t.Errorf("want one line with %q, got:\n%s", want, log)
				}
			}
		})
	}
}
