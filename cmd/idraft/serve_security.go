package main

import (
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/rpc/auth"
)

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
	addFile(cmd, &s.auditFile, "audit-log", "`FILE` to append admin actions to, in place of the main log; SIGHUP reopens it")
	flags.Var(commaList{&config.Plaintext}, "plaintext", "serve these protocols (`FRONT,...`) without TLS: grpc, http, redis")
	flags.Var(commaList{&config.Anonymous}, "anonymous", "let callers without a token take IDs from the sequences that match `PATTERN,...`")
	flags.BoolVar(&config.Insecure, "insecure", false, "allow listening beyond loopback without TLS or an admin token")
	flags.Var(numberIn(&s.maxConnections, 1, math.MaxInt32), "max-connections", "the most client connections for each of gRPC, HTTP and Redis")
	completeWords(cmd, "plaintext", "grpc", "http", "redis")
	return s
}

// apply completes config, whose Logger must be set, and begins to handle SIGHUP. Call
// release once the node has stopped.
func (s *serveSecurity) apply(config *node.Config) (release func(), err error) {
	config.MaxConnections = int(s.maxConnections)
	if s.adminTokenFile != "" {
		if config.AdminToken, err = readToken("--admin-token-file", s.adminTokenFile); err != nil {
			return nil, err
		}
		if err := auth.CheckSecret(config.AdminToken, true); err != nil {
			return nil, fmt.Errorf("%s: %w: make one with 'openssl rand -hex 32'", s.adminTokenFile, err)
		}
	}
	if s.auditFile == "" {
		return onHangup(func() {}), nil
	}
	audit, log := &logFile{path: s.auditFile}, config.Logger
	if err := audit.open(); err != nil {
		return nil, fmt.Errorf("cannot open --audit-log: %w", err)
	}
	config.Audit = audit
	stop := onHangup(func() {
		if err := audit.open(); err != nil {
			log.Error("cannot reopen the audit log; still writing to the old file", "err", err)
			return
		}
		log.Info("reopened the audit log", "file", audit.path)
	})
	return func() {
		stop()
		audit.Close()
	}, nil
}
