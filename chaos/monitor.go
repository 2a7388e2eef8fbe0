package chaos

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	watchInterval = 25 * time.Millisecond
	watchTimeout  = 250 * time.Millisecond
)

// watcher asks each node what it says of itself.
type watcher struct {
	nodes   []string
	clients []*client.Client
	now     func() time.Duration

	mu     sync.Mutex
	newest history.Reign
}

func newWatcher(nodes []string, cfg client.Config, now func() time.Duration) (*watcher, error) {
	w := &watcher{nodes: nodes, now: now}
	for _, endpoint := range cfg.Endpoints {
		one := cfg
		one.Endpoints, one.PinEndpoints = []string{endpoint}, true
		c, err := client.New(one)
		if err != nil {
			w.close()
			return nil, err
		}
		w.clients = append(w.clients, c)
	}
	return w, nil
}

func (w *watcher) close() {
	for _, c := range w.clients {
		_ = c.Close()
	}
}

// ask returns the status of node i, or nil.
func (w *watcher) ask(ctx context.Context, i int, timeout time.Duration, hashed bool) *idraftv1.MemberStatus {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := idraftv1.NewAdminServiceClient(w.clients[i].Conn()).Status(ctx, &idraftv1.StatusRequest{SelfOnly: true, StateHash: hashed})
	if err != nil || len(reply.GetMembers()) == 0 {
		return nil
	}
	return reply.GetMembers()[0]
}

// follow returns who led when, once ctx has ended.
func (w *watcher) follow(ctx context.Context) []history.Reign {
	reigns := make([][]history.Reign, len(w.nodes))
	var following sync.WaitGroup
	for i := range w.nodes {
		following.Go(func() { reigns[i] = w.followNode(ctx, i) })
	}
	following.Wait()
	return slices.Concat(reigns...)
}

func (w *watcher) followNode(ctx context.Context, i int) (reigns []history.Reign) {
	for pause(ctx, watchInterval) {
		status := w.ask(ctx, i, watchTimeout, false)
		if status.GetRole() != idraftv1.MemberRole_MEMBER_ROLE_LEADER {
			continue
		}
		reign := history.Reign{Node: w.nodes[i], Term: status.GetTerm(), Start: w.now(), End: w.now()}
		if last := len(reigns) - 1; last >= 0 && reigns[last].Term == reign.Term {
			reigns[last].End = reign.End
			continue
		}
		reigns = append(reigns, reign)
		w.mu.Lock()
		if reign.Term > w.newest.Term {
			w.newest = reign
		}
		w.mu.Unlock()
	}
	return reigns
}

// leader names the node that has led in the highest term.
func (w *watcher) leader() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.newest.Node
}

// forget makes way for a new cluster, whose terms start again.
func (w *watcher) forget() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.newest = history.Reign{}
}

// hashes returns each node's digest of its state, or "" where it gives none.
func (w *watcher) hashes(ctx context.Context) []string {
	hashes := make([]string, len(w.nodes))
	for i := range w.nodes {
		hashes[i] = w.ask(ctx, i, 5*time.Second, true).GetStateHash()
	}
	return hashes
}
