package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"runtime"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/internal/gateway"
	"github.com/idraft/idraft/internal/node"
)

// By default, a node's other ports are at these offsets from its gRPC port.
const (
	peerPortOffset  = 1
	httpPortOffset  = 2
	redisPortOffset = 3
)

func newServe(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve --name NAME --data DIR",
		Short: "Run one node",
		Long: `Run one node. If its data directory is empty, it waits until 'idraft cluster init',
'idraft member add' or 'idraft snapshot restore' makes it a member of a cluster.

If it listens only on loopback and has no admin token, any local caller may do
anything. To listen on other addresses it needs TLS and an admin token, or --insecure.

On SIGTERM or Ctrl-C the node hands over its leadership, if it leads, and stops.
A second signal stops it at once.`,
		Example: `  idraft serve --name n1 --data ./n1
  idraft serve --name n2 --data ./n2 --listen 127.0.0.1:7410 \
      --peer-listen 127.0.0.1:7411 --http-listen 127.0.0.1:7412
  idraft serve --name n1 --data ./n1 --listen n1.example:7400 --peer-listen n1.example:7401 \
      --tls-ca ca.pem --tls-cert n1.pem --tls-key n1-key.pem --admin-token-file admin-token`,
		Args: arguments(),
	}
	config := node.Config{ElectionTimeout: node.DefaultElectionTimeout}
	snapshotEvery := int64(node.DefaultSnapshotEvery)
	flags := cmd.Flags()
	flags.StringVar(&config.Name, "name", "", "`NAME` of this node, unique in its cluster")
	flags.StringVar(&config.DataDir, "data", "", "`DIR` for the Raft log and the state; created if missing")
	flags.StringVar(&config.Listen, "listen", loopback(defaultPort), "`ADDR` for gRPC clients")
	flags.StringVar(&config.PeerListen, "peer-listen", loopback(defaultPort+peerPortOffset), "`ADDR` for other members")
	flags.StringVar(&config.HTTPListen, "http-listen", loopback(defaultPort+httpPortOffset), "`ADDR` for HTTP clients, the status page, probes and metrics")
	flags.StringVar(&config.RedisListen, "redis-listen", "", "`ADDR` for the Redis protocol")
	addFrontOptions(cmd, &config.RedisCreate, &config.LeafSnowflake)
	flags.StringVar(&config.Advertise, "advertise", "", "`HOST:PORT` at which clients reach this node, if not --listen")
	flags.StringVar(&config.AdvertisePeer, "advertise-peer", "", "`HOST:PORT` at which members reach this node, if not --peer-listen")
	flags.Var(&endpoints{list: &config.Peers}, "peers", "new peer addresses of the members; needed only after all of them have changed")
	flags.Var(duration(&config.ElectionTimeout), "election-timeout", "how long a follower waits to hear from the leader before it starts an election")
	flags.Var(number(&snapshotEvery, 1), "snapshot-every", "how many log entries to write between snapshots")
	security := addServeSecurity(cmd, &config)
	logs := addLogging(cmd, "info")
	completeDirectories(cmd, "data")
	require(cmd, "name", "data")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config.SnapshotEvery = uint64(snapshotEvery)
		config.Logger = logs.logger(p.stderr)
		release, err := security.apply(&config)
		if err != nil {
			return err
		}
		defer release()
		defer holdBallast()()
		n, err := node.Start(config)
		if err != nil {
			return invalidAsUsage(err)
		}
		return n.Run(cmd.Context())
	}
	return cmd
}

const minAdminToken = 16

// serveSecurity holds the flags of serve that cannot go straight into a node.Config.
type serveSecurity struct {
	adminTokenFile, auditFile string
	maxConnections            int64
}

