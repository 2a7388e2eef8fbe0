package rpc_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func (b books) create(token string, def *idraftv1.Definition) (warnings string, err error) {
	resp, err := b.admin().CreateSequence(b.as(token), &idraftv1.CreateSequenceRequest{Definition: def})
	return strings.Join(resp.GetWarnings(), "\n"), err
}

func TestAListHasOnlyTheTokensSequencesOnEveryNode(t *testing.T) {
	withBooks(t, func(t *testing.T, b books) {
		for _, name := range []string{"a", "b.1", "b.2", "c", "d", "e.1", "f"} {
			must.Succeed(t, b.Client.Ensure(t.Context(), ids.DefineCounter(name)))
		}
		b.CreateTokenWithRole(t, "board", auth.Read, "b.*", "e.*")
		for _, admin := range []idraftv1.AdminServiceClient{b.admin(), idraftv1.NewAdminServiceClient(b.dial(b.leader))} {
			var pages []string
			for req := (&idraftv1.ListSequencesRequest{PageSize: 1}); len(pages) == 0 || req.GetPageToken() != ""; {
				page, err := admin.ListSequences(b.as("board"), req)
				must.Succeed(t, err)
				req.PageToken = page.GetNextPageToken()
				pages = append(pages, page.GetSequences()[0].GetDefinition().GetName()+" "+req.GetPageToken())
			}
			if want := []string{"b.1 b.1", "b.2 b.2", "e.1 "}; !slices.Equal(pages, want) {
				t.Errorf("got the pages and tokens %q, want %q", pages, want)
			}
		}
	})
}

func TestAManagerNeitherTouchesNorLearnsOfOtherSequences(t *testing.T) {
	withBooks(t, func(t *testing.T, b books) {
		b.CreateTokenWithRole(t, "ci", auth.Manage, "shop.*", "order:*")
		snowflake := func(name string) *idraftv1.Definition {
			return &idraftv1.Definition{Name: name, Kind: &idraftv1.Definition_Snowflake{Snowflake: &idraftv1.Snowflake{Layout: "twitter"}}}
		}
		must.Succeed(t, errOf(b.create(adminToken, snowflake("merger"))))
		warnings, err := b.create("ci", snowflake("shop.events"))
		if err != nil || !strings.Contains(warnings, `"(hidden)" has the same layout`) {
			t.Errorf("got %q, %v; want a warning without the other's name", warnings, err)
		}

		must.Succeed(t, errOf(b.create(adminToken, &idraftv1.Definition{Name: "order", Reset_: idraftv1.Reset_RESET_DAILY})))
		wantError(t, errOf(b.create("ci", &idraftv1.Definition{Name: "order:20300101"})), ids.ErrDenied, "dated key")

		_, err = b.admin().Import(b.as("ci"), &idraftv1.ImportRequest{Counters: []*idraftv1.ImportedCounter{
			{Definition: &idraftv1.Definition{Name: "shop.orders"}, Next: 5}, {Definition: &idraftv1.Definition{Name: "theirs"}, Next: 5},
		}})
		wantError(t, err, ids.ErrDenied, `manage sequence "theirs"`)
		wantError(t, errOf(b.admin().GetSequence(b.as("ci"), &idraftv1.GetSequenceRequest{Name: "shop.orders"})), ids.ErrNotFound, "does not exist")
		wantError(t, errOf(b.admin().Status(b.as("ci"), &idraftv1.StatusRequest{StateHash: true})), ids.ErrDenied, "role admin")
	})
}

func TestAnAlarmNamesOnlyTheReadersOwnSequence(t *testing.T) {
	withBooks(t, func(t *testing.T, b books) {
		must.Succeed(t, b.Client.Ensure(t.Context(), ids.DefineCounter("orders")))
		wantError(t, errOf(b.stub().Range(b.as(adminToken), &idraftv1.RangeRequest{Sequence: "orders", Seen: 1 << 40})), ids.ErrBackwards, "")
		time.Sleep(5 * time.Second)
		for pattern, want := range map[string]string{"orders": "orders", "other": "(hidden)"} {
			b.CreateTokenWithRole(t, pattern, auth.Read, pattern)
			status, err := b.admin().Status(b.as(pattern), new(idraftv1.StatusRequest))
			if got := status.GetAlarm().GetSequence(); err != nil || got != want {
				t.Errorf("a reader of %q: got %q, %v; want %q", pattern, got, err, want)
			}
		}
	})
}

func TestReadersSeeEveryRowAndVoidNone(t *testing.T) {
	withBooks(t, func(t *testing.T, b books) {
		b.CreateTokenWithRole(t, "auditor", auth.Read, "invoices")
		b.CreateTokenWithRole(t, "ci", auth.Manage, "invoices")
		must.Succeed(t, b.take("shop", "x", "k", 1))
		for token, reason := range map[string]ids.Reason{"auditor": ids.ErrDenied, "ci": ids.ErrNotFound} {
			if keys, err := keysIn(b.open(token, "", "", "")); err != nil || !slices.Equal(keys, []string{"k"}) {
				t.Errorf("%s lists %q, %v", token, keys, err)
			}
			must.Succeed(t, errOf(b.byID(token, "x-2030-000001")))
			wantError(t, errOf(b.void(token, "x-2030-000001", "typo")), reason, "token")
		}
	})
}

// An agent of the first release knows no role but admin, and goes by the patterns alone.
func TestIdentifyGivesOnlyThePatternsThatAllocate(t *testing.T) {
	withBooks(t, func(t *testing.T, b books) {
		for role, want := range map[idraftv1.TokenRole]int{auth.Read: 0, auth.Manage: 1, auth.Allocate: 1} {
			b.CreateTokenWithRole(t, role.String(), role, "*")
			identity, err := b.stub().Identify(b.as(role.String()), new(idraftv1.IdentifyRequest))
			if got := identity.GetToken(); err != nil || got.GetRole() != role || len(got.GetSequences()) != want {
				t.Errorf("%v: got %v, %v", role, got, err)
			}
		}
	})
}

func TestAShortSecretNeverBecomesAnAdmins(t *testing.T) {
	withBooks(t, func(t *testing.T, b books) {
		listTokens := func(ctx context.Context) error {
			return errOf(b.admin().ListTokens(ctx, new(idraftv1.ListTokensRequest)))
		}
		const long = "a-secret-that-is-long-enough"
		b.CreateToken(t, long, 0, "*")
		for _, name := range []string{"shop", long} {
			must.Succeed(t, errOf(b.admin().UpdateToken(b.as(adminToken), &idraftv1.UpdateTokenRequest{Name: name, Role: auth.Admin})))
		}
		time.Sleep(5 * time.Second)
		must.Succeed(t, listTokens(b.as(long)))
		wantError(t, listTokens(b.as("shop")), ids.ErrUnauthenticated, "too short")
	})
}
