package main

import (
	"errors"
	"io/fs"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway"
)

func newAgent(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Serve HTTP and Redis beside an application",
		Long: `Serve HTTP and the Redis protocol on a Unix socket or loopback, for callers that
keep no memory between requests. The agent holds their runway of unique IDs and
their Snowflake leases, and serves through an outage for as long as those last.

A caller that gives no token has the rights of --token-file.`,
		Example: `  idraft agent --endpoints n1:7400,n2:7400,n3:7400 --redis-listen unix:/run/idraft/redis.sock
  idraft agent --http-listen 127.0.0.1:7480 --runway 5m`,
		Args: arguments(),
	}
	config := gateway.AgentConfig{Client: usualConnection(), SocketMode: gateway.DefaultSocketMode}
	config.Client.Runway = time.Minute
	addConnection(p, cmd, &config.Client)
	flags := cmd.Flags()
	flags.StringVar(&config.HTTPListen, "http-listen", "", "`ADDR` for HTTP: loopback or unix:PATH")
	flags.StringVar(&config.RedisListen, "redis-listen", "", "`ADDR` for the Redis protocol: loopback or unix:PATH")
	flags.Var(duration(&config.Client.Runway), "runway", "how long the IDs held should last at recent demand")
	flags.Var(socketMode{&config.SocketMode}, "socket-mode", "permissions of Unix sockets")
	addFrontOptions(cmd, &config.RedisCreate, &config.LeafSnowflake)
	logs := addLogging(cmd, "info")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config.Logger = logs.logger(p.stderr)
		agent, err := gateway.StartAgent(config)
		if errors.Is(err, ids.ErrInvalid) {
			return usageError{err}
		}
		if err != nil {
			return err
		}
		return agent.Run(cmd.Context())
	}
	return cmd
}

// addFrontOptions adds the flags that every command with fronts has.
func addFrontOptions(cmd *cobra.Command, redisCreate *bool, leafSnowflake *string) {
	cmd.Flags().BoolVar(redisCreate, "redis-create", *redisCreate, "let INCR create a missing sequence, which then starts at 1")
	cmd.Flags().StringVar(leafSnowflake, "leaf-snowflake", "", "`NAME` of the sequence behind Leaf's Snowflake route")
}

// socketMode is a flag for permissions in octal.
type socketMode struct{ into *fs.FileMode }

func (socketMode) Type() string     { return "MODE" }
func (m socketMode) String() string { return "0" + strconv.FormatUint(uint64(*m.into), 8) }

func (m socketMode) Set(text string) error {
	mode, err := strconv.ParseUint(text, 8, 9)
	if err != nil || mode == 0 {
		return errors.New("must be permissions in octal, such as 0660")
	}
	*m.into = fs.FileMode(mode)
	return nil
}
