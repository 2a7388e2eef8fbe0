// Package listen opens the addresses that users name: HOST:PORT or unix:PATH.
package listen

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/budget"
)

const unixPrefix = "unix:"

// IsUnix reports whether address names a Unix socket.
func IsUnix(address string) bool { return strings.HasPrefix(address, unixPrefix) }

// IsLocal reports whether only this machine can reach address. An empty or malformed
// address counts as local, so that the user is told what is really wrong with it when it
// is opened.
func IsLocal(address string) bool {
	host, _, err := net.SplitHostPort(address)
	return err != nil || IsUnix(address) || host == "localhost" || net.ParseIP(host).IsLoopback()
}

// Front is an address at which clients connect.
type Front struct {
	// Address is HOST:PORT or unix:PATH. Flag names the flag that gave it, for error
	// messages.
	Flag, Address string
	// Budget bounds the connections, which speak Protocol.
	Budget   *budget.Budget
	Protocol budget.Front
	// TLS is nil for plaintext.
	TLS *tls.Config
	// SocketMode, unless 0, is the permissions of a Unix socket.
	SocketMode fs.FileMode
	// Listen defaults to [net.Listen].
	Listen Func
}

// Func opens a listener, as [net.Listen] does.
type Func func(network, address string) (net.Listener, error)

// Open listens on the address. It returns a nil listener if the address is empty.
func (f Front) Open() (net.Listener, error) {
	if f.Address == "" {
		return nil, nil
	}
	if f.Listen == nil {
		f.Listen = net.Listen
	}
	listener, err := On(f.Listen, f.Flag, f.Address)
	if err != nil {
		return nil, err
	}
	if IsUnix(f.Address) && f.SocketMode != 0 {
		if err := os.Chmod(listener.Addr().String(), f.SocketMode); err != nil {
			return nil, errors.Join(err, listener.Close())
		}
	}
	if f.TLS == nil {
		return f.Budget.Listener(listener, f.Protocol), nil
	}
	return tls.NewListener(f.Budget.Listener(listener, f.Protocol.WithTLS()), f.TLS), nil
}

// Close closes those listeners that are not nil.
func Close(listeners ...net.Listener) {
	for _, listener := range listeners {
		if listener != nil {
			_ = listener.Close()
		}
	}
}

// On listens on address, with no limit and no TLS. Its errors name flag.
func On(listen Func, flag, address string) (net.Listener, error) {
	network := "tcp"
	if path, ok := strings.CutPrefix(address, unixPrefix); ok {
		network, address = "unix", path
		removeDeadSocket(path)
	} else if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, ids.ErrInvalid.Errorf("%s %q is not HOST:PORT or unix:PATH", flag, address)
	}
	listener, err := listen(network, address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("address %s is already in use: stop what listens there, or choose another with %s", address, flag)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return listener, nil
}

// removeDeadSocket removes path if it is a socket on which nobody listens, as a killed
// process leaves behind. It leaves any other file alone.
func removeDeadSocket(path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path)
	}
}
