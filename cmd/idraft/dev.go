package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"net"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/apply"
	"github.com/idraft/idraft/internal/devcluster"
	"github.com/idraft/idraft/internal/view"
)

const demoSequence = "demo"

// dev is one run of the command dev.
type dev struct {
	p         *process
	out       *output
	config    devcluster.Config
	ephemeral bool
	// path names the file to apply, which is read into file. Both may be absent.
	path string
	file *apply.File
}

func newDev(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a whole cluster in one process, to try idraft or to test against it",
		Long: `Run a whole cluster in one process until Ctrl-C. It has a sequence named demo, unless
you give --apply or -o json. The data is kept between runs.

The first node listens on --port for gRPC, and on the next three ports for its
peers, HTTP and the Redis protocol. Each further node uses ports that are 10 higher.
Unlike serve, dev lets the Redis command INCR create a sequence by default.

For tests, --ephemeral starts afresh and removes its data at the end, so each run
issues the same IDs again. With -o json, dev prints one line with its addresses
once it serves and the file is applied.`,
		Example: `  idraft dev
  idraft dev --nodes 5 --data ./five-nodes --port 8400
  idraft dev --ephemeral --port 0 --apply sequences.yaml -o json`,
		Args: arguments(),
	}
	d := &dev{p: p, out: addOutput(p, cmd), config: devcluster.Config{Nodes: 3, Port: defaultPort, RedisCreate: true}}
	flags := cmd.Flags()
	flags.Var(parsed[int64]{&d.config.Nodes, "1|3|5", parseNodes}, "nodes", "how many nodes to run")
	flags.StringVar(&d.config.Dir, "data", "./idraft-data", "`DIR` for the data of all nodes")
	flags.Var(numberIn(&d.config.Port, 0, math.MaxUint16), "port", "gRPC port of the first node; with --ephemeral, 0 takes free ports")
	flags.BoolVar(&d.ephemeral, "ephemeral", false, "keep no data, and run one node unless --nodes is given")
	addFile(cmd, &d.path, "apply", "`FILE` with the sequences to have, as for 'idraft apply'")
	// An IDRAFT_OUTPUT that was exported for other commands must not change what dev does.
	for _, name := range []string{"ephemeral", "apply", "output"} {
		setScope(cmd.Flag(name), oneCommand)
	}
	addFrontOptions(cmd, &d.config.RedisCreate, &d.config.LeafSnowflake)
	logs := addLogging(cmd, "error")
	completeWords(cmd, "nodes", "1", "3", "5")
	completeDirectories(cmd, "data")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if err := d.completeConfig(cmd); err != nil {
			return err
		}
		d.config.Logger = logs.logger(p.stderr)
		if d.path != "" {
			if d.file, err = readDefinitions(cmd.Context(), p, d.path); err != nil {
				return err
			}
		}
		if d.ephemeral {
			signal.Ignore(syscall.SIGPIPE) // a closed stdout is then an error, after which the data is removed
		}
		// A cluster that outlived its terminal would hold the ports with nobody to see it.
		ctx, cancel := untilHangup(cmd.Context())
		defer cancel()
		return d.run(ctx)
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

// completeConfig checks the flags against each other, and applies --ephemeral.
func (d *dev) completeConfig(cmd *cobra.Command) error {
	if d.ephemeral {
		d.config.Dir = ""
		if !cmd.Flags().Changed("nodes") {
			d.config.Nodes = 1
		}
	}
	switch {
	case d.ephemeral && cmd.Flags().Changed("data"):
		return usagef("--ephemeral keeps no data, so it takes no --data and no IDRAFT_DATA")
	case !d.ephemeral && d.config.Dir == "":
		return usagef("--data is empty: name a directory")
	case !d.ephemeral && d.config.Port == 0:
		return usagef("--port 0 needs --ephemeral: a cluster that keeps its data must have the same ports at each start")
	case d.config.LastPort() > math.MaxUint16:
		return usagef("--port %d is too high: the nodes would need ports up to %d", d.config.Port, d.config.LastPort())
	}
	return nil
}

// run runs until interrupt ends or a node fails, and then stops every node.
func (d *dev) run(interrupt context.Context) error {
	cluster, err := devcluster.Start(interrupt, d.config)
	if err != nil {
		return unlessInterrupted(interrupt, err)
	}
	if err = d.announce(interrupt, cluster); err == nil {
		select {
		case <-interrupt.Done():
		case <-cluster.Done():
		}
	}
	return cmp.Or(cluster.Close(), unlessInterrupted(interrupt, err))
}

// unlessInterrupted drops an error after Ctrl-C, which is the normal way to stop even during the start.
func unlessInterrupted(interrupt context.Context, err error) error {
	select {
	case <-interrupt.Done():
		return nil
	default:
		return err
	}
}

// announce applies the file, and tells a program or a person how to reach the cluster.
func (d *dev) announce(ctx context.Context, cluster *devcluster.Cluster) error {
	plan := new(apply.Plan)
	if d.file != nil {
		var err error
		if plan, err = cluster.Apply(ctx, d.file); err != nil {
			return err
		}
		warnOfSteps(d.p, plan)
	}
	if d.out.format == "json" {
		return json.NewEncoder(d.p.stdout).Encode(cluster.Addresses)
	}

	data, fate := "its data in "+d.config.Dir, "keeps"
	if d.ephemeral {
		data, fate = "temporary data", "removes"
	}
	d.p.notef("The cluster is up at %s, with %s.\n", strings.Join(cluster.Endpoints, ","), data)
	var err error
	if d.file != nil {
		err = printSteps(d.out, plan)
	} else {
		err = d.demonstrate(ctx, cluster)
	}
	if err != nil {
		return err
	}
	d.p.notef("\nThe status page is at %s/", cluster.HTTP[0])
	d.p.notef("Ctrl-C stops the cluster and %s its data.", fate)
	return nil
}

// demonstrate takes a range and says what to try next.
func (d *dev) demonstrate(ctx context.Context, cluster *devcluster.Cluster) error {
	p := d.p
	// The user may have changed or used up demo in an earlier run. That must not stop
	// the cluster.
	if taken, err := demoRange(ctx, cluster.Client); err != nil {
		p.notef("Cannot take a range from the sequence %s: %v", demoSequence, err)
	} else {
		p.notef("A range from the sequence %s:", demoSequence)
		if err := d.out.printRange(view.NewRange(taken, nil), ids.Never); err != nil {
			return err
		}
	}

	suffix := ""
	if d.config.Port != defaultPort {
		suffix = " --endpoints " + cluster.Endpoints[0]
	}
	p.notef("\nTry these in another terminal:")
	for _, words := range []string{"next demo", "range demo 500", "sequence create invoices --mode gapless", "status"} {
		p.notef("  %s %s%s", invocation(p.args[0]), words, suffix)
	}
	_, redisPort, _ := net.SplitHostPort(cluster.Redis[0])
	p.notef("  curl -X POST %s/v1/sequences/demo/next", cluster.HTTP[0])
	p.notef("  redis-cli -p %s INCR demo", redisPort)
	return nil
}

func demoRange(ctx context.Context, c *client.Client) (ids.Range, error) {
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