func addServeSecurity(cmd *cobra.Command, config *node.Config) *serveSecurity {
	s := &serveSecurity{maxConnections: node.DefaultMaxConnections}
	flags := cmd.Flags()
	addFile(cmd, &config.TLSCA, "tls-ca", "`FILE` with the CA that signs the members' certificates")
	addFile(cmd, &config.TLSCert, "tls-cert", "`FILE` with this node's certificate, read again when it changes")
	addFile(cmd, &config.TLSKey, "tls-key", "`FILE` with the key of --tls-cert")
	addFile(cmd, &s.adminTokenFile, "admin-token-file", "`FILE` with the first admin token, the same on every node; callers then need a token")
	addFile(cmd, &s.auditFile, "audit-log", "`FILE` to append admin actions to, in place of the main log")
	flags.Var(commaList{&config.Plaintext}, "plaintext", "serve these protocols (`FRONT,...`) without TLS: grpc, http, redis")
	flags.Var(commaList{&config.Anonymous}, "anonymous", "let callers without a token take IDs from the sequences that match `PATTERN,...`")
	flags.BoolVar(&config.Insecure, "insecure", false, "allow listening beyond loopback without TLS or an admin token")
	flags.Var(numberIn(&s.maxConnections, 1, math.MaxInt32), "max-connections", "the most client connections for each of gRPC, HTTP and Redis")
	completeWords(cmd, "plaintext", "grpc", "http", "redis")
	return s
}

// apply completes config. Call release once the node has stopped.
func (s *serveSecurity) apply(config *node.Config) (release func(), err error) {
	config.MaxConnections = int(s.maxConnections)
	if s.adminTokenFile != "" {
		if config.AdminToken, err = readToken("--admin-token-file", s.adminTokenFile); err != nil {
			return nil, err
		}
		if len(config.AdminToken) < minAdminToken {
			return nil, fmt.Errorf("the token in %s must have at least %d characters: make one with 'openssl rand -hex 32'", s.adminTokenFile, minAdminToken)
		}
	}
	if s.auditFile == "" {
		return func() {}, nil
	}
	audit, err := os.OpenFile(s.auditFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot open --audit-log: %w", err)
	}
	config.Audit = audit
	return func() { audit.Close() }, nil
}

// ballastSize is added to the live heap, so that a node with little state does not
// collect garbage hundreds of times a second under load. A higher GOGC would do that
// too, but would also multiply the memory of a node with a large heap.
const ballastSize = 12 << 20

// holdBallast allocates ballastSize bytes that the garbage collector counts as live
// until release is called. They are never written, so they take no physical memory.
func holdBallast() (release func()) {
	floor := make([]byte, ballastSize)
	return func() { runtime.KeepAlive(floor) }
}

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
	logs := addLogging(cmd, "info")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config.Logger = logs.logger(p.stderr)
		agent, err := gateway.StartAgent(config)
		if err != nil {
			return invalidAsUsage(err)
		}
		return agent.Run(cmd.Context())
	}
	return cmd
}

// addFrontOptions adds the flags of every command that serves HTTP and the Redis
// protocol.
func addFrontOptions(cmd *cobra.Command, redisCreate *bool, leafSnowflake *string) {
	cmd.Flags().BoolVar(redisCreate, "redis-create", *redisCreate, "let the Redis command INCR create a missing sequence, which then starts at 1")
	cmd.Flags().StringVar(leafSnowflake, "leaf-snowflake", "", "`NAME` of the sequence that answers Leaf's HTTP route for Snowflake IDs")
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

// logging holds the flags of the commands that run nodes.
type logging struct{ level, format string }

func addLogging(cmd *cobra.Command, level string) *logging {
	l := &logging{level: level, format: "text"}
	addChoice(cmd, &l.level, "log-level", "", "the least severe level to log", "debug", "info", "warn", "error")
	addChoice(cmd, &l.format, "log-format", "", "format of the log on standard error", "text", "json")
	return l
}

func (l *logging) logger(w io.Writer) *slog.Logger {
	levels := map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}
	options := &slog.HandlerOptions{Level: levels[l.level]}
	if l.format == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}
