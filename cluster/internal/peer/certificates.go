package peer

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"strings"
)

// logTLSFailure warns of a handshake that failed because either end would not accept the
// other's certificate. Without the warning, the member would only seem to be down. address
// is the other end, and direction is "to" or "from".
//
// Other errors are left out: a member that is down is reported elsewhere, and a port scan
// is not worth a line.
func (n *Network) logTLSFailure(direction, address string, err error) {
	message := describeTLSFailure(err)
	key := address
	if direction == "from" {
		key, _, _ = net.SplitHostPort(address) // each connection comes from a new port
	}
	if message != "" && n.tlsWarnings.Allow(direction+key+message) {
		n.cfg.Logger.Warn(message, direction, address, "err", err)
	}
}

// describeTLSFailure returns the log message for err, or "" if it is not about a certificate.
func describeTLSFailure(err error) string {
	// An alert from the other end has no exported type. It says little more than "bad
	// certificate", so the full cause is in that end's log.
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "remote error" {
		return "a peer refused this node's certificate or TLS settings; its log has the cause"
	}
	if errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(x509.UnknownAuthorityError)) ||
		errors.As(err, new(x509.HostnameError)) || errors.As(err, new(x509.CertificateInvalidError)) ||
		strings.Contains(err.Error(), "didn't provide a certificate") { // this one has no type either
		return "refused a peer's certificate"
	}
	return ""
}
