package resp_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/redisclient"
	"github.com/idraft/idraft/internal/testcluster"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestCounterOnlyRises(t *testing.T) {
	start(t, node.Config{}).dial().play(`
		INCR a => -NOTFOUND …
		GET a => $-1
		SET a 5 XX => $-1
		SET a 9223372036854775807 => -REFUSED …
		SET a 5 EX 10 => -REFUSED …
		EXISTS a => :0
		SET a 41 => +OK
		GET a => 41
		incr a => :42
		INCRBY a 8 => :50
		INCRBY a -1 => -REFUSED …
		INCRBY a x => -REFUSED …
		INCRBY a 9223372036854775807 => -REFUSED …
		INCR a => :51
		INCRBY a 0 => :51
		SET a 50 => -REFUSED …
		SET a 51 => +OK
		INCR a => :52
		SET a 60 => +OK
		GET a => 60
		SETNX a 0 => :0
		SET a 99 NX => $-1
		DECR a => -REFUSED …
		DEL a => -REFUSED …
		EXPIRE a 1 => -REFUSED …
		FLUSHALL => -REFUSED …
		SELECT 1 => -REFUSED …
		INCR => -REFUSED …
		INCR a => :61
		SETNX b 9223372036854775805 => :1
		INCR b => :9223372036854775806
		INCRBY b 2 => -EXHAUSTED …
		EXISTS a b c => :2`)
}

func TestAClientOfAnotherDatabaseGetsNoID(t *testing.T) {
	start(t, node.Config{}, ids.DefineCounter("a")).dial().play(`
		SELECT 1 => -REFUSED …
		INCR a => -REFUSED there is only database 0…
		SELECT 2 => -REFUSED …
		GET a => -REFUSED …
		PING => +PONG
		SELECT 0 => +OK
		INCR a => :1`)
}

func TestINCRServesOnlySequencesThatItCanCarry(t *testing.T) {
	gapless, thirds := ids.DefineCounter("gapless"), ids.DefineCounter("thirds")
	gapless.Mode, gapless.KeyRetention, thirds.Increment = ids.Gapless, time.Hour, 3
	layout, err := ids.NewLayout("time:41,worker:10,sequence:12", time.Millisecond, time.Now().Add(-time.Hour).Truncate(time.Second))
	must.Succeed(t, err)
	start(t, node.Config{}, gapless, thirds, ids.DefineUUID("uuid", 7), ids.DefineScrambledBits("mixed", 32), ids.DefineSnowflake("flake", layout)).dial().play(`
		INCR gapless => -REFUSED …
		INCR uuid => -REFUSED …
		INCRBY thirds 2 => -REFUSED …
		INCR thirds => :1
		INCR mixed => :…
		INCRBY thirds 1 => :4
		INCR flake => :…
		INCRBY mixed 2 => -REFUSED …
		INCRBY flake 2 => -REFUSED …
		GET flake => -REFUSED …
		SET mixed 5 => -REFUSED …`)
}

func TestDeletedSequenceNeverRestarts(t *testing.T) {
	f := start(t, node.Config{RedisCreate: true})
	s := f.dial()
	s.play("INCRBY a 10 => :10\nSET b 100 => +OK\nINCR b => :101")
	for _, name := range []string{"a", "b"} {
		_, err := f.cluster.Admin.DeleteSequence(t.Context(), &idraftv1.DeleteSequenceRequest{Name: name})
		must.Succeed(t, err)
	}
	s.play(`
		EXISTS a b => :0
		INCR b => -REFUSED …
		SET b 0 => -REFUSED …
		SET b 100 => -REFUSED …`)
	s.send("INCR a\r\n")
	var id int64
	if _, err := fmt.Sscanf(s.reply(), ":%d", &id); err != nil || id <= 10 {
		t.Errorf("a came back at %d, %v", id, err)
	}
}

func TestRevivingASequenceRepeatsNoINCROfAnother(t *testing.T) {
	f := start(t, node.Config{RedisCreate: true})
	s := f.dial()
	s.play("INCR a => :1\nINCR b => :1")
	_, err := f.cluster.Admin.DeleteSequence(t.Context(), &idraftv1.DeleteSequenceRequest{Name: "a"})
	must.Succeed(t, err)
	s.play("INCR a => :…\nINCR b => :2\nINCR b => :3")
}

func TestHandshakes(t *testing.T) {
	s := start(t, node.Config{}).dial()
	s.play(`
		PING => +PONG
		ECHO hi => hi
		AUTH anything => +OK
		SELECT 0 => +OK
		CLIENT SETINFO LIB-NAME x => +OK
		CLIENT MAINT_NOTIFICATIONS ON => -ERR unknown subcommand …
		COMMAND => *0
		INFO => # Server…
		CONFIG GET appendonly other => *2 appendonly yes
		LPUSH a b => -ERR unknown command …
		HELLO 4 => -NOPROTO …
		HELLO 2 => *14 server redis …
		HELLO 3 SETNAME app => %7 server redis version 7.0.0 proto :3 …
		CLIENT GETNAME => app
		GET a => _
		RESET => +RESET
		GET a => $-1
		QUIT => +OK
		PING => closed`)
}

