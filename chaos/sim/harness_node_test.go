package sim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/client"
	server "github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/simnet"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	clientPort = ":7400"
	peerPort   = ":7401"
	httpPort   = ":7402"
)

// node is a host with a disk and a clock, on which one process after another runs idraft.
type node struct {
	world *world
	name  string
	// config holds the settings that a test may choose.
	config server.Config
	clock  clock.Clock
	disk   *disk

	mu sync.Mutex
	// process is the latest, or nil.
	process *process
	log     strings.Builder
}

// process is one run of a node.
type process struct {
	network *simnet.Process
	mount   *mount
	stop    context.CancelFunc
	// ended is closed once err is set and the data directory is free.
	ended chan struct{}
	err   error
	// dead means that it has been killed or has exited.
	dead bool
	// mayFail means that the test expects an error.
	mayFail atomic.Bool
}

func isNode(host string) bool { return strings.HasPrefix(host, "n") }

func (w *world) newNode() *node {
	w.mu.Lock()
	defer w.mu.Unlock()
	number := len(w.nodes) + 1
	n := &node{world: w, name: fmt.Sprint("n", number), disk: newDisk(w.random(uint64(number)))}
	n.config.DataDir, n.config.Insecure = w.TempDir(), true
	w.nodes = append(w.nodes, n)
	w.Cleanup(func() {
		n.end()
		n.awaitEnd()
	})
	return n
}

func (n *node) endpoint() string { return n.name + clientPort }

func (n *node) latest() *process {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process
}

func (n *node) isRunning() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process != nil && !n.process.dead
}

