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
	"github.com/idraft/idraft/chaos/internal/storelink"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/must"
	server "github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/simnet"
	"github.com/idraft/idraft/internal/store"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	clientPort = ":7400"
	peerPort   = ":7401"
	httpPort   = ":7402"
)

// node is a host with a disk and a clock, on which one process after another runs idraft.
type node struct {
	sim  *simulation
	name string
	// config holds the settings that a test may choose.
	config server.Config
	clock  clock.Clock
	disk   *disk
	// link is the way to the store of the archive.
	link storelink.Link

	mu sync.Mutex
	// process is the latest, or nil.
	process *process
	log     strings.Builder
	// elected is when the node last logged that it leads, and term in which term.
	elected time.Time
	term    uint64
}

// process is one run of a node.
type process struct {
	network *simnet.Process
	mount   *mount
	// link is cut when the process is killed.
	link storelink.Link
	stop context.CancelFunc
	// ended is closed once err is set and the data directory is free.
	ended chan struct{}
	err   error
	// dead means that the process has been killed or has exited. node.mu guards it.
	dead bool
	// mayFail means that the test expects the process to exit with an error.
	mayFail atomic.Bool
}

func isNode(host string) bool { return strings.HasPrefix(host, "n") }

func (sim *simulation) newNode() *node {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	number := len(sim.nodes) + 1
	n := &node{sim: sim, name: fmt.Sprint("n", number), disk: newDisk(sim.random(uint64(number)))}
	n.config.DataDir, n.config.Insecure, n.config.AdminToken = sim.TempDir(), true, sim.token
	n.clock.Calendar, n.config.UptimeClock = &sim.calendar, sim.calendar.Now
	sim.nodes = append(sim.nodes, n)
	sim.Cleanup(func() {
		n.terminate()
		n.awaitEnd()
	})
	return n
}

func (n *node) endpoint() string { return n.name + clientPort }

func (n *node) lastProcess() *process {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process
}

func (n *node) isRunning() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process != nil && !n.process.dead
}

func (n *node) lastElected() (at time.Time, term uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.elected, n.term
}

// start runs a new process, once the last one has ended.
func (n *node) start() {
	if err := n.tryStart(false); err != nil {
		n.sim.Errorf("%s does not start: %v", n.name, err)
	}
}

// tryStart is start, but returns its error. With mayFail the process may also exit with one.
func (n *node) tryStart(mayFail bool) error {
	n.awaitEnd()
	sim := n.sim
	sim.trace.add("start %s", n.name)
	p := &process{network: sim.network.Start(n.name), mount: n.disk.mount(), ended: make(chan struct{})}
	p.mayFail.Store(mayFail)
	cfg := n.config
	cfg.Name, cfg.Listen, cfg.PeerListen, cfg.HTTPListen = n.name, n.endpoint(), n.name+peerPort, n.name+httpPort
	cfg.Network, cfg.Device, cfg.Now, cfg.Logger = p.network, p.mount, n.clock.Now, slog.New(logHandler{n, p})
	cfg.OpenStore = p.link.To(n.link.To(func(string) (store.Store, error) { return sim.store, nil }))
	running, err := server.Start(cfg)
	if err != nil {
		p.network.Kill()
		return err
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
			sim.Errorf("%s has failed: %v", n.name, p.err)
		}
		p.network.Kill()
	}()
	return nil
}

// markDead reports whether p was dead already.
func (n *node) markDead(p *process) (was bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	was, p.dead = p.dead, true
	return was
}

func (n *node) awaitEnd() {
	if p := n.lastProcess(); p != nil {
		<-p.ended
	}
}

// awaitExit returns the error with which the node exits by itself.
func (n *node) awaitExit() error {
	select {
	case <-n.lastProcess().ended:
		return n.lastProcess().err
	case <-time.After(must.Timeout):
		return errors.New("the node runs on")
	}
}

// kill is kill -9 that also loses what was not synced. The goroutines of the process
// run on for a while, cut off from the network, the disk and the archive.
func (n *node) kill() {
	n.sim.trace.add("kill %s", n.name)
	n.terminate()
}

