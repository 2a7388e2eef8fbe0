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
	"syscall"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/internal/node"
)

// spec is the part of a node's configuration that the rig chooses.
type spec struct {
	Name, DataDir                     string
	Listen, PeerListen, AdvertisePeer string
	HTTPListen, RedisListen           string
	ElectionTimeout                   time.Duration
	SnapshotEvery                     uint64
}

// order is a line of a child's stdin. The first carries the Spec.
type order struct {
	Spec *spec `json:",omitempty"`
	Skew clock.Skew
	// FillDisk makes all writes to files fail for the rest of the process's life.
	FillDisk bool `json:",omitempty"`
	// StallUntil, unless zero, makes all writes wait until then.
	StallUntil time.Time `json:",omitzero"`
}

// event is a line of a child's stdout.
type event string

const (
	// obeyed answers each order in turn; the first, once the node has started.
	obeyed            event = "obeyed"
	snapshotTaken     event = "snapshot taken"
	snapshotInstalled event = "snapshot installed"
)

// RunNode is the child process: a production node on a clock that the rig sets
// and a disk that it can stall.
// It stops the node when ctx ends, as it should on SIGTERM, or stdin does.
func RunNode(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer) error {
	orders := json.NewDecoder(stdin)
	var first order
	if err := orders.Decode(&first); err != nil {
		return fmt.Errorf("read the node's configuration: %w", err)
	}
	if first.Spec == nil {
		return errors.New("the first line of input does not configure a node")
	}
	var mu sync.Mutex
	tell := func(e event) {
		mu.Lock()
		defer mu.Unlock()
		fmt.Fprintln(stdout, e)
	}
	var wall clock.Clock
	wall.Set(first.Skew)
	device := &stallingDisk{stopping: ctx}

	n, err := node.Start(node.Config{
		Name:            first.Spec.Name,
		DataDir:         first.Spec.DataDir,
		Listen:          first.Spec.Listen,
		PeerListen:      first.Spec.PeerListen,
		HTTPListen:      first.Spec.HTTPListen,
		RedisListen:     first.Spec.RedisListen,
		AdvertisePeer:   first.Spec.AdvertisePeer,
		ElectionTimeout: first.Spec.ElectionTimeout,
		SnapshotEvery:   first.Spec.SnapshotEvery,
		Now:             wall.Now,
		Device:          device,
		Logger:          slog.New(snapshotWatch{slog.NewTextHandler(stderr, nil), tell}),
	})
	if err != nil {
		return err
	}
	tell(obeyed)

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		for {
			var next order
			if orders.Decode(&next) != nil {
				return
			}
			wall.Set(next.Skew)
			if !next.StallUntil.IsZero() {
				device.until.Store(&next.StallUntil)
			}
			// Unlike a small file system, a limit of no bytes needs no root.
			if next.FillDisk && syscall.Setrlimit(syscall.RLIMIT_FSIZE, new(syscall.Rlimit)) != nil {
				return
			}
			tell(obeyed)
		}
	}()
	return n.Run(ctx)
}

// snapshotWatch asks for debug records, which hold Raft's own log, and drops all
// of them but those that tell of a snapshot.
type snapshotWatch struct {
	next slog.Handler
	tell func(event)
}

func (snapshotWatch) Enabled(context.Context, slog.Level) bool { return true }

func (w snapshotWatch) Handle(ctx context.Context, record slog.Record) error {
	keep := record.Level > slog.LevelDebug
	if record.Message == "raft" {
		for attr := range record.Attrs {
			switch line := attr.Value.String(); {
			case strings.Contains(line, "snapshot complete up to"):
				w.tell(snapshotTaken)
				keep = true
			case strings.Contains(line, "Installed remote snapshot"):
				w.tell(snapshotInstalled)
				keep = true
			}
		}
	}
	if !keep {
		return nil
	}
	return w.next.Handle(ctx, record)
}

func (w snapshotWatch) WithAttrs(attrs []slog.Attr) slog.Handler {
	return snapshotWatch{w.next.WithAttrs(attrs), w.tell}
}

func (w snapshotWatch) WithGroup(name string) slog.Handler {
	return snapshotWatch{w.next.WithGroup(name), w.tell}
}
