package resp_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

type front struct {
	t       *testing.T
	address string
	admin   idraftv1.AdminServiceClient
}

func start(t *testing.T, cfg node.Config, defs ...ids.Definition) front {
	t.Parallel()
	c := testcluster.Start(t, 1, cfg, defs...)
	return front{t, c.Nodes[0].RedisAddress(), c.Admin}
}

type session struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func (f front) dial() session {
	socket, err := net.Dial("tcp", f.address)
	must.Succeed(f.t, err)
	f.t.Cleanup(func() { socket.Close() })
	must.Succeed(f.t, socket.SetDeadline(time.Now().Add(time.Minute)))
	return session{socket, f.t, bufio.NewReader(socket)}
}

func (s session) send(text string) {
	if _, err := io.WriteString(s, text); err != nil {
		s.t.Error(err)
	}
}

// reply returns one reply on one line, with bulk strings bare.
func (s session) reply() string {
	line, err := s.in.ReadString('\n')
	if err != nil {
		return "closed"
	}
	line = strings.TrimSuffix(line, "\r\n")
	n, _ := strconv.Atoi(line[1:])
	switch {
	case line[0] == '$' && n >= 0:
		text := make([]byte, n+2)
		_, _ = io.ReadFull(s.in, text)
		return string(text[:n])
	case line[0] == '%':
		n *= 2
	case line[0] != '*':
		n = 0
	}
	for range n {
		line += " " + s.reply()
	}
	return line
}

// play sends lines of "command => reply" as one pipeline. A reply may end in "…".
func (s session) play(script string) {
	s.t.Helper()
	lines := strings.Split(strings.TrimSpace(script), "\n")
	var pipeline strings.Builder
	for _, line := range lines {
		command, _, _ := strings.Cut(line, " => ")
		words := strings.Fields(command)
		fmt.Fprintf(&pipeline, "*%d\r\n", len(words))
		for _, word := range words {
			fmt.Fprintf(&pipeline, "$%d\r\n%s\r\n", len(word), word)
		}
	}
	s.send(pipeline.String())
	for _, line := range lines {
		_, want, _ := strings.Cut(line, " => ")
		want, partial := strings.CutSuffix(want, "…")
		if got := s.reply(); got != want && (!partial || !strings.HasPrefix(got, want)) {
			s.t.Errorf("%s, but got %q", strings.TrimSpace(line), got)
		}
	}
}
