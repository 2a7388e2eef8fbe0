package main

import (
	"github.com/spf13/cobra"

	"github.com/idraft/idraft/internal/node"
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
A second signal stops it at once. SIGHUP only reopens --audit-log.`,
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
	flags.StringVar(&config.PeerListen, "peer-listen", loopback(defaultPort+node.PeerPortOffset), "`ADDR` for other members")
	flags.StringVar(&config.HTTPListen, "http-listen", loopback(defaultPort+node.HTTPPortOffset), "`ADDR` for HTTP clients, the status page, probes and metrics")
	flags.StringVar(&config.RedisListen, "redis-listen", "", "`ADDR` for the Redis protocol")
	addFrontOptions(cmd, &config.RedisCreate, &config.LeafSnowflake)
	flags.StringVar(&config.Advertise, "advertise", "", "`HOST:PORT` at which clients reach this node, if not --listen")
	flags.StringVar(&config.AdvertisePeer, "advertise-peer", "", "`HOST:PORT` at which members reach this node, if not --peer-listen")
	flags.Var(&endpoints{list: &config.Peers}, "peers", "new peer addresses of the members; needed only after all of them have changed")
	flags.Var(duration(&config.ElectionTimeout), "election-timeout", "how long a follower waits to hear from the leader before it starts an election; a majority that hears nothing acts after two fifths of it, but at least 200ms")
	flags.Var(number(&snapshotEvery, 1), "snapshot-every", "how many log entries to write between snapshots")
	addMemoryBudget(cmd, &config.MemoryBudget)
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
		fitContainer(config.Logger)
		defer holdBallast()()
		n, err := node.Start(config)
		if err != nil {
			return invalidAsUsage(err)
		}
		return n.Run(cmd.Context())
	}
	return cmd
}

// addFrontOptions adds the flags of every command that serves HTTP and the Redis
// protocol.
func addFrontOptions(cmd *cobra.Command, redisCreate *bool, leafSnowflake *string) {
	cmd.Flags().BoolVar(redisCreate, "redis-create", *redisCreate, "let the Redis command INCR create a missing sequence, which then starts at 1")
	cmd.Flags().StringVar(leafSnowflake, "leaf-snowflake", "", "`NAME` of the sequence that answers Leaf's HTTP route for Snowflake IDs")
}
