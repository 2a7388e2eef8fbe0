package resp_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/redisclient"
)

func TestTransactionRunsIncrementsAndReads(t *testing.T) {
	f := start(t, node.Config{}, ids.DefineCounter("a"), ids.DefineCounter("b"), ids.DefineScrambledBits("mixed", 32))
	s := f.dial()
	s.play(`
		INCR a => :1
		multi => +OK
		GET a => +QUEUED
		incr a => +QUEUED
		INCRBY b 10 => +QUEUED`)
	f.dial().play("GET b => 0\nINCR a => :2")
	s.play(`
		INCRBY a 0 => +QUEUED
		GET b => +QUEUED
		GET c => +QUEUED
		EXISTS a b c => +QUEUED
		PING => +QUEUED
		ECHO hi => +QUEUED
		EXEC => *9 2 :3 :10 :3 10 $-1 :2 +PONG hi
		INCR a => :4
		MULTI => +OK
		EXEC => *0
		MULTI => +OK
		INCR a => +QUEUED
		INCR mixed => +QUEUED
		EXEC => *2 :5 :…`)
}

func TestTransactionCreatesACounterInOrder(t *testing.T) {
	start(t, node.Config{RedisCreate: true}).dial().play(`
		HELLO 3 => %7 …
		MULTI => +OK
		GET a => +QUEUED
		EXISTS a => +QUEUED
		INCR a => +QUEUED
		GET a => +QUEUED
		EXEC => *4 _ :0 :1 1`)
}

func TestAnyOtherCommandAbortsATransaction(t *testing.T) {
	s := start(t, node.Config{}, ids.DefineCounter("a")).dial()
	const aborted = " -EXECABORT Transaction discarded, and no ID was taken: a transaction may hold only increments and reads, and on a dated key EXPIRE and SETNX: send SET outside it"
	s.play(`
		MULTI => +OK
		INCR a => +QUEUED
		SET a 100 => +QUEUED
		GET a => +QUEUED
		EXEC => *3` + strings.Repeat(aborted, 3) + `
		HELLO 3 => %7 …`)
	for command, cause := range map[string]string{
		"EXPIRE a x":  `"x" is not an integer`,
		"SET a 100":   "a transaction may hold only increments and reads, and on a dated key EXPIRE and SETNX: send SET outside it",
		"AUTH other":  "a transaction may hold only increments and reads, and on a dated key EXPIRE and SETNX: send AUTH outside it",
		"INCRBY a -1": "a negative INCRBY",
		"INCRBY a x":  `"x" is not an integer`,
		"INCR":        "wrong number of arguments for INCR",
		"GET a b":     "wrong number of arguments for GET",
		"WATCH a":     "WATCH is not supported",
		"LPUSH a b":   `ERR unknown command "LPUSH"`,
	} {
		s.play(`
			MULTI => +OK
			INCR a => +QUEUED
			` + command + ` => +QUEUED
			DEL a => +QUEUED
			INCR a => +QUEUED
			EXEC => -EXECABORT Transaction discarded, and no ID was taken: ` + cause + `…
			GET a => 0`)
	}
}

func TestTransactionEndsWithoutRunning(t *testing.T) {
	f := start(t, node.Config{}, ids.DefineCounter("a"))
	f.dial().play(`
		SELECT 1 => -REFUSED …
		MULTI => +OK
		INCR a => +QUEUED
		EXEC => *1 -EXECABORT Transaction discarded, and no ID was taken: there is only database 0…`)
	f.dial().play(`
		WATCH a => -REFUSED …
		UNWATCH => +OK
		MULTI => +OK
		INCR a => +QUEUED
		MULTI => -REFUSED …
		DISCARD => +OK
		EXEC => -REFUSED EXEC without MULTI
		MULTI => +OK
		INCR a => +QUEUED
		RESET => +RESET
		EXEC => -REFUSED EXEC without MULTI
		MULTI => +OK
		INCR a => +QUEUED
		QUIT => +OK
		EXEC => closed`)
	f.dial().play("INCR a => :1")
}

func TestAFailedCommandFailsAloneInATransaction(t *testing.T) {
	spent := ids.DefineCounter("mine-spent")
	spent.Max = 1
	f := start(t, node.Config{AdminToken: "the-admin-token-of-this-test"}, ids.DefineCounter("mine"), ids.DefineCounter("other"), spent)
	f.cluster.CreateToken(t, "narrow", 0, "mine*")
	s := f.dial()
	s.play(`
		MULTI => +OK
		INCR mine => +QUEUED
		EXEC => *1 -NOAUTH …
		AUTH narrow => +OK`)
	s.send("MULTI\nINCR mine\nINCR other\nGET other\nINCR mine-unknown\nINCRBY mine-spent 2\nGET mine-spent\nINCR mine\nEXEC\n")
	// The GET of a counter fails with its increment, so that nobody takes its value for an ID.
	want := "+OK " + strings.Repeat("+QUEUED ", 7) + "*7 :1 -NOPERM -NOPERM -NOTFOUND -EXHAUSTED -EXHAUSTED :2"
	for code := range strings.FieldsSeq(want) {
		if line, err := s.in.ReadString('\n'); err != nil || strings.Fields(line)[0] != code {
			t.Fatalf("got %q, %v; want %s", line, err, code)
		}
	}
}

func TestTransactionIsBounded(t *testing.T) {
	s := start(t, node.Config{}, ids.DefineCounter("a")).dial()
	s.play("HELLO 3 => %7 …")
	exec := func(count int, command ...string) string {
		s.send("MULTI\n" + strings.Repeat(string(redisclient.Command(command...)), count) + "EXEC\n")
		for range 1 + count {
			s.reply()
		}
		line, _ := s.in.ReadString('\n')
		return line
	}
	const tooLarge = "-EXECABORT Transaction discarded, and no ID was taken: a transaction may have 10000 commands and 2097152 bytes"
	for what, got := range map[string]string{
		"many commands":  exec(10_001, "INCR", "a"),
		"long arguments": exec(35, "ECHO", strings.Repeat("x", 60_000)),
		"many arguments": exec(70, strings.Fields("EXISTS"+strings.Repeat(" a", 1000))...),
	} {
		if !strings.HasPrefix(got, tooLarge) {
			t.Errorf("%s got %q", what, got)
		}
	}
	if got := exec(10_000, "INCR", "a"); got != "*10000\r\n" {
		t.Fatalf("the largest transaction got %q", got)
	}
	for i := 1; i <= 10_000; i++ {
		if got := s.reply(); got != fmt.Sprint(":", i) {
			t.Fatalf("reply %d is %q", i, got)
		}
	}
}

// An application written for Redis may take its IDs from either GET.
func TestReadsAgreeWithTheIncrementOfTheirTransaction(t *testing.T) {
	f := start(t, node.Config{}, ids.DefineCounter("a"))
	var running sync.WaitGroup
	for range 8 {
		s := f.dial()
		running.Go(func() {
			for range 20 {
				s.send("MULTI\nGET a\nINCRBY a 5\nGET a\nEXEC\n")
				for range 4 {
					s.reply()
				}
				var before, last, after int64
				got := s.reply()
				if _, err := fmt.Sscanf(got, "*3 %d :%d %d", &before, &last, &after); err != nil || before != last-5 || after != last {
					t.Errorf("EXEC got %q", got)
					return
				}
			}
		})
	}
	running.Wait()
}
