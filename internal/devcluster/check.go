package devcluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/idraft/idraft/internal/node"
)

// PortStride is the distance between the ports of one node and the next.
const PortStride = 10

// LastPort returns the highest port that the cluster needs, unless Port is 0.
func (c Config) LastPort() int64 { return c.Port + PortStride*(c.Nodes-1) + node.RedisPortOffset }

// address returns where node i listens, at an offset from its gRPC port.
func (c Config) address(i, offset int64) string {
	if c.Port == 0 {
		return "127.0.0.1:0"
	}
	return fmt.Sprintf("127.0.0.1:%d", c.Port+PortStride*i+offset)
}

// check refuses a configuration that cannot run, or that differs from the recorded one.
func (c Config) check() error {
	if c.Dir != "" {
		// IDRAFT_DATA may have been set for serve.
		if _, err := os.Stat(filepath.Join(c.Dir, "raft.db")); err == nil {
			return fmt.Errorf("%s is the data directory of a node: give dev another with --data", c.Dir)
		}
		if err := c.checkRecord(); err != nil {
			return err
		}
	}
	return c.checkPorts()
}

// checkPorts looks for a busy port before the nodes start. A node would find it too,
// but its error suggests flags that only serve has.
func (c Config) checkPorts() error {
	advice := "give this cluster its own --port and --data"
	if c.Dir == "" {
		advice = "take free ports with --port 0"
	}
	for i := range c.Nodes {
		for _, offset := range []int64{0, node.PeerPortOffset, node.HTTPPortOffset, node.RedisPortOffset} {
			listener, err := net.Listen("tcp", c.address(i, offset))
			if err != nil {
				return fmt.Errorf("%w: stop what listens there, or %s", err, advice)
			}
			listener.Close()
		}
	}
	return nil
}

// shape is recorded in dev.json beside data that is kept, and a later run must have the same.
// Members find each other by address, so with another they would wait forever for a quorum.
type shape struct {
	Nodes int64 `json:"nodes"`
	Port  int64 `json:"port"`
}

func (c Config) shape() shape { return shape{c.Nodes, c.Port} }

func (c Config) recordPath() string { return filepath.Join(c.Dir, "dev.json") }

func (c Config) checkRecord() error {
	record, err := os.ReadFile(c.recordPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var was shape
	if err == nil {
		err = json.Unmarshal(record, &was)
	}
	if err != nil {
		return fmt.Errorf("cannot read %s: %w; name another --data directory", c.recordPath(), err)
	}
	if was != c.shape() {
		return fmt.Errorf("%s holds a cluster made with --nodes %d --port %d: run it with those, or name another --data directory",
			c.Dir, was.Nodes, was.Port)
	}
	return nil
}

func (c Config) record() error {
	if c.Dir == "" {
		return nil
	}
	record, err := json.Marshal(c.shape())
	if err != nil {
		return err
	}
	unfinished := c.recordPath() + ".tmp"
	if err := os.WriteFile(unfinished, append(record, '\n'), 0o600); err != nil {
		return err
	}
	return os.Rename(unfinished, c.recordPath())
}
