package auth

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/internal/must"
)

// tlsMember is a node's TLS files, with a clock and a log that a test controls.
type tlsMember struct {
	*Certificates
	t      *testing.T
	paths  tlsFiles
	clock  time.Time
	logged strings.Builder
}

func testCA(t *testing.T) KeyPair {
	t.Helper()
	ca, err := NewCA(time.Now())
	must.Succeed(t, err)
	return ca
}

func newTLSMember(t *testing.T, ca KeyPair, host string) *tlsMember {
	t.Helper()
	dir := t.TempDir()
	m := &tlsMember{t: t, paths: tlsFiles{filepath.Join(dir, "ca"), filepath.Join(dir, "cert"), filepath.Join(dir, "key")}}
	m.install(ca, host)
	var err error
	m.Certificates, err = LoadCertificates(m.paths.ca, m.paths.cert, m.paths.key, slog.New(slog.NewTextHandler(&m.logged, nil)))
	must.Succeed(t, err)
	// Each reading advances the clock far enough for the files to be checked again.
	m.clock = time.Now()
	m.now = func() time.Time {
		m.clock = m.clock.Add(recheckEvery)
		return m.clock
	}
	return m
}

func (m *tlsMember) write(path string, content []byte) {
	m.t.Helper()
	must.Succeed(m.t, os.WriteFile(path, content, 0o600))
}

func (m *tlsMember) install(ca KeyPair, host string) {
	m.t.Helper()
	pair, err := ca.Issue(time.Now(), host)
	must.Succeed(m.t, err)
	m.write(m.paths.ca, ca.Certificate)
	m.write(m.paths.cert, pair.Certificate)
	m.write(m.paths.key, pair.Key)
}

// tlsHandshake returns the protocol agreed on, or the errors of both sides.
func tlsHandshake(t *testing.T, server, client *tls.Config) (string, error) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	defer listener.Close()
	served := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			defer conn.Close()
			err = tls.Server(conn, server).Handshake()
		}
		served <- err
	}()
	conn, err := tls.Dial("tcp", listener.Addr().String(), client)
	if err != nil {
		return "", errors.Join(err, <-served)
	}
	defer conn.Close()
	return conn.ConnectionState().NegotiatedProtocol, <-served
}

func TestTLSPeersCheckEachOther(t *testing.T) {
	ca := testCA(t)
	a, b, foreign := newTLSMember(t, ca, "a"), newTLSMember(t, ca, "b"), newTLSMember(t, testCA(t), "b")
	posing := b.PeerClient("a")
	posing.GetClientCertificate = foreign.PeerClient("a").GetClientCertificate
	for name, c := range map[string]struct {
		client *tls.Config
		fault  string
	}{
		"a member":            {b.PeerClient("a"), ""},
		"by address":          {b.PeerClient("127.0.0.1"), ""},
		"another host":        {b.PeerClient("c"), "not c"},
		"no host":             {b.PeerClient(""), "no host"},
		"a foreign server":    {foreign.PeerClient("a"), "unknown authority"},
		"a foreign caller":    {posing, "unknown authority"},
		"an anonymous caller": {&tls.Config{RootCAs: b.current().roots}, "provide a certificate"},
	} {
		_, err := tlsHandshake(t, a.PeerServer(), c.client)
		if (err == nil) != (c.fault == "") || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%s: got %v, want %q", name, err, c.fault)
		}
	}
}

func TestTLSConfigsFollowANewCA(t *testing.T) {
	old, next := testCA(t), testCA(t)
	a, b := newTLSMember(t, old, "a"), newTLSMember(t, old, "b")
	front, server, client := a.Front("h2"), a.PeerServer(), b.PeerClient("a")
	a.install(next, "a")
	b.install(next, "b")
	if _, err := tlsHandshake(t, server, client); err != nil {
		t.Error(err)
	}
	roots := newTLSMember(t, next, "c").current().roots
	if protocol, err := tlsHandshake(t, front, &tls.Config{RootCAs: roots, NextProtos: []string{"h2"}}); protocol != "h2" || err != nil {
		t.Errorf("got %q, %v", protocol, err)
	}
}

func TestTLSKeepsTheOldSetWhileTheFilesAreBroken(t *testing.T) {
	ca, other := testCA(t), testCA(t)
	for name, damage := range map[string]func(*tlsMember){
		"another key": func(m *tlsMember) { m.write(m.paths.key, other.Key) },
		"another CA":  func(m *tlsMember) { m.write(m.paths.ca, other.Certificate) },
		"empty":       func(m *tlsMember) { m.write(m.paths.cert, nil) },
		"cut bundle":  func(m *tlsMember) { m.write(m.paths.ca, []byte(string(ca.Certificate)+string(other.Certificate[:99]))) },
	} {
		m := newTLSMember(t, ca, "a")
		before := m.current()
		damage(m)
		m.current()
		if m.current() != before || strings.Count(m.logged.String(), "keeping the old") != 1 {
			t.Errorf("%s: the set changed, or the log is %q", name, &m.logged)
		}
		if _, err := LoadCertificates(m.paths.ca, m.paths.cert, m.paths.key, nil); err == nil {
			t.Errorf("%s: accepted at the start", name)
		}
		m.install(ca, "a")
		if m.current() == before {
			t.Errorf("%s: the repair was not noticed", name)
		}
	}
}