func TestTokens(t *testing.T) {
	const admin = "the-admin-token-of-this-test"
	gapless := ids.DefineCounter("gapless")
	gapless.Mode, gapless.KeyRetention = ids.Gapless, time.Hour
	f := start(t, node.Config{AdminToken: admin, RedisCreate: true}, ids.DefineCounter("mine"), gapless)
	f.cluster.CreateToken(t, "narrow", 100, "mine*")
	f.dial().play("HELLO 3 AUTH default " + admin + " => %7 …\nINCR other => :1\nINCR gapless => -REFUSED …")
	f.dial().play(`
		INCR other => -NOAUTH …
		INCR gapless => -NOAUTH …
		AUTH wrong => -WRONGPASS the token is unknown, or has been revoked
		HELLO 3 AUTH default wrong => -WRONGPASS …
		AUTH app narrow => +OK
		INCR mine => :1
		INCR other => -NOPERM …
		INCRBY mine 1000000 => -…
		INCR mine => :2
		INCR mine2 => -NOPERM …
		SETNX mine 0 => :0
		SET mine 100 => -NOPERM …
		RESET => +RESET
		INCR mine => -NOAUTH …`)
}

func TestBadInputCostsNoID(t *testing.T) {
	f := start(t, node.Config{}, ids.DefineCounter("a"))
	const refused = "-REFUSED protocol error"
	for input, want := range map[string]string{
		"*99999999\r\n":                    refused,
		"*2\r\n$4\r\nINCR\r\n$999999\r\n":  refused,
		"*2\r\n$4\r\nINCR\r\n$1\r\nab\r\n": refused,
		"*1\r\n$-1\r\n":                    refused,
		"INCR \"a\"\r\n":                   refused,
		strings.Repeat("x", 100_000):       refused,
		"POST / HTTP/1.1\r\n\r\n":          "closed",
		"GET / HTTP/1.1\r\n\r\n":           "closed",
	} {
		s := f.dial()
		s.send(input + "INCR a\r\n")
		if got := s.reply(); !strings.HasPrefix(got, want) || s.reply() != "closed" {
			t.Errorf("%.40q got %q, want %q and no more", input, got, want)
		}
	}
	f.dial().play("INCR a => :1")
}

func TestLongPipelineIsWrittenBeforeAnyReplyIsRead(t *testing.T) {
	const count = 50_000
	s := start(t, node.Config{RedisCreate: true}).dial()
	s.send(strings.Repeat("INCR a\r\n", count))
	for i := 1; i <= count; i++ {
		if got := s.reply(); got != fmt.Sprint(":", i) {
			t.Fatalf("reply %d is %q", i, got)
		}
	}
}

func TestConcurrentCallers(t *testing.T) {
	const callers, each = 16, 100
	f := start(t, node.Config{RedisCreate: true})
	var running sync.WaitGroup
	var seen sync.Map
	for i := range callers {
		s := f.dial()
		running.Go(func() {
			s.send(fmt.Sprintf("SETNX lock %d\r\n", i))
			if got := s.reply(); got != ":0" {
				if _, twice := seen.LoadOrStore("winner", i); twice || got != ":1" {
					t.Errorf("SETNX got %q", got)
				}
			}
			for range each {
				s.send("INCR a\r\n")
				got := s.reply()
				if _, twice := seen.LoadOrStore(got, i); twice || got[0] != ':' {
					t.Errorf("INCR got %q", got)
				}
			}
		})
	}
	running.Wait()
	f.dial().play(fmt.Sprint("GET a => ", callers*each))
}

type front struct {
	t       *testing.T
	address string
	cluster testcluster.Cluster
}

func start(t *testing.T, cfg node.Config, defs ...ids.Definition) front {
	t.Parallel()
	c := testcluster.Start(t, 1, cfg, defs...)
	return front{t, c.Nodes[0].RedisAddress(), c}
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
	must.Succeed(f.t, socket.SetDeadline(time.Now().Add(must.Timeout)))
	return session{socket, f.t, bufio.NewReader(socket)}
}

func (s session) send(text string) {
	if _, err := io.WriteString(s, text); err != nil {
		s.t.Error(err)
	}
}

// reply reads one reply and flattens it to one line, with bulk strings as their bare
// text.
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

// play takes lines of "command => reply", sends the commands as one pipeline, and checks
// the replies. A reply that ends in "…" is matched as a prefix.
func (s session) play(script string) {
	s.t.Helper()
	lines := strings.Split(strings.TrimSpace(script), "\n")
	var pipeline strings.Builder
	for _, line := range lines {
		command, _, _ := strings.Cut(line, " => ")
		pipeline.Write(redisclient.Command(strings.Fields(command)...))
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
