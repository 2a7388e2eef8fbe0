package alloc

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func refillOf(sequence string, count, ahead int64) DrawRequest {
	return DrawRequest{ListRequest: ListRequest{Sequence: sequence, Count: count, Series: Choice{Made: true}}, Refill: true, Ahead: ahead}
}

func (l testLeader) draw(req DrawRequest) Drawn {
	l.t.Helper()
	drawn, err := l.Draw(l.t.Context(), req)
	must.Succeed(l.t, err)
	return drawn
}

func (l testLeader) wantNoDraw(req DrawRequest, reason ids.Reason) {
	l.t.Helper()
	if drawn, err := l.Draw(l.t.Context(), req); !errors.Is(err, reason) {
		l.t.Fatalf("%+v got %+v, %v; want %q", req, drawn, err, reason)
	}
}

func (d Drawn) count() int64 { return d.Range.Count + int64(max(len(d.Numbers), len(d.Texts))) }

func changed(def ids.Definition, change func(*ids.Definition)) ids.Definition {
	change(&def)
	return def.WithDefaults()
}

func TestARefillSuitsItsSequence(t *testing.T) {
	layout, err := ids.NewLayout("sonyflake", 0, time.Unix(0, 0))
	must.Succeed(t, err)
	const greedy = 1 << 40
	lead(t, func(t *testing.T, l testLeader) {
		for _, c := range []struct {
			def ids.Definition
			// first and greatest are the lengths of a refill with none ahead, and with far too many.
			first, greatest int64
			ranged          bool
			least, most     int64
			maxAge          time.Duration
		}{
			{ids.DefineCounter("plain"), 1000, 10_000_000, true, 1000, (math.MaxInt64 - 1000) / 128, 0},
			{changed(ids.DefineCounter("small"), func(d *ids.Definition) { d.Max = 999 }), 1, 31, true, 0, 7, 0},
			{changed(ids.DefineCounter("scoped"), func(d *ids.Definition) { d.Scoped = true }), 16, 10_000_000, true, 16, (math.MaxInt64 - 16) / 128, 0},
			{changed(ids.DefineCounter("formatted"), func(d *ids.Definition) { d.TextFormat, d.RangeSize = "A{n}", 1<<20 }), 1000, 100_000, false, 1000, 100_000, 0},
			{ids.DefineScrambledBits("scrambled", 62), 1000, 100_000, false, 1000, 100_000, 0},
			{ids.DefineSnowflake("snowflake", layout), 1, 1280, false, 0, 1280, time.Second},
			{ids.DefineUUID("uuid7", 7), 1, 100_000, false, 0, 100_000, time.Second},
			{ids.DefineUUID("uuid4", 4), 1000, 100_000, false, 1000, 100_000, 0},
		} {
			l.create(c.def)
			req := refillOf(c.def.Name, 1, 0)
			if c.def.Scoped {
				req.Series.Scope = "north"
			}
			first := l.draw(req)
			var maxAge time.Duration
			if first.Runway.MaxAge != nil {
				maxAge = *first.Runway.MaxAge
			}
			if first.count() != c.first || (first.Range.Count > 0) != c.ranged || first.Runway.Least != c.least || first.Runway.Most != c.most || maxAge != c.maxAge {
				t.Errorf("%s: the first refill has %d IDs, the range %v and the limits %+v, for %v", c.def.Name, first.count(), first.Range, first.Runway, maxAge)
			}
			req.Ahead = greedy
			if count := l.draw(req).count(); count != c.greatest {
				t.Errorf("%s: a greedy refill has %d IDs, want %d", c.def.Name, count, c.greatest)
			}
		}
	})
}

func TestARefillTakesNothingOfASequenceWithAnOrder(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		for _, mode := range []ids.Mode{ids.Ordered, ids.Gapless} {
			if drawn := l.draw(refillOf(mode.String(), 5, 100)); drawn.count() != 0 || drawn.Runway != nil || drawn.Definition.Mode != mode {
				t.Errorf("a refill of %v gave %+v", mode, drawn)
			}
			exact := DrawRequest{ListRequest: ListRequest{Sequence: mode.String(), Count: 1, Key: "made up"}, KeyOptional: true}
			want := map[ids.Mode][2]int64{ids.Ordered: {1, 2}, ids.Gapless: {1, 1}}[mode]
			if got := [2]int64{l.draw(exact).Numbers[0], l.draw(exact).Numbers[0]}; got != want {
				t.Errorf("a call on %v and its retry gave %v, want %v", mode, got, want)
			}
		}
		l.wantNoDraw(DrawRequest{ListRequest: ListRequest{Sequence: "ordered", Count: 1, Key: "chosen"}}, ids.ErrInvalid)
	})
}

func TestACallerThatNeedsSeveralIDsGetsAllOrNone(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.create(changed(ids.DefineCounter("small"), func(d *ids.Definition) { d.Max = 50 }))
		l.wantNoDraw(refillOf("small", 51, 0), ids.ErrExhausted)
		if got := l.draw(refillOf("small", 50, 1000)).Range; got != (ids.Range{First: 1, Count: 50, Increment: 1}) {
			t.Errorf("got %+v, want all 50", got)
		}
	})
}

func TestAskingTextForANumberCostsNoID(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.create(changed(ids.DefineCounter("bills"), func(d *ids.Definition) { d.Mode, d.TextFormat = ids.Gapless, "INV-{n}" }))
		req := DrawRequest{ListRequest: ListRequest{Sequence: "bills", Count: 1, Key: "a"}, Numeric: true}
		l.wantNoDraw(req, ids.ErrInvalid)
		req.Key, req.Numeric = "b", false
		if got := l.draw(req).Texts[0]; got != "INV-1" {
			t.Errorf("got %s", got)
		}
	})
}

func TestARefillLastsUntilItsPeriodEnds(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.setClock("2027-03-01T23:00:00Z")
		l.create(changed(ids.DefineCounter("tickets"), func(d *ids.Definition) { d.Reset = ids.Daily }))
		req := refillOf("tickets", 1, 500)
		if today := l.draw(req); today.Period.First != 2027_03_01 || today.count() != 501 || today.Runway.MaxAge.Round(time.Second) != time.Hour {
			t.Errorf("today's refill is %+v, for %v", today, *today.Runway.MaxAge)
		}
		req.Series.Date = 2027_02_28
		if past := l.draw(req); past.count() != 1 || *past.Runway.MaxAge != 0 || past.Runway.Most != 0 {
			t.Errorf("yesterday's refill is %+v, with the limits %+v", past, past.Runway)
		}
	})
}

func TestADrawIsRefusedToAClientThatHasSeenMore(t *testing.T) {
	lead(t, func(_ *testing.T, l testLeader) {
		l.create(ids.DefineScrambledBits("scrambled", 40))
		for _, req := range []DrawRequest{
			refillOf("unique", 1, 0), refillOf("scrambled", 1, 0),
			{ListRequest: ListRequest{Sequence: "ordered", Count: 1}},
			{ListRequest: ListRequest{Sequence: "gapless", Count: 1, Key: "a"}},
		} {
			req.Seen = l.draw(req).Seen + 1
			if req.Key != "" {
				req.Key = "b"
			}
			l.wantNoDraw(req, ids.ErrBackwards)
			req.Seen--
			l.draw(req)
		}
	})
}
