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
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/view"
)

const demoSequence = "demo"

func newDev(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a whole cluster in one process, to try idraft",
		Long: `Run a whole cluster in one process until Ctrl-C, with a sequence named demo.
The data is kept between runs.

The first node listens on --port for gRPC, and on the next three ports for its
peers, HTTP and the Redis protocol. Each further node uses ports that are 10 higher.
Unlike serve, dev lets the Redis command INCR create a sequence by default.`,
		Example: `  idraft dev
  idraft dev --nodes 5 --data ./five-nodes --port 8400`,
		Args: arguments(),
	}
	cluster := devCluster{Nodes: 3, Port: defaultPort, redisCreate: true}
	flags := cmd.Flags()
	flags.Var(parsed[int64]{&cluster.Nodes, "1|3|5", parseNodes}, "nodes", "how many nodes to run")
	flags.StringVar(&cluster.dir, "data", "./idraft-data", "`DIR` for the data of all nodes")
	flags.Var(numberIn(&cluster.Port, 1, math.MaxUint16), "port", "gRPC port of the first node")
	addFrontOptions(cmd, &cluster.redisCreate, &cluster.leafSnowflake)
	logs := addLogging(cmd, "error")
	completeWords(cmd, "nodes", "1", "3", "5")
	completeDirectories(cmd, "data")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// A cluster that outlived its terminal would hold the ports with nobody to see it.
		ctx, cancel := untilHangup(cmd.Context())
		defer cancel()
		return runDev(ctx, p, cluster, logs.logger(p.stderr))
	}
	return cmd
}

func parseNodes(text string) (int64, error) {
	n, err := parseNumber(text, 1, 5)
	if err != nil || n%2 == 0 {
		return 0, errors.New("must be 1, 3 or 5")
	}
	return n, nil
}

// runDev runs until interrupt ends or any part fails, and then stops every node.
func runDev(interrupt context.Context, p *process, cluster devCluster, logger *slog.Logger) error {
	if err := cluster.check(); err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(interrupt)
	tasks.Go(func() error {
		if err := cluster.start(ctx, tasks, logger); err != nil {
			return err
		}
		// Ctrl-C is the normal way to stop, so it is not an error even during the start.
		if err := demonstrate(ctx, p, cluster); err != nil && interrupt.Err() == nil {
			return err
		}
		return nil
	})
	return tasks.Wait()
}

// demonstrate forms the cluster, takes a range and says what to try next.
func demonstrate(ctx context.Context, p *process, cluster devCluster) error {
	ctx, cancel := context.WithTimeout(ctx, formTimeout)
	defer cancel()
	config := client.Config{Endpoints: cluster.endpoints(), Timeout: formTimeout, Unbuffered: true}
	if _, err := operate.Init(ctx, config); err != nil {
		return err
	}
	p.notef("The cluster is up at %s, with its data in %s.\n", strings.Join(config.Endpoints, ","), cluster.dir)

	// The user may have changed or used up demo in an earlier run. That must not stop
	// the cluster.
	if taken, err := demoRange(ctx, config); err != nil {
		p.notef("Cannot take a range from the sequence %s: %v", demoSequence, err)
	} else {
		p.notef("A range from the sequence %s:", demoSequence)
		if err := (&output{stdout: p.stdout}).printRange(view.NewRange(taken, nil), ids.Never); err != nil {
			return err
		}
	}

	suffix := ""
	if cluster.Port != defaultPort {
		suffix = " --endpoints " + config.Endpoints[0]
	}
	p.notef("\nTry these in another terminal:")
	for _, words := range []string{"next demo", "range demo 500", "sequence create invoices --mode gapless", "status"} {
		p.notef("  %s %s%s", invocation(p.args[0]), words, suffix)
	}
	web := "http://" + loopback(cluster.Port+httpPortOffset)
	p.notef("  curl -X POST %s/v1/sequences/demo/next", web)
	p.notef("  redis-cli -p %d INCR demo", cluster.Port+redisPortOffset)
	p.notef("\nThe status page is at %s/", web)
	p.notef("Ctrl-C stops the cluster and keeps its data.")
	return nil
}

func demoRange(ctx context.Context, config client.Config) (ids.Range, error) {
	c, err := client.New(config)
	if err != nil {
		return ids.Range{}, err
	}
	defer c.Close()
	if err := c.Ensure(ctx, ids.DefineCounter(demoSequence)); err != nil {
		return ids.Range{}, err
	}
	return c.Sequence(demoSequence).Range(ctx, 0)
}

// invocation returns what the user must type to run this program again. It recognises
// go run by where that keeps the binary: in …/b001/exe, or in a folder HASH-d of the
// build cache.
func invocation(program string) string {
	dir := filepath.Dir(program)
	cached := len(filepath.Base(dir)) > 64 && strings.HasSuffix(dir, "-d")
	if cached || strings.HasSuffix(dir, filepath.Join("b001", "exe")) {
		return "go run ./cmd/idraft"
	}
	return program
}

// devPortStride is the distance between the ports of one node and the next.
const devPortStride = 10

// devCluster is the configuration of a cluster in one process. Nodes and Port are
// recorded in dev.json beside the data, and a later run must use the same. Members
// find each other by address, so with other values they would wait forever for a
// quorum.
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

// check refuses a configuration that cannot run, or that differs from the recorded
// one.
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

// checkPorts looks for a busy port before the nodes start. A node would find it too,
// but its error suggests flags that only serve has.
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
	// Write the record last, so that a first run that fails on a busy port can be
	// repeated with another --port.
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
