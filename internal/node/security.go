package node

import (
	"crypto/tls"
	"errors"
	"slices"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/listen"
	"github.com/idraft/idraft/rpc/auth"
)

// The fronts, as --plaintext names them.
const (
	frontGRPC  = "grpc"
	frontHTTP  = "http"
	frontRedis = "redis"
)

// secure checks the security settings and loads the certificates, if there are any.
func (c *Config) secure() (*auth.Certificates, error) {
	files := slices.DeleteFunc([]string{c.TLSCA, c.TLSCert, c.TLSKey}, func(file string) bool { return file == "" })
	if err := c.checkSecurity(len(files)); err != nil {
		return nil, err
	}
	if len(files) == 0 {
		if c.AdminToken != "" && !listen.IsLocal(c.PeerListen) {
			c.Logger.Warn("without TLS, whoever reaches the peer port is a member and needs no token")
		}
		return nil, nil
	}
	return auth.LoadCertificates(c.TLSCA, c.TLSCert, c.TLSKey, c.Logger)
}

func (c *Config) checkSecurity(tlsFiles int) error {
	if tlsFiles != 0 && tlsFiles != 3 {
		return ids.ErrInvalid.Errorf("TLS needs all of --tls-ca, --tls-cert and --tls-key")
	}
	for _, front := range c.Plaintext {
		if front != frontGRPC && front != frontHTTP && front != frontRedis {
			return ids.ErrInvalid.Errorf("--plaintext takes grpc, http and redis, not %q", front)
		}
	}
	for _, address := range []string{c.Listen, c.PeerListen, c.HTTPListen, c.RedisListen} {
		if !listen.IsLocal(address) && !c.Insecure && (tlsFiles == 0 || c.AdminToken == "") {
			return ids.ErrInvalid.Errorf("%s is beyond loopback, which needs TLS (--tls-ca, --tls-cert, --tls-key) and --admin-token-file; "+
				"`idraft cert create` makes certificates, and --insecure does without", address)
		}
	}
	if c.AdminToken != "" {
		return errors.Join(auth.CheckSecret(c.AdminToken, true), auth.CheckPatterns(c.Anonymous))
	}
	if len(c.Anonymous) > 0 {
		return ids.ErrInvalid.Errorf("--anonymous limits nothing without --admin-token-file, since everything is then open")
	}
	return nil
}

// frontTLS returns the TLS settings of a front, or nil for plaintext.
func (c *Config) frontTLS(certificates *auth.Certificates, front string, protocols ...string) *tls.Config {
	if certificates == nil || slices.Contains(c.Plaintext, front) {
		return nil
	}
	return certificates.Front(protocols...)
}