// start runs a new process, once the last one has ended.
func (n *node) start() {
	n.awaitEnd()
	w := n.world
	w.trace.add("start %s", n.name)
	p := &process{network: w.network.Start(n.name), mount: n.disk.mount(), ended: make(chan struct{})}
	cfg := n.config
	cfg.Name, cfg.Listen, cfg.PeerListen, cfg.HTTPListen = n.name, n.endpoint(), n.name+peerPort, n.name+httpPort
	cfg.Network, cfg.Device, cfg.Now, cfg.Logger = p.network, p.mount, n.clock.Now, slog.New(logHandler{n, p})
	running, err := server.Start(cfg)
	if err != nil {
		w.Errorf("%s does not start: %v", n.name, err)
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	p.stop = stop
	n.mu.Lock()
	n.process = p
	n.mu.Unlock()
	go func() {
		defer close(p.ended)
		p.err = running.Run(ctx)
		if !n.markDead(p) && p.err != nil && !p.mayFail.Load() {
			w.Errorf("%s has failed: %v", n.name, p.err)
		}
		p.network.Kill()
	}()
}

// markDead reports whether p was dead already.
func (n *node) markDead(p *process) (was bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	was, p.dead = p.dead, true
	return was
}

func (n *node) awaitEnd() {
	if p := n.latest(); p != nil {
		<-p.ended
	}
}

// awaitExit returns the error with which the node exits by itself.
func (n *node) awaitExit() error {
	select {
	case <-n.latest().ended:
		return n.latest().err
	case <-time.After(patience):
		return errors.New("the node runs on")
	}
}

// kill is kill -9 that also loses what was not synced. The goroutines of the process
// run on for a while, cut off from the network and the disk.
func (n *node) kill() {
	n.world.trace.add("kill %s", n.name)
	n.end()
}

func (n *node) end() {
	if p := n.latest(); p != nil {
		n.markDead(p)
		p.network.Kill()
		p.mount.cutPower()
		p.stop()
	}
}

// cutPower is kill on a host that falls silent, until restore starts it again.
func (n *node) cutPower() (restore func()) {
	n.world.trace.add("cut the power of %s", n.name)
	heal := n.world.network.Isolate(n.name)
	n.end()
	return func() {
		heal()
		n.start()
	}
}

// stop is SIGTERM.
func (n *node) stop() {
	n.world.trace.add("stop %s", n.name)
	n.latest().stop()
	n.awaitEnd()
}

func (n *node) restart() {
	n.kill()
	n.start()
}

// wipe kills the node and empties its data directory.
func (n *node) wipe() {
	n.world.trace.add("wipe %s", n.name)
	n.end()
	n.awaitEnd()
	if err := os.RemoveAll(n.config.DataDir); err != nil {
		n.world.Error(err)
	}
}

// pause holds up all that the process reads and writes. Unlike under SIGSTOP, its timers run on.
func (n *node) pause() (resume func()) {
	n.world.trace.add("pause %s", n.name)
	resumeNetwork, thaw := n.latest().network.Pause(), n.disk.freeze()
	return func() {
		n.world.trace.add("resume %s", n.name)
		resumeNetwork()
		thaw()
	}
}

// freeze is fsfreeze.
func (n *node) freeze() (thaw func()) {
	n.world.trace.add("freeze the disk of %s", n.name)
	undo := n.disk.freeze()
	return func() {
		n.world.trace.add("thaw the disk of %s", n.name)
		undo()
	}
}

// ask calls Status. A nil request asks about all members.
func (n *node) ask(request *idraftv1.StatusRequest) (*idraftv1.StatusResponse, error) {
	if !n.isRunning() {
		return nil, fmt.Errorf("%s is down", n.name)
	}
	cfg := n.world.config(observer, n)
	cfg.Timeout = 2 * time.Second
	c, err := client.New(cfg)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	return idraftv1.NewAdminServiceClient(c.Conn()).Status(context.Background(), request)
}

// status returns what a member says of itself.
func (n *node) status(hashed bool) (*idraftv1.MemberStatus, error) {
	reply, err := n.ask(&idraftv1.StatusRequest{SelfOnly: true, StateHash: hashed})
	if err != nil {
		return nil, err
	}
	if len(reply.GetMembers()) == 0 {
		return nil, errors.New(n.name + " is empty")
	}
	return reply.GetMembers()[0], nil
}

// stub returns a client of this node alone that sends no highest position.
func (n *node) stub() idraftv1.IDServiceClient {
	return idraftv1.NewIDServiceClient(n.world.client(application, n).Conn())
}

func (n *node) admin() idraftv1.AdminServiceClient {
	return idraftv1.NewAdminServiceClient(n.world.client(operator, n).Conn())
}

func (n *node) get(path string) (code int, body string) {
	w := n.world
	w.Helper()
	web := http.Client{Transport: &http.Transport{DialContext: w.network.Start(observer).Dial, DisableKeepAlives: true}}
	reply, err := web.Get("http://" + n.name + httpPort + path)
	w.must(err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	w.must(err)
	return reply.StatusCode, string(text)
}

// metric returns one that has no labels.
func (n *node) metric(name string) float64 {
	n.world.Helper()
	_, page := n.get("/metrics")
	_, rest, _ := strings.Cut(page, "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	n.world.must(err)
	return value
}

func (n *node) logged() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.String()
}

// logHandler keeps a process's log, and learns from it who leads.
type logHandler struct {
	node    *node
	process *process
}

func (logHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level > slog.LevelDebug || *verbose
}
func (h logHandler) WithAttrs([]slog.Attr) slog.Handler { return h }
func (h logHandler) WithGroup(string) slog.Handler      { return h }

func (h logHandler) Handle(_ context.Context, record slog.Record) error {
	line, values := record.Message, map[string]slog.Value{}
	for attr := range record.Attrs {
		line, values[attr.Key] = line+" "+attr.String(), attr.Value
	}
	n := h.node
	n.mu.Lock()
	dead := h.process.dead
	if !dead {
		fmt.Fprintln(&n.log, record.Level, line)
	}
	n.mu.Unlock()
	if dead || record.Message == "audit" {
		return nil
	}
	n.world.trace.add("%s logs: %s", n.name, line)
	if record.Message == "new leader" {
		n.world.noteLeader(values["leader"].String(), values["term"].Uint64())
	}
	return nil
}
