package page_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/poll"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func wantAll(t *testing.T, body string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(body, part) {
			t.Errorf("the page lacks %q", part)
		}
	}
	if t.Failed() {
		t.Fatal(body)
	}
}

func TestShowsEveryKind(t *testing.T) {
	small := ids.DefineCounter("small")
	small.Max = 10
	c := start(t, "", small, snowflake(t, "events"), snowflake(t, "idle"), ids.DefineUUID("uuids", 7), ids.DefineScrambledDigits("codes", 6))
	_, err := c.ids().Next(t.Context(), &idraftv1.NextRequest{Sequence: "small", Count: new(int64(10))})
	must.Succeed(t, err)
	_, err = c.ids().AcquireLease(t.Context(), &idraftv1.AcquireLeaseRequest{Sequence: "events", Holder: "web-7"})
	must.Succeed(t, err)

	page := c.get(t, "", "")
	wantAll(t, page.body, "Leader <b>n1</b>", "100.00%", "all reserved", "2080-07-10", "uuids", "codes", "web-7", "No worker is held.")
	wantAll(t, page.header.Get("Content-Security-Policy"), "default-src 'none'")
	wantAll(t, c.get(t, "?name=events&id=1050118621198921728", "").body, "2018-10-10T20:19:24.211Z", "<dd>347</dd>", "<dd>0</dd>")
	wantAll(t, c.get(t, "?name=small&id=4", "").body, "<dd>3</dd>")
	wantAll(t, c.get(t, "?name=small&id=%ff", "").body, "is no ID", "all reserved")
}

func TestListsSeries(t *testing.T) {
	bills, busy, unused, sharded := scoped("bills"), scoped("busy"), scoped("unused"), ids.DefineCounter("sharded")
	bills.Reset, bills.Zone, bills.KeepPeriods, bills.TextFormat = ids.Yearly, "Asia/Shanghai", 3, "INV-{scope}-{yyyy}-{n:4}"
	bills.Max, sharded.Shards = 7, 16
	c := start(t, "", bills, busy, unused, sharded)
	issued := c.next(t, "bills", "acme", 7)
	c.next(t, "busy", "<img src=x>", 1)
	for i := range 20 {
		c.next(t, "busy", fmt.Sprintf("shop%02d", i), 1)
	}

	body := c.get(t, "", "").body
	first := issued.GetPeriod().GetFirstDay()
	row := regexp.MustCompile(`<b>bills</b></td>\s*<td class="date">` + first[:4] + `</td>\s*<td class="text">acme</td>\s*<td class="number">7</td>`)
	if !row.MatchString(body) || strings.Contains(body, "shop19") || strings.Contains(body, "<img") {
		t.Error("the page should list the series of bills, and only 20 of busy, as text")
	}
	wantAll(t, body, "resets yearly in Asia/Shanghai · scoped · 1 series", bills.TextFormat, "a series is all reserved",
		"21 series", ">&lt;img src=x&gt;<", "shop18", "and more", "None yet", "16 shards")
	wantAll(t, c.get(t, "?name=bills&id="+issued.GetTexts()[6], "").body, "<dd>"+first+"</dd>", ">acme</dd>", "<dt>Number</dt><dd>7</dd>")
	wantAll(t, c.get(t, "?name=sharded&id=32", "").body, "<dt>Shard</dt><dd>0</dd>")
}

func TestSearchLastsThroughPaging(t *testing.T) {
	definitions := []ids.Definition{ids.DefineCounter("other")}
	for i := range 51 {
		definitions = append(definitions, ids.DefineCounter(fmt.Sprintf("a&b #%02d", i)))
	}
	c := start(t, "", definitions...)
	first := c.get(t, "?search=A%26B", "").body
	wantAll(t, first, "#00", "#49", `rel="next"`)
	link := regexp.MustCompile(`rel="next" href="/([^"]*)"`).FindStringSubmatch(first)[1]
	second := c.get(t, html.UnescapeString(link), "").body
	wantAll(t, second, "#50", "First page")
	for _, unwanted := range []string{"<b>a&amp;b #49", "<b>other", "Next page"} {
		if strings.Contains(second, unwanted) {
			t.Errorf("the second page has %q", unwanted)
		}
	}
}

func TestShowsMembersWithoutALeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := simulate(t, 3)
		c.Nodes[1].Stop()
		c.Nodes[2].Stop()
		var body string
		must.Succeed(t, poll.Until(t.Context(), 20*time.Second, "the page to show no leader", must.Hold(func() bool {
			body = c.get(t, "", "").body
			return strings.Contains(body, "No leader")
		})))
		wantAll(t, body, "No leader", "<b>n1</b>", "<b>n2</b>", ">unreachable<")
	})
}

