package rig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/storelink"
	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/store"
)

// Token is the admin token of every node. It is there so that the nodes tell callers apart and
// keep them to shares. It is no secret: the nodes listen on loopback, and hold nothing of value.
const Token = "the-admin-of-the-chaos-suite"

// spec is the part of a node's configuration that the rig chooses.
type spec struct {
	Name, DataDir                     string
	Listen, PeerListen, AdvertisePeer string
	HTTPListen, RedisListen           string
	Peers                             []string
	ElectionTimeout                   time.Duration
	SnapshotEvery                     uint64
}

// command is one line of JSON on a child's stdin. The first carries the Spec, and
// each sets the clock to its Skew.
type command struct {
	Spec *spec `json:",omitempty"`
	Skew clock.Skew
	// Days, unless 0, moves the node's calendar to that many days ahead.
	Days int64 `json:",omitempty"`
	// FillDisk makes all writes to files fail for the rest of the process's life.
	FillDisk bool `json:",omitempty"`
	// StallUntil, unless zero, makes all writes wait until then.
	StallUntil time.Time `json:",omitzero"`
	// StoreFault, unless nil, replaces the fault on the way to the archive.
	StoreFault *storelink.Fault `json:",omitempty"`
}

// event is a line of a child's stdout.
type event string

const (
	// ack follows each command once it has taken effect. For the first command,
	// that is when the node has started.
	ack               event = "obeyed"
	snapshotTaken     event = "snapshot taken"
	snapshotInstalled event = "snapshot installed"
)

// RunNode is the body of a child process: a production node, with a clock that the
// rig can skew, a disk that it can stall and a link to the archive that it can cut. The
// node stops when ctx ends, which the caller should arrange on SIGTERM. It also stops
// when stdin ends, so that it does not outlive the harness.
func RunNode(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer) error {
	commands := json.NewDecoder(stdin)
	var first command
	if err := commands.Decode(&first); err != nil {
		return fmt.Errorf("read the node's configuration: %w", err)
	}
	if first.Spec == nil {
		return errors.New("the first line of input does not configure a node")
	}
	var mu sync.Mutex
	emit := func(e event) {
		mu.Lock()
		defer mu.Unlock()
		fmt.Fprintln(stdout, e)
	}
	wall := clock.Clock{Calendar: new(clock.Calendar)}
	wall.Set(first.Skew)
	wall.Calendar.SetDays(first.Days)
	device := &stallingDisk{stopping: ctx}
	var link storelink.Link
	liftStoreFault := func() {}
	setStoreFault := func(fault *storelink.Fault) {
		if fault != nil {
			liftEarlier := liftStoreFault
			liftStoreFault = link.Impose(*fault)
			liftEarlier()
		}
	}
	setStoreFault(first.StoreFault)

	n, err := node.Start(node.Config{
		Name:            first.Spec.Name,
		DataDir:         first.Spec.DataDir,
		Listen:          first.Spec.Listen,
		PeerListen:      first.Spec.PeerListen,
		HTTPListen:      first.Spec.HTTPListen,
		RedisListen:     first.Spec.RedisListen,
		AdvertisePeer:   first.Spec.AdvertisePeer,
		Peers:           first.Spec.Peers,
		ElectionTimeout: first.Spec.ElectionTimeout,
		SnapshotEvery:   first.Spec.SnapshotEvery,
		MemoryBudget:    budget.MinBytes, // which the workload can fill
		AdminToken:      Token,
		Anonymous:       []string{"*"},
		Now:             wall.Now,
		UptimeClock:     wall.Calendar.Now,
		Device:          device,
		OpenStore:       link.To(store.Open),
		Logger:          slog.New(snapshotWatcher{slog.NewTextHandler(stderr, nil), emit}),
	})
	if err != nil {
		return err
	}
	emit(ack)

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		for {
			var next command
			if commands.Decode(&next) != nil {
				return
			}
			wall.Set(next.Skew)
			wall.Calendar.SetDays(max(next.Days, wall.Calendar.Days()))
			setStoreFault(next.StoreFault)
			if !next.StallUntil.IsZero() {
				device.until.Store(&next.StallUntil)
			}
			// A file size limit of zero stands in for a full disk, which would need root.
			if next.FillDisk && syscall.Setrlimit(syscall.RLIMIT_FSIZE, new(syscall.Rlimit)) != nil {
				return
			}
			emit(ack)
		}
	}()
	return n.Run(ctx)
}

// snapshotWatcher is a log handler that emits an event when Raft takes or installs a
// snapshot. Raft's messages are debug records, so it enables that level, and then
// drops the debug records that are not about a snapshot.
type snapshotWatcher struct {
	next slog.Handler
	emit func(event)
}

func (snapshotWatcher) Enabled(context.Context, slog.Level) bool { return true }

func (w snapshotWatcher) Handle(ctx context.Context, record slog.Record) error {
	keep := record.Level > slog.LevelDebug
	if record.Message == "raft" {
		for attr := range record.Attrs {
			switch line := attr.Value.String(); {
			case strings.Contains(line, "snapshot complete up to"):
				w.emit(snapshotTaken)
				keep = true
			case strings.Contains(line, "Installed remote snapshot"):
				w.emit(snapshotInstalled)
				keep = true
			}
		}
	}
	if !keep {
		return nil
	}
	return w.next.Handle(ctx, record)
}

func (w snapshotWatcher) WithAttrs(attrs []slog.Attr) slog.Handler {
	return snapshotWatcher{w.next.WithAttrs(attrs), w.emit}
}

func (w snapshotWatcher) WithGroup(name string) slog.Handler {
	return snapshotWatcher{w.next.WithGroup(name), w.emit}
}

// stallingDisk is a child's real disk, with a wait before each write.
type stallingDisk struct {
	// A stall ends when stopping does, so that SIGTERM still gives a clean exit.
	stopping context.Context
	until    atomic.Pointer[time.Time]
}

func (d *stallingDisk) Write(write func() error) error {
	if until := d.until.Load(); until != nil && time.Now().Before(*until) {
		select {
		case <-time.After(time.Until(*until)):
		case <-d.stopping.Done():
		}
	}
	return write()
}

func (*stallingDisk) Simulated() bool { return false }
