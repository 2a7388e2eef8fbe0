package resp_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/poll"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// onMarch1 starts a node's clock at noon on 1 March 2027.
func onMarch1(cfg node.Config) node.Config {
	offset := time.Until(time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC))
	cfg.Now = func() time.Time { return time.Now().Add(offset) }
	return cfg
}

func ordered(name string, change func(*ids.Definition)) ids.Definition {
	def := ids.DefineCounter(name)
	def.Mode = ids.Ordered
	change(&def)
	return def.WithDefaults()
}

func dailyOrder() ids.Definition {
	return ordered("order", func(d *ids.Definition) { d.Reset = ids.Daily })
}

// formatted resets daily, and has IDs that are numbers.
func formatted(name string) ids.Definition {
	return ordered(name, func(d *ids.Definition) { d.Reset, d.TextFormat, d.Max = ids.Daily, "{yyyy}{mm}{dd}{n:4}", 9999 })
}

func TestADatedKeyDrawsFromItsSeries(t *testing.T) {
	f := start(t, onMarch1(node.Config{}), dailyOrder(), formatted("bill"),
		ordered("month", func(d *ids.Definition) { d.Reset = ids.Monthly }),
		ordered("app:year", func(d *ids.Definition) { d.Reset, d.Scoped = ids.Yearly, true }))
	f.dial().play(`
		GET order:20270301 => $-1
		EXISTS order:20270301 => :0
		TTL order:20270301 => :-2
		INCRBY order:20270301 0 => :0
		INCR order:20270301 => :1
		INCR order:2027-03-01 => :2
		INCR order:20270228 => :1
		INCRBY order:2027:03:01 10 => :12
		INCR order:20270302 => :1
		GET order:2027-03-01 => 12
		EXISTS order:20270301 order:20270227 order:20270228 => :2
		PTTL order:20270301 => :-1
		INCR month:202703 => :1
		INCR month:2027-03 => :2
		INCR month:2027:02 => :1
		INCR app:year:eu:2027 => :1
		INCR app:year:us:2027 => :1
		INCR app:year:eu:2027 => :2
		INCR bill:20270301 => :1
		INCR bill => :202703010002
		GET bill:20270301 => 2
		INCRBY bill:20270301 9997 => :9999
		INCR bill:20270301 => -EXHAUSTED …`)
}

func TestAWrongDateIsRefusedAndCreatesNothing(t *testing.T) {
	f := start(t, onMarch1(node.Config{RedisCreate: true}), dailyOrder(),
		ordered("shop", func(d *ids.Definition) { d.Reset, d.Scoped = ids.Daily, true }),
		ordered("gapless", func(d *ids.Definition) { d.Reset, d.Mode = ids.Daily, ids.Gapless }))
	s := f.dial()
	for key, cause := range map[string]string{
		"order:20270101":     `period 2027-01-01 of sequence "order" is closed for good`,
		"order:20270401":     `period 2027-04-01 of sequence "order" is not open yet`,
		"order:20270230":     `key "order:20270230" names no series of sequence "order", which resets daily: write order:YYYYMMDD`,
		"order:270301":       `key "order:270301" names no series`,
		"shop:20270301":      `key "shop:20270301" names no series of sequence "shop", which resets daily: write shop:SCOPE:YYYYMMDD`,
		"shop:\x01:20270301": "",
		"shop:\xff:20270301": "",
	} {
		for _, command := range []string{"INCR %s", "INCRBY %s 0", "GET %s", "SET %s 5", "SETNX %s 0"} {
			s.play(fmt.Sprintf(command, key) + " => -REFUSED " + cause + "…")
		}
	}
	s.play(`
		INCR order:20270301 => :1
		INCR order:20270101 => -REFUSED …
		INCR order:20270301 => :2
		INCR gapless:20270301 => -REFUSED sequence "gapless" is gapless…
		SETNX gapless:20270301 5 => -REFUSED sequence "gapless" is gapless…`)
	_, err := f.cluster.Admin.DeleteSequence(t.Context(), &idraftv1.DeleteSequenceRequest{Name: "order"})
	must.Succeed(t, err)
	s.play("INCR order:20270301 => -NOTFOUND …\nINCR order:20270302 => -NOTFOUND …\nSET order:20270301 0 => -NOTFOUND …")
	listed, err := f.cluster.Admin.ListSequences(t.Context(), new(idraftv1.ListSequencesRequest))
	if err != nil || len(listed.GetSequences()) != 2 {
		t.Errorf("the sequences are %v, %v", listed, err)
	}
}