// terminate is kill without a line in the trace.
func (n *node) terminate() {
	if p := n.lastProcess(); p != nil {
		n.markDead(p)
		p.network.Kill()
		p.mount.cutPower()
		p.link.Impose(storelink.Fault{Down: true})
		p.stop()
	}
}

// cutPower is like kill, but the host also falls silent, so peers see no closed
// connections. restore reconnects the host and starts the node.
func (n *node) cutPower() (restore func()) {
	n.sim.trace.add("cut the power of %s", n.name)
	heal := n.sim.network.Isolate(n.name)
	n.terminate()
	return func() {
		heal()
		n.start()
	}
}

// stop shuts the node down gracefully, as on SIGTERM, and waits for it.
func (n *node) stop() {
	n.sim.trace.add("stop %s", n.name)
	n.lastProcess().stop()
	n.awaitEnd()
}

func (n *node) restart() {
	n.kill()
	n.start()
}

// wipe kills the node and empties its data directory.
func (n *node) wipe() {
	n.sim.trace.add("wipe %s", n.name)
	n.terminate()
	n.awaitEnd()
	if err := os.RemoveAll(n.config.DataDir); err != nil {
		n.sim.Error(err)
	}
}

// pause holds up all that the process reads and writes. Unlike under SIGSTOP, its timers run on.
func (n *node) pause() (resume func()) {
	n.sim.trace.add("pause %s", n.name)
	resumeNetwork, thaw := n.lastProcess().network.Pause(), n.disk.freeze()
	return func() {
		n.sim.trace.add("resume %s", n.name)
		resumeNetwork()
		thaw()
	}
}

// freeze holds up the node's writes, as fsfreeze would, until thaw is called.
func (n *node) freeze() (thaw func()) {
	n.sim.trace.add("freeze the disk of %s", n.name)
	undo := n.disk.freeze()
	return func() {
		n.sim.trace.add("thaw the disk of %s", n.name)
		undo()
	}
}

// clusterStatus calls the node's Status RPC. A nil request asks about all members.
func (n *node) clusterStatus(request *idraftv1.StatusRequest) (*idraftv1.StatusResponse, error) {
	if !n.isRunning() {
		return nil, fmt.Errorf("%s is down", n.name)
	}
	cfg := n.sim.config(observer, n)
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
	reply, err := n.clusterStatus(&idraftv1.StatusRequest{SelfOnly: true, StateHash: hashed})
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
	return idraftv1.NewIDServiceClient(n.sim.client(application, n).Conn())
}

func (n *node) admin() idraftv1.AdminServiceClient {
	return idraftv1.NewAdminServiceClient(n.sim.client(operator, n).Conn())
}

func (n *node) get(path string) (code int, body string) {
	sim := n.sim
	sim.Helper()
	web := http.Client{Transport: &http.Transport{DialContext: sim.network.Start(observer).Dial, DisableKeepAlives: true}}
	reply, err := web.Get("http://" + n.name + httpPort + path)
	must.Succeed(sim, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	must.Succeed(sim, err)
	return reply.StatusCode, string(text)
}

// metric returns the value of a metric that has no labels.
func (n *node) metric(name string) float64 {
	n.sim.Helper()
	_, page := n.get("/metrics")
	_, rest, _ := strings.Cut(page, "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	must.Succeed(n.sim, err)
	return value
}

func (n *node) logged() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.String()
}

// logHandler keeps a process's log, adds it to the trace, and learns from it who leads.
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
		if record.Message == "new leader" && values["leader"].String() == n.name {
			n.elected, n.term = time.Now(), values["term"].Uint64()
		}
	}
	n.mu.Unlock()
	if dead || record.Message == "audit" {
		return nil
	}
	n.sim.trace.add("%s logs: %s", n.name, line)
	if record.Message == "new leader" {
		n.sim.noteLeader(values["leader"].String(), values["term"].Uint64())
	}
	return nil
}
