package ids

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func layoutOf(t *testing.T, fields string) Layout {
	t.Helper()
	l, err := NewLayout(fields, 0, time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestRandomLayoutsEncodeAndDecode(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		var fields []string
		left := 64
		for i, name := range []string{"worker", "sequence", "datacenter", "rollback"} {
			if bits := 1 + r.IntN([]int{20, 20, 10, maxRollbackBits}[i]); i < 2 || r.IntN(2) == 0 {
				fields, left = append(fields, fmt.Sprintf("%s:%d", name, bits)), left-bits
			}
		}
		r.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
		text := fmt.Sprintf("time:%d,%s", left-r.IntN(left-1), strings.Join(fields, ","))
		l, err := NewLayout(text, time.Duration(1+r.IntN(60_000))*time.Millisecond, time.UnixMilli(r.Int64N(2e12)))
		if err != nil || l.Fields() != text {
			t.Fatalf("%s gives %v, %v", text, l, err)
		}
		for _, below := range []func(int64) int64{r.Int64N, r.Int64N, func(n int64) int64 { return n - 1 }} {
			want := Parts{Tick(below(int64(l.Ticks()))), Worker(below(int64(l.Workers()))), below(l.sequence.size()), below(l.rollback.size())}
			id := l.Encode(want)
			if got, err := l.Decode(id); err != nil || got != want || l.TickAt(l.Time(want.Tick)) != want.Tick {
				t.Fatalf("%v: %+v gives %d, which gives %+v, %v", l, want, id, got, err)
			}
		}
	}
}

func TestNamedLayouts(t *testing.T) {
	for name, want := range map[string]string{
		"twitter":   "2010-11-04 to 2080, 1024 workers, 4096000/s, 63 bits",
		"discord":   "2015-01-01 to 2084, 1024 workers, 4096000/s, 63 bits",
		"sonyflake": "2014-09-01 to 2188, 65536 workers, 25600/s, 63 bits",
		"baidu":     "2016-05-19 to 2024, 4194304 workers, 8192/s, 63 bits",
		"js53":      "2025-01-01 to 2112, 128 workers, 25600/s, 53 bits",
	} {
		l := layoutOf(t, name)
		got := fmt.Sprintf("%s to %d, %d workers, %.0f/s, %d bits",
			l.Epoch().Format(time.DateOnly), l.End().Year(), l.Workers(), l.Rate(), len(fmt.Sprintf("%b", l.Max())))
		if got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestKnownTwitterID(t *testing.T) {
	l := layoutOf(t, "twitter")
	p, err := l.Decode(1050118621198921728)
	if err != nil || l.Time(p.Tick).Format(time.RFC3339Nano) != "2018-10-10T20:19:24.211Z" || p.Worker != 347 || p.Sequence != 0 {
		t.Errorf("got %+v, %v", p, err)
	}
	if first, last, err := l.Datacenter(10); first != 320 || last != 351 || err != nil {
		t.Errorf("datacenter 10 is %d-%d, %v", first, last, err)
	}
}

func TestLayoutRefusals(t *testing.T) {
	for fields, want := range map[string]string{
		"":                              "unknown layout",
		"time:41,shard:3":               "unknown field",
		"time:41,worker:3,worker:3":     "twice",
		"time:41,worker:0,sequence:1":   "needs a width",
		"time:43,worker:10,sequence:12": "does not fit",
		"time:41,sequence:12":           "needs the fields",
		"worker:10,time:41,sequence:12": "must be the first",

		"time:41,rollback:5,worker:1,sequence:1": "up to 4 bits",
	} {
		_, err := NewLayout(fields, 0, time.Time{})
		wantInvalid(t, err, want)
	}
	for _, tick := range []time.Duration{-time.Second, 1500 * time.Microsecond, time.Hour} {
		_, err := NewLayout("twitter", tick, time.Time{})
		wantInvalid(t, err, "the tick must")
	}
	_, err := NewLayout("twitter", 0, time.UnixMilli(-1))
	wantInvalid(t, err, "the epoch must")

	l := layoutOf(t, "js53")
	for _, id := range []int64{-1, 1 << 53} {
		_, err = l.Decode(id)
		wantInvalid(t, err, "is no ID")
	}
	for at, want := range map[time.Time]error{l.Epoch().Add(-1): ErrConflict, l.Epoch(): nil, l.End().Add(-1): nil, l.End(): ErrExhausted} {
		if err := l.CheckTime(at); !errors.Is(err, want) {
			t.Errorf("at %v: got %v, want %v", at, err, want)
		}
	}
}

func TestAForeignLayoutCannotBeMinted(t *testing.T) {
	for _, fields := range []string{"worker:10,time:41,sequence:12", "time:48,sequence:16", "time:41,rollback:5,worker:5,sequence:12"} {
		l, err := NewForeignLayout(fields, 0, time.Time{})
		if err != nil {
			t.Fatal(err)
		}
		if err := DefineSnowflake("s", l).Validate(); !errors.Is(err, ErrInvalid) {
			t.Errorf("%s: got %v", fields, err)
		}
	}
}
