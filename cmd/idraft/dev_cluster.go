package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/idraft/idraft/internal/node"
)

// devPortStride is the distance between the ports of one node and the next.
const devPortStride = 10

// devCluster is the shape of a cluster in one process. It is recorded with the
// data, because members know each other by address: in another shape they would
// only wait for a quorum.
type devCluster struct {
	Nodes int64 `json:"nodes"`
	Port  int64 `json:"port"`
	dir   string

	redisCreate   bool
	leafSnowflake string
}

func (c devCluster) recordPath() string { return filepath.Join(c.dir, "dev.json") }

func (c devCluster) port(i int64) int64 { return c.Port + devPortStride*i }

func (c devCluster) endpoints() []string {
	var list []string
	for i := range c.Nodes {
		list = append(list, loopback(c.port(i)))
	}
	return list
}

// check refuses a shape that cannot run, or that differs from the recorded one.
func (c devCluster) check() error {
	if c.dir == "" {
		return usagef("--data is empty: name a directory")
	}
	// IDRAFT_DATA may have been set for serve.
	if _, err := os.Stat(filepath.Join(c.dir, "raft.db")); err == nil {
		return fmt.Errorf("%s is the data directory of a node: give dev another with --data", c.dir)
	}
	if last := c.port(c.Nodes-1) + redisPortOffset; last > math.MaxUint16 {
		return usagef("--port %d is too high: the nodes would need ports up to %d", c.Port, last)
	}
	if err := c.checkRecord(); err != nil {
		return err
	}
	return c.checkPorts()
}

func (c devCluster) checkRecord() error {
	record, err := os.ReadFile(c.recordPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var was devCluster
	if err == nil {
		err = json.Unmarshal(record, &was)
	}
	if err != nil {
		return fmt.Errorf("cannot read %s: %w; name another --data directory", c.recordPath(), err)
	}
	if was.Nodes != c.Nodes || was.Port != c.Port {
		return fmt.Errorf("%s holds a cluster made with --nodes %d --port %d: run it with those, or name another --data directory",
			c.dir, was.Nodes, was.Port)
	}
	return nil
}

// checkPorts finds a busy port before a node does, whose advice would name
// flags that only serve has.
func (c devCluster) checkPorts() error {
	for i := range c.Nodes {
		for _, offset := range []int64{0, peerPortOffset, httpPortOffset, redisPortOffset} {
			listener, err := net.Listen("tcp", loopback(c.port(i)+offset))
			if err != nil {
				return fmt.Errorf("%w: stop what listens there, or give this cluster its own --port and --data", err)
			}
			listener.Close()
		}
	}
	return nil
}

// start runs the nodes as tasks until ctx ends.
func (c devCluster) start(ctx context.Context, tasks *errgroup.Group, logger *slog.Logger) error {
	for i := range c.Nodes {
		name := fmt.Sprintf("n%d", i+1)
		n, err := node.Start(node.Config{
			Name:            name,
			DataDir:         filepath.Join(c.dir, name),
			Listen:          loopback(c.port(i)),
			PeerListen:      loopback(c.port(i) + peerPortOffset),
			HTTPListen:      loopback(c.port(i) + httpPortOffset),
			RedisListen:     loopback(c.port(i) + redisPortOffset),
			RedisCreate:     c.redisCreate,
			LeafSnowflake:   c.leafSnowflake,
			ElectionTimeout: node.DefaultElectionTimeout,
			SnapshotEvery:   node.DefaultSnapshotEvery,
			Logger:          logger.With("node", name),
		})
		if err != nil {
			return fmt.Errorf("node %s: %w", name, err)
		}
		tasks.Go(func() error {
			if err := n.Run(ctx); err != nil {
				return fmt.Errorf("node %s: %w", name, err)
			}
			return nil
		})
	}
	// Only now, so that a first run on a busy port can be repeated on another.
	return c.record()
}

func (c devCluster) record() error {
	record, err := json.Marshal(c)
	if err != nil {
		return err
	}
	unfinished := c.recordPath() + ".tmp"
	if err := os.WriteFile(unfinished, append(record, '\n'), 0o600); err != nil {
		return err
	}
	return os.Rename(unfinished, c.recordPath())
}
