package sim

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/poll"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// evidenceDelay is how long it takes until every member has stored what the others have.
	evidenceDelay = 1200 * time.Millisecond
	// startBound is how long nodes take to start and elect a leader while another is away.
	startBound = 4 * time.Second
)

// image is a copy of a data directory.
type image string

// copyDisk copies the node's data directory at one instant, as a volume snapshot does.
func (n *node) copyDisk() image {
	n.sim.trace.add("copy the disk of %s", n.name)
	dir := n.sim.TempDir()
	synctest.Wait()
	must.Succeed(n.sim, os.CopyFS(dir, os.DirFS(n.config.DataDir)))
	return image(dir)
}

func copyDisks(nodes []*node) map[*node]image {
	images := map[*node]image{}
	for _, n := range nodes {
		images[n] = n.copyDisk()
	}
	return images
}

// putBack kills the node, and replaces its data directory.
func (n *node) putBack(old image) {
	n.sim.trace.add("put back the disk of %s", n.name)
	n.terminate()
	n.awaitEnd()
	must.Succeed(n.sim, os.RemoveAll(n.config.DataDir))
	must.Succeed(n.sim, os.CopyFS(n.config.DataDir, os.DirFS(string(old))))
}

// clones returns, for each node, one on a new host with a copy of its disk. With peers, they
// are told each other's addresses.
func (sim *simulation) clones(nodes []*node, peers bool) (clones []*node) {
	var addresses []string
	for _, n := range nodes {
		clone := sim.newNode()
		clone.putBack(n.copyDisk())
		clones, addresses = append(clones, clone), append(addresses, clone.name+peerPort)
	}
	if peers {
		each(clones, func(n *node) { n.config.Peers = addresses })
	}
	return clones
}

// wantTurnedAway starts a copy, which must fail to start or else exit.
func (n *node) wantTurnedAway() {
	n.sim.Helper()
	err := n.tryStart(true)
	if err == nil {
		err = n.awaitExit()
	}
	n.sim.wantText(fmt.Sprint(err), "is a copy of member")
}

func (n *node) haltCause() string {
	status, _ := n.clusterStatus(&idraftv1.StatusRequest{SelfOnly: true})
	return status.GetHalt().GetCause()
}

// awaitHalt waits until all the nodes are halted, and returns the cause.
func (sim *simulation) awaitHalt(limit time.Duration, nodes []*node) string {
	sim.Helper()
	must.Succeed(sim, poll.Until(sim.Context(), limit, "the halt", must.Hold(func() bool {
		return !slices.ContainsFunc(nodes, func(n *node) bool { return n.haltCause() == "" })
	})))
	return nodes[0].haltCause()
}

func resume(skip int64) func(context.Context, client.Config) error {
	return func(ctx context.Context, cfg client.Config) error {
		_, err := operate.Resume(ctx, cfg, operate.Skips{All: &skip}, nil)
		return err
	}
}

// ledger takes IDs as applications do that remember nothing, and notes those that repeat.
type ledger struct {
	sim *simulation
	// scopes is {""} unless the sequences have series.
	scopes []string

	mu    sync.Mutex
	stubs map[*node]idraftv1.IDServiceClient
	keys  int
	// taken holds the IDs of each sequence and scope.
	taken   map[book][]int64
	repeats []string
}

// book names the IDs that must not repeat among themselves.
type book struct {
	mode  ids.Mode
	scope string
}

func (sim *simulation) newLedger() *ledger {
	return &ledger{sim: sim, scopes: []string{""}, stubs: map[*node]idraftv1.IDServiceClient{}, taken: map[book][]int64{}}
}

// books returns a book for each mode and scope.
func (l *ledger) books() (books []book) {
	for _, mode := range modes {
		for _, scope := range l.scopes {
			books = append(books, book{mode, scope})
		}
	}
	return books
}

// try asks one node for an ID of one sequence that has no series.
func (l *ledger) try(n *node, mode ids.Mode, timeout time.Duration) (int64, error) {
	return l.tryBook(n, book{mode: mode}, timeout)
}

