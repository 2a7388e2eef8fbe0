package backend

import (
	"context"
	"crypto/sha256"
	"errors"
	"sync"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/internal/datedkey"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// DefaultRecheck is the default of [Client.Recheck].
	DefaultRecheck = time.Second
	// recheckWait is how long a caller waits for a recheck. In an outage an agent must go on
	// serving from its runways.
	recheckWait = 100 * time.Millisecond
	// maxDatedKeys bounds the cache. An entry takes 400 bytes or so, and under 2 KB.
	maxDatedKeys = 1 << 15
)

// DatedKey is the series that a key such as order:20270301 stands for.
type DatedKey struct {
	Sequence string
	// Series names its period by the first day, however the key spells it. It is shared.
	Series *idraftv1.SeriesChoice
	// Due is when to resolve the key again, since a sequence may have been given its very name.
	Due time.Time
}

// datedKeys is the cache of [Client.ResolveDatedKey].
type datedKeys struct {
	mu    sync.Mutex
	known map[tokenAndKey]DatedKey
	// overdue counts the rechecks that have outlasted their caller's wait. While there is one,
	// no other begins.
	overdue int
}

// tokenAndKey keeps the entries of each token apart, so that the cache tells no caller of a
// sequence that it may not use.
type tokenAndKey struct {
	token [sha256.Size]byte
	key   string
}

// ResolveDatedKey returns the series that a key stands for, or false if the key is only a name.
// token is the one in ctx.
func (c *Client) ResolveDatedKey(ctx context.Context, token, key string) (DatedKey, bool, error) {
	if _, looksDated := datedkey.Parse(key); !looksDated || !utf8.ValidString(key) {
		return DatedKey{}, false, nil
	}
	id := tokenAndKey{sha256.Sum256([]byte(token)), key}
	if c.dated.claimRecheck(id, c.Recheck) {
		c.recheck(ctx, id)
	}
	if dated, known := c.dated.get(id); known {
		return dated, true, nil
	}
	// A sequence of that very name wins, and an agent may know it without the cluster.
	if _, err := c.CachedInfo(ctx, key); err == nil || inconclusive(err) {
		return DatedKey{}, false, err
	}
	return c.fetchDatedKey(ctx, id)
}

// inconclusive reports whether an error says nothing of the key or of the caller's rights.
func inconclusive(err error) bool {
	return errors.Is(err, ids.ErrUnavailable) || errors.Is(err, ids.ErrLimit)
}

// fetchDatedKey asks about a key, and brings the cache into line with the answer.
func (c *Client) fetchDatedKey(ctx context.Context, id tokenAndKey) (DatedKey, bool, error) {
	reply, err := c.IDs.ResolveDatedKey(ctx, &idraftv1.ResolveDatedKeyRequest{Name: id.key})
	if status.Code(err) == codes.Unimplemented {
		err = nil // no sequence resets while the cluster has a node of the first release
	}
	if reply.GetSequence() == "" {
		if !inconclusive(err) {
			c.dated.forget(id)
		}
		return DatedKey{}, false, err
	}
	dated := DatedKey{Sequence: reply.GetSequence(), Series: reply.GetSeries(), Due: time.Now().Add(c.Recheck)}
	c.dated.put(id, dated)
	return dated, true, nil
}

// recheck fetches a key again. A slow answer still reaches the cache after recheck has returned.
func (c *Client) recheck(ctx context.Context, id tokenAndKey) {
	// The call may outlast the command, and so the command's claim on the budget.
	ctx, cancel := context.WithTimeout(withoutClaim(ctx), Timeout)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer cancel()
		_, _, _ = c.fetchDatedKey(ctx, id) // a refusal empties the entry, and the caller then meets it itself
	}()
	wait := time.NewTimer(recheckWait)
	defer wait.Stop()
	select {
	case <-done:
	case <-wait.C:
		c.dated.addOverdue(1)
		context.AfterFunc(ctx, func() { c.dated.addOverdue(-1) })
	}
}

func withoutClaim(ctx context.Context) context.Context {
	return budget.WithClaim(context.WithoutCancel(ctx), nil)
}

// claimRecheck reports whether the caller should recheck an entry that is due. It puts the entry
// off, so that other callers go on using it meanwhile.
func (d *datedKeys) claimRecheck(id tokenAndKey, interval time.Duration) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	dated, known := d.known[id]
	if !known || time.Until(dated.Due) > 0 {
		return false
	}
	dated.Due = time.Now().Add(interval)
	d.known[id] = dated
	return d.overdue == 0
}

func (d *datedKeys) addOverdue(n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.overdue += n
}

func (d *datedKeys) get(id tokenAndKey) (DatedKey, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	dated, known := d.known[id]
	return dated, known
}

// put stores an entry. If the cache is full, it forgets an arbitrary other one.
func (d *datedKeys) put(id tokenAndKey, dated DatedKey) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.known == nil {
		d.known = make(map[tokenAndKey]DatedKey)
	}
	d.known[id] = dated
	for other := range d.known {
		if len(d.known) <= maxDatedKeys {
			break
		}
		if other != id {
			delete(d.known, other)
		}
	}
}

func (d *datedKeys) forget(id tokenAndKey) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.known, id)
}
