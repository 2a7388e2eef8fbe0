package main

import (
	"fmt"
	"math"
	"os"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/internal/node"
)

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
	addFile(cmd, &s.adminTokenFile, "admin-token-file", "`FILE` with the first admin token, the same on every node; makes tokens required")
	addFile(cmd, &s.auditFile, "audit-log", "`FILE` to append admin actions to, in place of the main log")
	flags.Var(commaList{&config.Plaintext}, "plaintext", "`FRONT,...` to serve without TLS: grpc, http, redis")
	flags.Var(commaList{&config.Anonymous}, "anonymous", "`PATTERN,...` of the sequences that callers with no token may allocate from")
	flags.BoolVar(&config.Insecure, "insecure", false, "listen beyond loopback without TLS or an admin token")
	flags.Var(numberIn(&s.maxConnections, 1, math.MaxInt32), "max-connections", "most connections to each front")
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