func (l *ledger) tryBook(n *node, b book, timeout time.Duration) (int64, error) {
	request := &idraftv1.NextRequest{Sequence: b.mode.String()}
	if b.scope != "" {
		request.Series = &idraftv1.SeriesChoice{Scope: b.scope}
	}
	l.mu.Lock()
	if l.stubs[n] == nil {
		l.stubs[n] = n.stub()
	}
	stub := l.stubs[n]
	if l.keys++; b.mode == ids.Gapless {
		request.Key = fmt.Sprint("key ", l.keys)
	}
	l.mu.Unlock()

	ctx, cancel := context.WithTimeout(l.sim.Context(), timeout)
	defer cancel()
	reply, err := stub.Next(ctx, request)
	if err != nil {
		return 0, err
	}
	id := reply.GetIds()[0]
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.Contains(l.taken[b], id) {
		l.repeats = append(l.repeats, fmt.Sprintf("%v %d from %s at %v", b, id, n.name, time.Since(l.sim.trace.began)))
	}
	l.taken[b] = append(l.taken[b], id)
	return id, nil
}

// take gets some IDs of each mode through a node.
func (l *ledger) take(n *node, count int) {
	l.sim.Helper()
	for range count {
		for _, b := range l.books() {
			_, err := l.tryBook(n, b, must.Timeout)
			must.Succeed(l.sim, err)
		}
	}
}

// takeAndSettle is take, and then a wait until the members' evidence includes it.
func (l *ledger) takeAndSettle(n *node, count int) {
	l.sim.Helper()
	l.take(n, count)
	time.Sleep(evidenceDelay)
}

// wantNothing checks that every node answers "unavailable" in every mode, for the given time
// and with each part in its message.
func (l *ledger) wantNothing(nodes []*node, within time.Duration, parts ...string) {
	var calls sync.WaitGroup
	for _, n := range nodes {
		for _, b := range l.books() {
			calls.Go(func() {
				if id, err := l.tryBook(n, b, within); !errors.Is(err, ids.ErrUnavailable) {
					l.sim.Errorf("%s has issued %v %d (%v)", n.name, b, id, err)
				} else {
					l.sim.wantText(err.Error(), parts...)
				}
			})
		}
	}
	calls.Wait()
}

func (l *ledger) highest(b book) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Max(l.taken[b])
}

// wantAboveAll checks that the node's next IDs lie above all that were taken.
func (l *ledger) wantAboveAll(n *node) {
	l.sim.Helper()
	for _, b := range l.books() {
		highest := l.highest(b)
		id, err := l.tryBook(n, b, must.Timeout)
		if must.Succeed(l.sim, err); id <= highest {
			l.sim.Errorf("%v goes on with %d, and has issued %d", b, id, highest)
		}
	}
}

func (l *ledger) wantNoRepeats() {
	l.sim.Helper()
	if repeats := l.excuseRepeats(); repeats != nil {
		l.sim.Errorf("IDs were repeated: %v", repeats)
	}
}

// excuseRepeats returns the repeats so far, and forgets them.
func (l *ledger) excuseRepeats() (repeats []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	repeats, l.repeats = l.repeats, nil
	return repeats
}

// keepAsking calls every node in every mode, again and again, until stop is called.
func (l *ledger) keepAsking(nodes []*node) (stop func()) {
	ctx, cancel := context.WithCancel(l.sim.Context())
	var callers sync.WaitGroup
	for _, n := range nodes {
		for _, b := range l.books() {
			callers.Go(func() {
				for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
					_, _ = l.tryBook(n, b, time.Second)
				}
			})
		}
	}
	stop = func() {
		cancel()
		callers.Wait()
	}
	l.sim.Cleanup(stop)
	return stop
}

// wantNoFalseAlarm fails the test if a node has ever reported a halt, a rewind or an alarm.
// A node that exits as a copy fails it by itself.
func (sim *simulation) wantNoFalseAlarm() {
	sim.Helper()
	for _, n := range sim.all() {
		if line := falseAlarm.FindString(n.logged()); line != "" {
			sim.Errorf("a false alarm on %s: %s", n.name, line)
		}
	}
}

var falseAlarm = regexp.MustCompile(`.*(the cluster is halted|disk was put back|client is ahead).*`)
