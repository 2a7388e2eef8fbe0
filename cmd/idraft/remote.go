package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	defaultPort    = 7400
	defaultTimeout = 10 * time.Second
)

func loopback(port int64) string { return fmt.Sprintf("127.0.0.1:%d", port) }

// remote holds the flags of every command that calls a cluster.
type remote struct {
	*output
	config client.Config
}

// addRemote adds the client flags to cmd, with the usual defaults.
func addRemote(p *process, cmd *cobra.Command) *remote {
	return addRemoteWith(p, cmd, usualConnection())
}

func usualConnection() client.Config {
	return client.Config{Endpoints: []string{loopback(defaultPort)}, Timeout: defaultTimeout}
}

func addRemoteWith(p *process, cmd *cobra.Command, defaults client.Config) *remote {
	r := &remote{output: addOutput(p, cmd), config: defaults}
	// A buffer would die with the process, and leave a gap at every run.
	r.config.Unbuffered = true
	addConnection(p, cmd, &r.config)
	return r
}

// addConnection adds the flags that say how to reach a cluster.
func addConnection(p *process, cmd *cobra.Command, config *client.Config) {
	cmd.Flags().Var(&endpoints{list: &config.Endpoints}, "endpoints", "nodes to call")
	cmd.Flags().Var(duration(&config.Timeout), "timeout", "how long to wait for an answer, retries included")
	addCredentials(p, cmd, config)
}

// call is the body of a command that calls a cluster. The client gives each
// request the whole timeout, so time spent at a prompt or on earlier pages is free.
type call func(ctx context.Context, c *client.Client, args []string) error

// connected returns a cobra body that runs do with a client.
func (r *remote) connected(do call) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := client.New(r.config)
		if err != nil {
			return usageError{err}
		}
		defer c.Close()
		return do(cmd.Context(), c, args)
	}
}

func admin(c *client.Client) idraftv1.AdminServiceClient {
	return idraftv1.NewAdminServiceClient(c.Conn())
}

// endpoints is a flag for a list of addresses. Repeating it adds to the list.
type endpoints struct {
	list  *[]string
	given bool
}

func (e *endpoints) Type() string   { return "HOST:PORT,..." }
func (e *endpoints) String() string { return strings.Join(*e.list, ",") }

func (e *endpoints) Set(text string) error {
	if !e.given {
		*e.list, e.given = nil, true
	}
	for endpoint := range strings.SplitSeq(text, ",") {
		endpoint = strings.TrimSpace(endpoint)
		if _, port, err := net.SplitHostPort(endpoint); err != nil || port == "" || strings.Contains(endpoint, "://") {
			return errors.New("must be HOST:PORT or unix:PATH, or several with commas between")
		}
		*e.list = append(*e.list, endpoint)
	}
	return nil
}