func TestASequenceOfThatVeryNameWins(t *testing.T) {
	f := start(t, onMarch1(node.Config{}), ordered("order:20270228", func(d *ids.Definition) { d.Start = 500 }), dailyOrder())
	s := f.dial()
	s.play(`
		INCR order:20270228 => :500
		EXPIRE order:20270228 60 => -REFUSED EXPIRE would let a counter expire, which would repeat IDs: "order:20270228" is a sequence's own name…
		INCR other:20270301 => -NOTFOUND sequence "other:20270301" does not exist, and is no dated key…
		INCR order:20270301 => :1
		INCR order:20270301 => :2`)
	later := ordered("order:20270301", func(d *ids.Definition) { d.Start = 900 })
	_, err := f.cluster.Admin.CreateSequence(t.Context(), &idraftv1.CreateSequenceRequest{Definition: idraftv1.NewDefinition(later)})
	must.Succeed(t, err)
	must.Succeed(t, poll.Until(t.Context(), must.Timeout, "the new sequence's value", must.Hold(func() bool {
		s.send("GET order:20270301\r\n")
		return s.reply() == "899"
	})))
	s.play("INCR order:20270301 => :900")
}

func TestAnExpiryOnADatedKeyDropsNothing(t *testing.T) {
	s := start(t, onMarch1(node.Config{}), dailyOrder(), ids.DefineCounter("plain")).dial()
	s.play(`
		INCR order:20270301 => :1
		EXPIRE order:20270301 86400 => :1
		expire order:20270301 0 NX => :1
		INCR order:20270301 => :2
		PEXPIRE order:20270301 -1 => :1
		INCR plain => :1
		EXPIRE plain 60 => -REFUSED EXPIRE would let a counter expire…
		EXPIREAT order:20270301 1 XX GT => :1
		PEXPIREAT order:20270301 1 LT => :1
		EXPIRE order:20270301 soon => -REFUSED "soon" is not an integer…
		EXPIRE order:20270301 1 ZZ => -REFUSED an expiry takes NX…
		EXPIRE order:20270301 => -REFUSED wrong number of arguments…
		EXPIRE order:20270230 1 => -REFUSED key "order:20270230" names no series…
		DEL order:20270301 => -REFUSED …
		INCR order:20270301 => :3
		TTL plain => :-1
		TTL none => :-2`)
	// More than one batch, with the replies in order.
	var script strings.Builder
	for n := 4; n < 3*ids.MaxBatch; n++ {
		fmt.Fprintf(&script, "INCR order:20270301 => :%d\nEXPIRE order:20270301 60 => :1\n", n)
	}
	s.play(script.String() + strings.Repeat("EXPIRE order:20270301 60 => :1\n", 2*ids.MaxBatch))
}

func TestDatedKeysInATransaction(t *testing.T) {
	start(t, onMarch1(node.Config{}), dailyOrder(), ids.DefineCounter("plain")).dial().play(`
		MULTI => +OK
		GET order:20270301 => +QUEUED
		INCR order:20270301 => +QUEUED
		EXPIRE order:20270301 60 NX => +QUEUED
		GET order:2027-03-01 => +QUEUED
		GET order:20270302 => +QUEUED
		TTL order:20270301 => +QUEUED
		INCR order:20270101 => +QUEUED
		EXEC => *7 $-1 :1 :1 1 $-1 :-1 -REFUSED period 2027-01-01…
		MULTI => +OK
		SET order:20270302 0 EX 60 NX => +QUEUED
		GET order:20270302 => +QUEUED
		INCR order:20270302 => +QUEUED
		SETNX order:20270302 0 => +QUEUED
		EXEC => *4 +OK 0 :1 :0
		MULTI => +OK
		INCR order:20270301 => +QUEUED
		EXPIRE plain 60 => +QUEUED
		EXEC => *2 -EXECABORT Transaction discarded, and no ID was taken: EXPIRE would let a counter expire…
		MULTI => +OK
		INCR order:20270301 => +QUEUED
		SETNX plain 0 => +QUEUED
		EXEC => *2 -EXECABORT …
		MULTI => +OK
		SET order:20270301 50 => +QUEUED
		EXEC => *1 -EXECABORT …
		INCR order:20270301 => :2`)
}

func TestADatedKeyOnlyRises(t *testing.T) {
	f := start(t, onMarch1(node.Config{}), dailyOrder(), formatted("bill"))
	f.dial().play(`
		SET order:20270301 5 XX => $-1
		SET order:20270301 4100 => +OK
		GET order:20270301 => 4100
		INCR order:20270301 => :4101
		SET order:20270301 0 => -REFUSED sequence "order" stands at 4101 in the key's series…
		SETNX order:20270301 9000 => :0
		SETEX order:20270301 60 5000 => +OK
		INCR order:20270301 => :5001
		SET order:20270302 1000 NX EX 60 => +OK
		INCR order:20270302 => :1001
		SET bill:20270301 41 => +OK
		INCR bill => :202703010042
		SETNX order:20270228 0 => :1`)
	f.dial().play(`
		GET order:20270228 => 0
		SETNX order:20270228 7 => :0
		SET order:20270228 0 => +OK
		INCR order:20270228 => :1`)
}

