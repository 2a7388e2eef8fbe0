package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/idraft/idraft/internal/must"
)

func TestUpgradeLetsNoOldAgentServeAReader(t *testing.T) {
	t.Parallel()
	s := startSecured(t, 1)
	s.as("admin", "sequence", "create", "orders").succeeds()
	s.createToken("agent")
	address := reserveAddresses(t, 1)[0]
	agent := idraft(context.Background(), "agent", "--endpoints", s.endpoints()[0], "--http-listen", address,
		"--tls-ca", s.path("certs/ca.pem"), "--token-file", s.path("agent.token"))
	agent.Path = buildRelease(t, releases(t)[0]).idraft
	startInBackground(t, agent)

	for role, status := range map[string]int{"manage": http.StatusOK, "read": http.StatusForbidden} {
		secret := strings.TrimSpace(s.as("admin", "token", "create", role, "--role", role).succeeds())
		must.Eventually(t, "the answer to "+role, func() error {
			return wantReply(t, "POST", address, "/v1/sequences/orders/next", secret, "", status, "")
		})
	}
}

func TestUpgradeLetsNoAgentLoseAnAttributeToAnOldCluster(t *testing.T) {
	t.Parallel()
	c := buildRelease(t, releases(t)[0]).startCluster(t)
	address := release{idraft: binary()}.startAgent(c).http
	const behind = "needs command version 2"
	for _, step := range []struct {
		method, path, body string
		status             int
		part               string
	}{
		{"POST", "", `{"name":"plain"}`, http.StatusCreated, "plain"},
		{"POST", "", `{"name":"scoped","scoped":true}`, http.StatusConflict, behind},
		{"PATCH", "/plain", `{"max_series":5}`, http.StatusConflict, behind},
		{"POST", "/plain/advance", `{"to":900,"scope":"eu"}`, http.StatusConflict, behind},
		{"POST", "/plain/advance", `{"to":50}`, http.StatusOK, "plain"},
		{"POST", "/plain/next", "", http.StatusOK, `"50"`},
	} {
		must.Succeed(t, wantReply(t, step.method, address, "/v1/sequences"+step.path, "", step.body, step.status, step.part))
	}
	c.wantSequences("plain")
}

// wantReply sends a request, and returns an error unless the reply has that status and part.
func wantReply(t *testing.T, method, address, path, token, body string, status int, part string) error {
	req, err := http.NewRequestWithContext(callContext(t), method, "http://"+address+path, strings.NewReader(body))
	must.Succeed(t, err)
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if resp.StatusCode != status || !strings.Contains(string(text), part) {
		return fmt.Errorf("%s %s %s: got %d %s", method, path, body, resp.StatusCode, text)
	}
	return err
}
