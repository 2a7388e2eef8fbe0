package main

import (
	"errors"
	"io/fs"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/internal/gateway"
)

func newAgent(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Serve HTTP and Redis beside an application",
		Long: `Serve HTTP and the Redis protocol on a Unix socket or loopback, for applications
that cannot keep IDs in memory between requests, such as PHP scripts. The agent
buffers unique IDs and holds Snowflake leases for them. If the cluster is down, it
keeps serving until those run out.

A caller that sends no token gets the rights of the token in --token-file.`,
		Example: `  idraft agent --endpoints n1:7400,n2:7400,n3:7400 --redis-listen unix:/run/idraft/redis.sock
  idraft agent --http-listen 127.0.0.1:7480 --runway 5m`,
		Args: arguments(),
	}
	config := gateway.AgentConfig{Client: defaultConnection(), SocketMode: gateway.DefaultSocketMode}
	config.Client.Runway = time.Minute
	addConnection(p, cmd, &config.Client)
	flags := cmd.Flags()
	flags.StringVar(&config.HTTPListen, "http-listen", "", "`ADDR` for HTTP: loopback or unix:PATH")
	flags.StringVar(&config.RedisListen, "redis-listen", "", "`ADDR` for the Redis protocol: loopback or unix:PATH")
	flags.Var(duration(&config.Client.Runway), "runway", "buffer enough IDs to last this long at the recent rate of use")
	flags.Var(socketMode{&config.SocketMode}, "socket-mode", "permissions of Unix sockets")
	addFrontOptions(cmd, &config.RedisCreate, &config.LeafSnowflake)
	addMemoryBudget(cmd, &config.MemoryBudget)
	logs := addLogging(cmd, "info")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config.Logger = logs.logger(p.stderr)
		defer onHangup(func() {})() // an agent has no file to reopen
		fitContainer(config.Logger)
		agent, err := gateway.StartAgent(config)
		if err != nil {
			return invalidAsUsage(err)
		}
		return agent.Run(cmd.Context())
	}
	return cmd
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
