// Package devcluster runs a whole cluster on loopback in one process, for `idraft dev` and for
// package idrafttest.
package devcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/apply"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// formTimeout leaves time for an election on a busy machine.
const formTimeout = 30 * time.Second

// Config describes a cluster.
type Config struct {
	Nodes int64
	// Port is the gRPC port of the first node. With 0 the system chooses every port as it is
	// opened, and Dir must be empty, since members find each other by address.
	Port int64
	// Dir keeps the data between runs. If it is empty, the data is removed when the cluster stops.
	Dir string

	// These are as in [node.Config].
	RedisCreate   bool
	LeafSnowflake string
	Logger        *slog.Logger
}

// Addresses has an item for each node in each list.
type Addresses struct {
	// Endpoints and Redis are HOST:PORT, and HTTP has URLs.
	Endpoints []string `json:"endpoints"`
	HTTP      []string `json:"http"`
	Redis     []string `json:"redis"`
}

// Cluster is a cluster that serves.
type Cluster struct {
	Addresses
	// Client is unbuffered.
	Client *client.Client

	nodes *errgroup.Group
	// running ends when the cluster is closed or a node fails, which stops every node.
	running context.Context
	stop    context.CancelFunc
	// temporary is the directory to remove at the end, if any.
	temporary string
}

// Start returns once the cluster serves. ctx bounds only the start. The caller must call Close.
func Start(ctx context.Context, cfg Config) (*Cluster, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	c := new(Cluster)
	c.running, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	c.nodes, c.running = errgroup.WithContext(c.running)
	err := c.startNodes(cfg)
	if err == nil {
		err = c.form(ctx)
	}
	if err != nil {
		return nil, cmp.Or(c.Close(), err) // a node that has failed is the cause
	}
	return c, nil
}

func (c *Cluster) startNodes(cfg Config) (err error) {
	if cfg.Dir == "" {
		if c.temporary, err = os.MkdirTemp("", "idraft-"); err != nil {
			return err
		}
	}
	for i := range cfg.Nodes {
		name := fmt.Sprintf("n%d", i+1)
		n, err := node.Start(node.Config{
			Name:          name,
			DataDir:       filepath.Join(cmp.Or(cfg.Dir, c.temporary), name),
			Listen:        cfg.address(i, 0),
			PeerListen:    cfg.address(i, node.PeerPortOffset),
			HTTPListen:    cfg.address(i, node.HTTPPortOffset),
			RedisListen:   cfg.address(i, node.RedisPortOffset),
			RedisCreate:   cfg.RedisCreate,
			LeafSnowflake: cfg.LeafSnowflake,
			Logger:        cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)).With("node", name),
		})
		if err != nil {
			return fmt.Errorf("node %s: %w", name, err)
		}
		c.nodes.Go(func() error {
			if err := n.Run(c.running); err != nil {
				return fmt.Errorf("node %s: %w", name, err)
			}
			return nil
		})
		c.Endpoints = append(c.Endpoints, n.Endpoint())
		c.HTTP = append(c.HTTP, "http://"+n.HTTPAddress())
		c.Redis = append(c.Redis, n.RedisAddress())
	}
	// Write the record last, so that a first run that fails on a busy port can be
	// repeated with another port.
	return cfg.record()
}

func (c *Cluster) form(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, formTimeout)
	defer cancel()
	defer context.AfterFunc(c.running, cancel)()
	config := client.Config{Endpoints: c.Endpoints, Timeout: formTimeout, Unbuffered: true}
	if _, err := operate.Init(ctx, config); err != nil {
		return err
	}
	c.Client, err = client.New(config)
	return err
}

// Apply makes the cluster match a file, and returns what it has done.
func (c *Cluster) Apply(ctx context.Context, file *apply.File) (*apply.Plan, error) {
	plan, err := file.Plan(ctx, idraftv1.NewAdminServiceClient(c.Client.Conn()))
	if err != nil {
		return nil, err
	}
	return plan, plan.Run(ctx)
}

// Done is closed when a node has failed. Close then says why.
func (c *Cluster) Done() <-chan struct{} { return c.running.Done() }

// Close stops every node, and removes the data unless it is to be kept.
func (c *Cluster) Close() (err error) {
	if c.Client != nil {
		err = c.Client.Close()
	}
	c.stop()
	return errors.Join(err, c.nodes.Wait(), os.RemoveAll(c.temporary))
}
