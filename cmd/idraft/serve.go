package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/node"
)

// A node's other ports follow its gRPC port.
const (
	peerPortOffset  = 1
	httpPortOffset  = 2
	redisPortOffset = 3
)

func newServe(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve --name NAME --data DIR",
		Short: "Run one node",
		Long: `Run one node. On an empty directory it waits for 'idraft cluster init',
'idraft member add' or 'idraft snapshot restore'.

With loopback listeners only and no admin token, everything is open. A listener
beyond loopback needs TLS and an admin token, or --insecure.

SIGTERM or Ctrl-C hands over leadership and stops the node; a second signal
stops it at once.`,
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
	flags.StringVar(&config.DataDir, "data", "", "`DIR` for the log and the state, made if missing")
	flags.StringVar(&config.Listen, "listen", loopback(defaultPort), "`ADDR` for gRPC clients")
	flags.StringVar(&config.PeerListen, "peer-listen", loopback(defaultPort+peerPortOffset), "`ADDR` for other members")
	flags.StringVar(&config.HTTPListen, "http-listen", loopback(defaultPort+httpPortOffset), "`ADDR` for HTTP clients, the status page, probes and metrics")
	flags.StringVar(&config.RedisListen, "redis-listen", "", "`ADDR` for the Redis protocol")
	addFrontOptions(cmd, &config.RedisCreate, &config.LeafSnowflake)
	flags.StringVar(&config.Advertise, "advertise", "", "`HOST:PORT` at which clients reach this node, if not --listen")
	flags.StringVar(&config.AdvertisePeer, "advertise-peer", "", "`HOST:PORT` at which members reach this node, if not --peer-listen")
	flags.Var(&endpoints{list: &config.Peers}, "peers", "peer addresses of the other members, for when all have changed")
	flags.Var(duration(&config.ElectionTimeout), "election-timeout", "silence from the leader that starts an election")
	flags.Var(number(&snapshotEvery, 1), "snapshot-every", "log entries between snapshots")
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
		defer holdHeapFloor()()
		n, err := node.Start(config)
		if errors.Is(err, ids.ErrInvalid) {
			return usageError{err}
		}
		if err != nil {
			return err
		}
		return n.Run(cmd.Context())
	}
	return cmd
}