func TestNeedsAnAdminToken(t *testing.T) {
	const admin = "the-admin-token-of-this-test"
	c := start(t, admin, ids.DefineCounter("payroll"))
	c.CreateToken(t, "app", 0, "*")
	basic := func(token string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte("me:"+token)) }
	for authorization, want := range map[string]int{
		"":                http.StatusUnauthorized,
		basic("wrong"):    http.StatusUnauthorized,
		basic("app"):      http.StatusUnauthorized,
		"Bearer app":      http.StatusForbidden,
		basic(admin):      http.StatusOK,
		"Bearer " + admin: http.StatusOK,
	} {
		got := c.get(t, "", authorization)
		challenged := strings.HasPrefix(got.header.Get("WWW-Authenticate"), "Basic ")
		if got.status != want || challenged != (want == http.StatusUnauthorized) || strings.Contains(got.body, "payroll") != (want == http.StatusOK) {
			t.Errorf("%q: got %+v, want status %d", authorization, got, want)
		}
	}
}

// browse returns the document as Chromium has parsed it, and Chromium's log.
func browse(t *testing.T, address string) (dom, log string) {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("chromium is not installed")
	}
	must.Succeed(t, err)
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
	tenants := scoped("tenants" + text)
	tenants.TextFormat = "<img src=x>{scope}-{n}"
	c := start(t, "", def, tenants)
	c.next(t, tenants.Name, "scope"+text, 1)
	_, err := c.ids().AcquireLease(t.Context(), &idraftv1.AcquireLeaseRequest{Sequence: def.Name, Holder: "holder" + text})
	must.Succeed(t, err)

	dom, log := browse(t, c.url+"?"+url.Values{"search": {text}, "name": {def.Name}, "id": {text}}.Encode())
	escaped := strings.NewReplacer("<", "&lt;", ">", "&gt;").Replace(text)
	wantAll(t, dom, "<title>idraft · n1</title>", ">name"+escaped+"<", ">description"+escaped+"<", "is no ID",
		">scope"+escaped+"<", "&lt;img src=x&gt;{scope}")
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

// cluster is a running cluster whose first node serves the page at url.
type cluster struct {
	testcluster.Cluster
	url  string
	http *http.Client
}

func start(t *testing.T, adminToken string, definitions ...ids.Definition) cluster {
	t.Helper()
	t.Parallel()
	c := testcluster.Start(t, 1, node.Config{AdminToken: adminToken}, definitions...)
	return cluster{c, "http://" + c.Nodes[0].HTTPAddress() + "/", http.DefaultClient}
}

func simulate(t *testing.T, size int) cluster {
	t.Helper()
	c := testcluster.Simulate(t, size, node.Config{})
	transport := &http.Transport{DialContext: c.Network.Start("browser").Dial, DisableKeepAlives: true}
	return cluster{c, "http://" + c.Nodes[0].HTTPAddress() + "/", &http.Client{Transport: transport}}
}

func (c cluster) ids() idraftv1.IDServiceClient { return idraftv1.NewIDServiceClient(c.Client.Conn()) }

func (c cluster) next(t *testing.T, name, scope string, count int64) *idraftv1.NextResponse {
	t.Helper()
	reply, err := c.ids().Next(t.Context(), &idraftv1.NextRequest{Sequence: name, Count: &count, Series: &idraftv1.SeriesChoice{Scope: scope}})
	must.Succeed(t, err)
	return reply
}

type response struct {
	status int
	header http.Header
	body   string
}

func (c cluster) get(t *testing.T, query, authorization string) response {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, c.url+query, nil)
	must.Succeed(t, err)
	request.Header.Set("Authorization", authorization)
	reply, err := c.http.Do(request)
	must.Succeed(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	must.Succeed(t, err)
	return response{reply.StatusCode, reply.Header, string(body)}
}

func scoped(name string) ids.Definition {
	d := ids.DefineCounter(name)
	d.Scoped, d.MaxSeries = true, ids.DefaultMaxSeries
	return d
}

func snowflake(t *testing.T, name string) ids.Definition {
	t.Helper()
	layout, err := ids.NewLayout("twitter", 0, time.Time{})
	must.Succeed(t, err)
	return ids.DefineSnowflake(name, layout)
}
