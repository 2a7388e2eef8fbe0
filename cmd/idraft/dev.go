package main

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/operate"
)

const demoSequence = "demo"

func newDev(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a whole cluster in one process, to try idraft",
		Long: `Run a whole cluster in one process until Ctrl-C, with a sequence named demo.

The data is kept between runs. Node i, from 0, listens on port+10i for gRPC, on
the next three ports for its peers, HTTP and the Redis protocol. Unlike serve, it
lets INCR create a sequence.`,
		Example: `  idraft dev
  idraft dev --nodes 5 --data ./five-nodes --port 8400`,
		Args: arguments(),
	}
	cluster := devCluster{Nodes: 3, Port: defaultPort, redisCreate: true}
	flags := cmd.Flags()
	flags.Var(parsed[int64]{&cluster.Nodes, "1|3|5", parseNodes}, "nodes", "how many nodes")
	flags.StringVar(&cluster.dir, "data", "./idraft-data", "`DIR` for the data of all nodes")
	flags.Var(numberIn(&cluster.Port, 1, math.MaxUint16), "port", "gRPC port of the first node")
	addFrontOptions(cmd, &cluster.redisCreate, &cluster.leafSnowflake)
	logs := addLogging(cmd, "error")
	completeWords(cmd, "nodes", "1", "3", "5")
	completeDirectories(cmd, "data")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return runDev(cmd.Context(), p, cluster, logs.logger(p.stderr))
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
		// Ctrl-C is the normal way out, even this early.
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

	// What the user did to demo in an earlier run must not keep the cluster down.
	if taken, err := demoRange(ctx, config); err != nil {
		p.notef("Cannot take a range from the sequence %s: %v", demoSequence, err)
	} else {
		p.notef("A range from the sequence %s:", demoSequence)
		if err := (&output{stdout: p.stdout}).printRange(taken); err != nil {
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

// invocation returns what the user types to run this program again. The go
// command runs it from …/b001/exe, or from a folder HASH-d of its cache.
func invocation(program string) string {
	dir := filepath.Dir(program)
	cached := len(filepath.Base(dir)) > 64 && strings.HasSuffix(dir, "-d")
	if cached || strings.HasSuffix(dir, filepath.Join("b001", "exe")) {
		return "go run ./cmd/idraft"
	}
	return program
}
