package alloc

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/ids"
)

// withCeiling runs test in virtual time on a window with a ceiling. lift stores a record that
// takes the ceiling away.
func withCeiling(t *testing.T, ceiling ids.Position, test func(t *testing.T, r *fixture, lift func())) {
	synctest.Test(t, func(t *testing.T) {
		r := newFixture(t, large)
		record, stored := context.WithCancel(context.Background())
		r.limit, r.record = ceiling, record
		test(t, r, func() {
			r.limit = 0
			stored()
			synctest.Wait()
		})
	})
}

func TestARequestPastTheCeilingWaitsForTheNextRecord(t *testing.T) {
	withCeiling(t, 100, func(t *testing.T, r *fixture, lift func()) {
		r.wantRange(r.serve(Request{Count: 90}), 0, 90)
		wait := r.ask(Request{Count: 20})
		time.Sleep(ceilingWait / 2)
		if r.wantWaiting(wait); r.proposed != nil || r.wanted != 110 {
			t.Fatalf("the window has proposed %+v, and wants a ceiling of %d", r.proposed, r.wanted)
		}
		lift()
		r.commit()
		r.wantRange(wait, 90, 20)
	})
}

func TestOnlyRequestsPastTheCeilingAreRefusedWhileTheRecordIsOverdue(t *testing.T) {
	withCeiling(t, 100, func(_ *testing.T, r *fixture, lift func()) {
		r.wantRange(r.serve(Request{Count: 90}), 0, 90)
		tooLarge, behind := r.ask(Request{Count: 20}), r.ask(Request{Count: 4})
		time.Sleep(ceilingWait)
		synctest.Wait()
		r.wantRefused(tooLarge, ids.ErrUnavailable)
		r.commit()
		r.wantRange(behind, 90, 4)
		r.wantRange(r.serve(Request{Count: 20, Refill: true}), 94, 3)
		r.wantRange(r.serve(Request{Count: 3}), 97, 3)
		r.wantRefused(r.ask(Request{Count: 1, Refill: true}), ids.ErrUnavailable)
		lift()
		r.wantRange(r.serve(Request{Count: 20}), 100, 20)
	})
}

func TestTheArchiveDoesNotHoldOnToAnEvictedWindow(t *testing.T) {
	withCeiling(t, 100, func(t *testing.T, r *fixture, _ func()) {
		tooLarge := r.ask(Request{Count: 200})
		time.Sleep(ceilingWait)
		synctest.Wait()
		r.wantRefused(tooLarge, ids.ErrUnavailable)
		if r.proposed != nil {
			r.commit()
		}
		if evicted, waited := r.evict(false), r.pending.stopWaiting(); !evicted || waited {
			t.Errorf("evicted: %v; still waiting for the record: %v", evicted, waited)
		}
	})
}

func TestRefusalsAndFailoversLeaveMostOfTheHeadroom(t *testing.T) {
	withCeiling(t, 1000, func(t *testing.T, r *fixture, _ func()) {
		for range 5 {
			r.answer(r.serve(Request{Count: 1}))
			tooLarge := r.ask(Request{Count: 1000})
			time.Sleep(ceilingWait)
			synctest.Wait()
			r.wantRefused(tooLarge, ids.ErrUnavailable)
			r.failOver()
		}
		if r.state.Mark > 500 {
			t.Errorf("five IDs and five failovers have moved the mark to %d of 1000", r.state.Mark)
		}
	})
}
