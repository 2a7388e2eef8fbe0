package page_test

import (
	"bytes"
	"context"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/rpc/idraftv1"
)

// browse returns the document as Chromium has parsed it, and Chromium's log.
func browse(t *testing.T, address string) (dom, log string) {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("chromium is not installed")
	}
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	// Containers lack the namespaces that its sandbox needs.
	command := exec.CommandContext(ctx, chromium, "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
		"--disable-component-update", "--enable-logging=stderr", "--user-data-dir="+t.TempDir(), "--dump-dom", address)
	var stderr bytes.Buffer
	command.Stderr, command.WaitDelay = &stderr, 5*time.Second
	out, err := command.Output()
	if err != nil {
		t.Fatalf("chromium: %v\n%s", err, &stderr)
	}
	return string(out), stderr.String()
}

func TestMarkupStaysTextInABrowser(t *testing.T) {
	const text = `"'></td><img src=x><script>document.title=1</script>订单`
	def := snowflake(t, "name"+text)
	def.Description = "description" + text
	c := start(t, "", def)
	_, err := c.ids.AcquireLease(t.Context(), &idraftv1.AcquireLeaseRequest{Sequence: def.Name, Holder: "holder" + text})
	check(t, err)

	dom, log := browse(t, c.url+"?"+url.Values{"search": {text}, "name": {def.Name}, "id": {text}}.Encode())
	escaped := strings.NewReplacer("<", "&lt;", ">", "&gt;").Replace(text)
	wantAll(t, dom, "<title>idraft · n1</title>", ">name"+escaped+"<", ">description"+escaped+"<", "is no ID")
	// The browser may start after the lease has ended.
	if !strings.Contains(dom, "No worker is held.") {
		wantAll(t, dom, ">holder"+escaped+"<")
	}
	// Older releases of Chromium leave < as it is within an attribute's value.
	elements := regexp.MustCompile(`="[^"]*"`).ReplaceAllString(dom, "")
	if strings.Contains(elements, "<img") || strings.Contains(elements, "<script") {
		t.Errorf("text has become an element:\n%s", dom)
	}
	if strings.Contains(log, "Content Security Policy") {
		t.Errorf("the page breaks its own policy:\n%s", log)
	}
}
