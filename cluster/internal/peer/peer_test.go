package peer

import (
	"errors"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"go.uber.org/goleak"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/auth"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func echo(_ Member, request []byte) []byte { return request }

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func start(t *testing.T, id raft.ServerID, cluster string, answer func(Member, []byte) []byte) *Network {
	t.Helper()
	listener := listen(t)
	n := Serve(Config{
		Self: Member{ID: id, PeerAddress: listener.Addr().String()}, Listener: listener, Dial: new(net.Dialer).DialContext, Answer: answer,
		AddressOf: func(raft.ServerID) string { return "" }, OnCopy: func(string) {},
		LastWord: func() []byte { return nil }, HearLastWord: func(Member, []byte) {}, Logger: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(n.Close)
	if cluster != "" {
		n.Join(cluster)
	}
	return n
}

func wantError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got error %v, want one that says %q", err, phrase)
	}
}

func TestHandshakeTurnsAway(t *testing.T) {
	for _, test := range []struct {
		name           string
		caller, callee string // their clusters
		meant          raft.ServerID
		refusal        string
	}{
		{"another cluster", "x", "y", "b", "belongs to another cluster"},
		{"another member", "x", "x", "c", "is another member"},
		{"an empty callee", "x", "", "b", "is empty"},
		{"an empty caller", "", "x", "b", "belongs to another cluster"},
		{"two empty nodes", "", "", "b", "is empty"},
	} {
		t.Run(test.name, func(t *testing.T) {
			a, b := start(t, "a", test.caller, echo), start(t, "b", test.callee, echo)
			for _, protocol := range []Protocol{Raft, Forward, calls} {
				_, err := a.Dial(t.Context(), Member{ID: test.meant, PeerAddress: b.cfg.Self.PeerAddress}, protocol)
				wantError(t, err, test.refusal)
			}
		})
	}
}

func TestHandshakeTurnsAwayAnUnknownProtocol(t *testing.T) {
	a, b := start(t, "a", "x", echo), start(t, "b", "x", echo)
	_, err := a.Dial(t.Context(), b.cfg.Self, "future")
	wantError(t, err, `does not speak "future"`)
}

func TestCallerChecksWhoWelcomesIt(t *testing.T) {
	for name, reply := range map[string]welcome{
		"another cluster": {Cluster: "y", Member: Member{ID: "b"}},
		"another member":  {Cluster: "x", Member: Member{ID: "c"}},
	} {
		t.Run(name, func(t *testing.T) {
			listener := listen(t)
			go func() {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				defer conn.Close()
				if _, err := readJSON[hello](conn); err == nil {
					_ = writeJSON(conn, reply)
				}
			}()
			_, err := start(t, "a", "x", echo).Dial(t.Context(), Member{ID: "b", PeerAddress: listener.Addr().String()}, Raft)
			wantError(t, err, "another node answers there")
		})
	}
}

func TestLateReplyAnswersNoOtherCall(t *testing.T) {
	var stall atomic.Bool
	release := make(chan struct{})
	a, b := start(t, "a", "x", echo), start(t, "b", "x", func(_ Member, request []byte) []byte {
		if stall.Load() {
			<-release
		}
		return request
	})
	call := func(request string) {
		t.Helper()
		if reply, err := a.Call(b.cfg.Self, []byte(request), must.Timeout); err != nil || string(reply) != request {
			t.Fatalf("call %q got %q, %v", request, reply, err)
		}
	}

	call("first") // leaves a connection for the next
	stall.Store(true)
	_, err := a.Call(b.cfg.Self, []byte("late"), 50*time.Millisecond)
	close(release)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the stalled call got %v, want a timeout", err)
	}
	call("next")
}

// It uses TLS, which gives up a connection after most errors.
func TestCallThatWasNotAnsweredInTimeCanStillFinish(t *testing.T) {
	ca, err := auth.NewCA(time.Now())
	must.Succeed(t, err)
	release := make(chan struct{})
	var answered atomic.Int64
	a, _ := startWithTLS(t, "a", "a.example", ca, ca, echo)
	b, _ := startWithTLS(t, "b", "b.example", ca, ca, func(_ Member, request []byte) []byte {
		if answered.Add(1) == 2 {
			<-release
		}
		return request
	})
	for _, test := range []struct {
		request  string
		wait     time.Duration
		answered bool
	}{
		{"without an idle connection", must.Timeout, false},
		{"held", time.Millisecond, false},
		{"prompt", must.Timeout, true},
	} {
		call := a.StartCall(b.cfg.Self, []byte(test.request), must.Timeout)
		if got := call.AnsweredBy(time.Now().Add(test.wait)); got != test.answered {
			t.Errorf("call %q: AnsweredBy reported %v", test.request, got)
		}
		if test.request == "held" {
			close(release)
		}
		if reply, err := call.Finish(); err != nil || string(reply) != test.request {
			t.Errorf("call %q got %q, %v", test.request, reply, err)
		}
	}
	if got := answered.Load(); got != 3 {
		t.Errorf("three calls took %d requests", got)
	}
}

func TestMemberIsFoundWhereItLastSaidItIs(t *testing.T) {
	a, b, other := start(t, "a", "x", echo), start(t, "b", "x", echo), start(t, "c", "x", echo)
	outdated := Member{ID: "b", PeerAddress: other.cfg.Self.PeerAddress}
	_, err := b.Call(a.cfg.Self, nil, must.Timeout)
	must.Succeed(t, err)
	_, err = a.Call(outdated, nil, must.Timeout)
	must.Succeed(t, err)
}

func TestASecondProcessOfAMemberIsACopyOnlyWhileTheFirstAnswers(t *testing.T) {
	a, original := start(t, "a", "x", echo), start(t, "b", "x", echo)
	_, err := original.Call(a.cfg.Self, nil, must.Timeout)
	must.Succeed(t, err)

	// A cloned machine may even advertise the same address.
	for _, sameAddress := range []bool{false, true} {
		listener, told := listen(t), ""
		cfg := original.cfg
		cfg.Listener, cfg.OnCopy = listener, func(address string) { told = address }
		if !sameAddress {
			cfg.Self.PeerAddress = listener.Addr().String()
		}
		clone := Serve(cfg)
		t.Cleanup(clone.Close)
		clone.Join("x")
		_, err = clone.Call(a.cfg.Self, nil, must.Timeout)
		if wantError(t, err, "is a copy"); told != original.cfg.Self.PeerAddress || a.BootOf("b") != original.Boot() {
			t.Errorf("the copy was told %q, and boot %s is admitted", told, a.BootOf("b"))
		}
	}

	original.Close()
	moved := start(t, "b", "x", echo)
	_, err = moved.Call(a.cfg.Self, nil, must.Timeout)
	if must.Succeed(t, err); a.BootOf("b") != moved.Boot() {
		t.Error("the member that has moved was not admitted")
	}
}
