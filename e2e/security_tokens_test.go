package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestSecuredTokenHasTheSameRightsOnEveryNode(t *testing.T) {
	t.Parallel()
	s := startSecured(t, 3)
	s.sequences("shop.orders", "payroll")
	secret := s.token("shop", "--sequences", "shop.*")
	open := func(n *node) idraftv1.IDService_StreamClient {
		stream, err := n.stub().Stream(s.bearing(secret))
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
		_, err := n.admin().DeleteSequence(s.bearing(secret), &idraftv1.DeleteSequenceRequest{Name: "shop.orders"})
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
		eventually(t, n.name+" to refuse the token on an open stream", func() error {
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
	s.sequences("orders")
	n, slow, free := s.nodes[0], s.token("slow", "--rate", "10"), s.token("free")
	must.Succeed(t, s.take(n, slow, "orders", 600))
	wantStatus(t, s.take(n, slow, "orders", 600), codes.ResourceExhausted)
	must.Succeed(t, s.take(n, free, "orders", 6000))
	s.as("admin", "next", "orders").prints("6601")
}

func TestSecuredAnonymousCallersOnlyAllocate(t *testing.T) {
	t.Parallel()
	s := startSecured(t, 1, "--anonymous", "legacy.*", "--plaintext", "http")
	s.sequences("legacy.orders", "payroll")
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
	s.sequences("payroll")
	n, secret := s.nodes[0], s.token("shop")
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
