package page_test

import (
	"encoding/base64"
	"fmt"
	"html"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/ids"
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
	_, err := c.ids.Next(t.Context(), &idraftv1.NextRequest{Sequence: "small", Count: new(int64(10))})
	check(t, err)
	_, err = c.ids.AcquireLease(t.Context(), &idraftv1.AcquireLeaseRequest{Sequence: "events", Holder: "web-7"})
	check(t, err)

	page := c.get(t, "", "")
	wantAll(t, page.body, "Leader <b>n1</b>", "100.00%", "all reserved", "2080-07-10", "uuids", "codes", "web-7", "No worker is held.")
	wantAll(t, page.header.Get("Content-Security-Policy"), "default-src 'none'")
	wantAll(t, c.get(t, "?name=events&id=1050118621198921728", "").body, "2018-10-10T20:19:24.211Z", "<dd>347</dd>", "<dd>0</dd>")
	wantAll(t, c.get(t, "?name=small&id=4", "").body, "<dd>3</dd>")
	wantAll(t, c.get(t, "?name=small&id=%ff", "").body, "is no ID", "all reserved")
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
		c.nodes[1].Stop()
		c.nodes[2].Stop()
		body := c.get(t, "", "").body
		for deadline := time.Now().Add(20 * time.Second); !strings.Contains(body, "No leader") && time.Now().Before(deadline); {
			body = c.get(t, "", "").body
		}
		wantAll(t, body, "No leader", "<b>n1</b>", "<b>n2</b>", ">unreachable<")
	})
}

func TestNeedsAnAdminToken(t *testing.T) {
	const admin = "the-admin-token-of-this-test"
	c := start(t, admin, ids.DefineCounter("payroll"))
	_, err := c.admin.CreateToken(t.Context(), &idraftv1.CreateTokenRequest{
		Token: &idraftv1.Token{Name: "app", Role: idraftv1.TokenRole_TOKEN_ROLE_ALLOCATE, Sequences: []string{"*"}}, Secret: "app",
	})
	check(t, err)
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