// Each caller does what an application does at midnight: SETNX of 1, and INCR if that fails.
func TestOneCallerSeedsADatedKey(t *testing.T) {
	f := start(t, onMarch1(node.Config{}), dailyOrder())
	var running sync.WaitGroup
	var seen sync.Map
	for range 16 {
		s := f.dial()
		running.Go(func() {
			s.send("SETNX order:20270301 1\r\n")
			got := s.reply()
			if got == ":0" {
				s.send("INCR order:20270301\r\n")
				got = s.reply()
			}
			if _, twice := seen.LoadOrStore(got, nil); twice || got[0] != ':' {
				t.Errorf("a caller got %q", got)
			}
		})
	}
	running.Wait()
	if _, found := seen.Load(":1"); !found {
		t.Error("no caller got the first number")
	}
}

func TestADatedKeyNeedsTheRightsToItsSequence(t *testing.T) {
	const admin = "the-admin-token-of-this-test"
	f := start(t, onMarch1(node.Config{AdminToken: admin, RedisCreate: true}), dailyOrder())
	f.cluster.CreateToken(t, "app", 0, "order")
	f.cluster.CreateToken(t, "keys", 0, "order:*")
	f.cluster.CreateToken(t, "other", 0, "other")
	f.dial().play(`
		AUTH app => +OK
		SET order:20270301 0 EX 60 => +OK
		INCR order:20270301 => :1
		EXPIRE order:20270301 60 => :1
		INCR order:20270301 => :2
		SET order:20270301 100 => -NOPERM …
		SETNX order:20270302 1000 => :1
		AUTH keys => +OK
		INCR order:20270301 => -NOPERM …
		GET order:20270301 => $-1
		AUTH other => +OK
		INCR order:20270301 => -NOPERM …
		INCR order:20270230 => -NOPERM …
		EXPIRE order:20270301 60 => -REFUSED …
		RESET => +RESET
		INCR order:20270301 => -NOAUTH …
		EXPIRE order:20270301 60 => -NOAUTH …
		AUTH app => +OK
		INCR order:20270301 => :3`)
}

func TestANameAloneGivesFinishedIDsOrARefusal(t *testing.T) {
	start(t, onMarch1(node.Config{}), dailyOrder(), formatted("bill"),
		ordered("shop", func(d *ids.Definition) { d.Scoped = true }),
		ordered("text", func(d *ids.Definition) { d.TextFormat = "INV-{n}" }),
		ordered("digits", func(d *ids.Definition) { d.TextFormat, d.Max = "9{n:3}", 999 }),
		ordered("shards", func(d *ids.Definition) { d.Shards = 16 }),
	).dial().play(`
		INCR order => -REFUSED sequence "order" resets daily, and has no format of digits that shows the period, so its numbers repeat: use a dated key, order:YYYYMMDD
		GET order => -REFUSED sequence "order" has series…
		SET order 5 => -REFUSED …
		EXISTS order => :1
		INCR shop => -REFUSED sequence "shop" is scoped…
		INCR text => -REFUSED sequence "text" has a format whose IDs are not integers…
		INCRBY text 0 => -REFUSED …
		INCR digits => :9001
		INCRBY digits 2 => -REFUSED …
		GET digits => -REFUSED …
		INCR bill => :202703010001
		INCRBY bill 2 => -REFUSED …
		INCR shards => :17
		INCRBY shards 2 => -REFUSED …
		GET shards => -REFUSED …
		INCR order:20270301 => :1`)
}

func TestAReadTokenReadsEveryKindOfKey(t *testing.T) {
	f := start(t, onMarch1(node.Config{AdminToken: "a-long-token-for-the-admin"}), dailyOrder(), ids.DefineCounter("plain"), ids.DefineCounter("secret"))
	f.cluster.CreateTokenWithRole(t, "board", idraftv1.TokenRole_TOKEN_ROLE_READ, "order", "plain", "missing")
	_, err := f.cluster.Client.Sequence("order").NextN(t.Context(), 7)
	must.Succeed(t, err)
	f.dial().play(`
		AUTH board => +OK
		GET order:20270301 => 7
		EXISTS plain order:20270301 missing => :2
		TTL plain => :-1
		EXISTS secret => -NOPERM …
		INCR order:20270301 => -NOPERM …
		INCR plain => -NOPERM …
		SET plain 5 => -NOPERM …`)
}
