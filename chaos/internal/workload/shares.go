package workload

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// keyShare is so small that most tokens reach it.
	keyShare = 3
	// tenantPace is the mean pause between one tenant and the next.
	tenantPace = 100 * time.Millisecond
)

// startTenants starts a caller that runs one tenant after another. A cluster that loses history
// may forget a token or its revocation, so runs in which it does have none.
func (w *Workload) startTenants(ctx context.Context) {
	if w.cfg.Client.Token == "" || w.cfg.External || w.cfg.losesHistory() {
		return
	}
	w.repeat(max(tenantPace, w.cfg.Duration/maxHolderStarts), func(random *rand.Rand) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		w.runTenant(ctx, random)
	})
}

// runTenant creates a token with small shares, and uses them up through one node. It then revokes
// the token, and goes on minting until the lease ends, as a holder may.
func (w *Workload) runTenant(ctx context.Context, random *rand.Rand) {
	index, ok := w.registerHolder("tenant")
	if !ok {
		return
	}
	admin, name, cfg := idraftv1.NewAdminServiceClient(w.admin.Conn()), cryptorand.Text(), w.cfg.Client
	cfg.Token, cfg.Unbuffered = cryptorand.Text(), true
	pinnedTo(anyOf(random, cfg.Endpoints))(&cfg)
	c, err := client.New(cfg)
	if err != nil {
		return // This cannot happen: the same settings have made clients before.
	}
	defer func() { _ = c.Close() }()
	_, err = admin.CreateToken(ctx, &idraftv1.CreateTokenRequest{Secret: cfg.Token, Token: &idraftv1.Token{
		Name: name, Role: idraftv1.TokenRole_TOKEN_ROLE_ALLOCATE, Sequences: []string{"*"}, MaxWorkers: share(1), MaxKeys: share(keyShare),
	}})
	if err != nil {
		return
	}
	w.useUpKeys(ctx, &connection{Client: c, index: index})

	s := anyOf(random, w.ofKind(ids.Snowflake))
	h := &holder{Workload: w, sequence: s, stub: idraftv1.NewIDServiceClient(c.Conn()), stale: new(staleRequests)}
	h.minter = ids.NewMinter(s.Snowflake, ids.Clock{Wall: cfg.Now, Monotonic: w.cfg.Recorder.Now})
	leased := w.burst(ctx, index, s, 1, h.next) == nil
	if _, err := admin.RevokeToken(ctx, &idraftv1.RevokeTokenRequest{Name: name}); err != nil || !leased {
		return
	}
	lease := h.minter.Lease()
	_, err = idraftv1.NewIDServiceClient(w.admin.Conn()).RenewLease(ctx, &idraftv1.RenewLeaseRequest{Sequence: s.Name, Worker: int64(lease.Worker), LeaseId: lease.ID})
	if err == nil && isGone(ctx, admin, name) {
		w.breakShare(s, "the lease on worker %d was renewed after its token was revoked", lease.Worker)
	}
	_ = w.burst(ctx, index, s, borrowingBurst, func(context.Context) (int64, error) {
		id, wait, err := h.minter.Mint()
		if err != nil || wait > 0 {
			return 0, ids.ErrClock.Errorf("the lease has no ID for this moment")
		}
		return id, nil
	})
}

func share(count int64) *idraftv1.Share {
	return &idraftv1.Share{Limit: &idraftv1.Share_Count{Count: count}}
}

// useUpKeys sends one new request key more than the share, and then the first again. Other callers
// retry those that get no answer.
func (w *Workload) useUpKeys(ctx context.Context, c *connection) {
	s, t := w.find(ids.Gapless, busy), viaStub(c)
	take := func(req request) error {
		end := w.beginTake(c, s, req)
		r, err := t.take(ctx, s.Name, req.keyText(), req.count)
		return end(r, err)
	}
	first := request{key: w.keys.Add(1), count: 1}
	if take(first) != nil {
		return
	}
	for range keyShare - 1 {
		if take(request{key: w.keys.Add(1), count: 1}) != nil {
			return
		}
	}
	if take(request{key: w.keys.Add(1), count: 1}) == nil {
		w.breakShare(s, "a token with a share of %d request keys got one more", keyShare)
	}
	first.resent = true
	if err := take(first); errors.Is(err, ids.ErrLimit) && strings.Contains(err.Error(), "--max-keys") {
		w.breakShare(s, "the retry of a kept key was refused: %v", err)
	}
}

// isGone reports whether the cluster certainly has no such token. An attempt to create it that was
// held up on its way can bring it back after its revocation.
func isGone(ctx context.Context, admin idraftv1.AdminServiceClient, name string) bool {
	found := false
	err := operate.EachToken(ctx, admin, func(token *idraftv1.Token) { found = found || token.GetName() == name })
	return err == nil && !found
}

// breakShare notes a violation of the rule incident. Only the tenants' one goroutine calls it.
func (w *Workload) breakShare(s *sequence, format string, args ...any) {
	w.brokenShares = append(w.brokenShares, history.Incident{Node: "that leads", At: w.cfg.Recorder.Now(), Detail: s.Name + ": " + fmt.Sprintf(format, args...)})
}
