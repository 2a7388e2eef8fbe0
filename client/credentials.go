package client

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// security is how a client proves itself and checks the nodes.
type security struct {
	options []grpc.DialOption
	tls     bool
}

func newSecurity(config Config) security {
	s := security{tls: config.TLS != nil}
	transport := insecure.NewCredentials()
	if s.tls {
		transport = credentials.NewTLS(config.TLS)
	}
	s.options = append(s.options, grpc.WithTransportCredentials(transport))
	if config.Token != "" {
		s.options = append(s.options, grpc.WithPerRPCCredentials(bearer{"authorization": "Bearer " + config.Token}))
	}
	return s
}

// bearer is the metadata that carries a token.
type bearer map[string]string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return b, nil
}

// RequireTransportSecurity allows tokens on loopback and on Unix sockets.
func (bearer) RequireTransportSecurity() bool { return false }

// tlsCause restates the message of a failed connection if TLS may be the cause,
// and otherwise returns "". gRPC passes such errors on as text alone.
func tlsCause(message string, usesTLS bool) string {
	after := func(mark string) string {
		_, rest, _ := strings.Cut(message, mark)
		return strings.ReplaceAll(strings.TrimSuffix(rest, `"`), `\"`, `"`)
	}
	switch {
	case !usesTLS && strings.Contains(message, "error reading server preface"):
		return "the node did not speak gRPC: use the port of its --listen, and if that has TLS, give the client its CA (--tls-ca, Config.TLS)"
	case strings.Contains(message, "ALPN"), strings.Contains(message, "no application protocol"):
		return "this is not the node's gRPC port: use that of its --listen"
	case strings.Contains(message, "does not look like a TLS handshake"):
		return "the node does not use TLS on this port, and this client does (--tls-ca)"
	case strings.Contains(message, "x509: "):
		return "the node's TLS certificate is not accepted: " + after("x509: ")
	case strings.Contains(message, "remote error: tls: "):
		return "the node refused the TLS handshake, or this client's certificate: " + after("remote error: tls: ")
	}
	return ""
}
