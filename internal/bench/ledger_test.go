package bench

import (
	"testing"

	"github.com/idraft/idraft/ids"
)

func TestLedgersCountOverlaps(t *testing.T) {
	a, b := newLedger(8), newLedger(8)
	a.add(0, ids.Range{First: 1, Count: 10, Increment: 1})
	a.add(0, ids.Range{First: 21, Count: 3, Increment: 2})
	b.add(0, ids.Range{First: 9, Count: 4, Increment: 1})
	b.add(0, ids.Range{First: 22, Count: 3, Increment: 2})
	b.add(0, single(3))
	if got := duplicates([]*ledger{&a, &b}); got != 3 {
		t.Errorf("%d duplicates, want 3", got)
	}
}

func TestFullLedgersSampleTheSameIDs(t *testing.T) {
	odd, even, again := newLedger(1000), newLedger(1000), newLedger(1000)
	for id := int64(0); id < 100_000; id += 2 {
		even.add(0, single(id))
		odd.add(0, single(id+1))
		if id > 50_000 {
			again.add(0, single(id))
		}
	}
	if even.mask == 0 || cap(even.spans) != 1000 {
		t.Errorf("mask %b with room for %d", even.mask, cap(even.spans))
	}
	if duplicates([]*ledger{&even, &odd}) != 0 || duplicates([]*ledger{&even, &again}) == 0 {
		t.Error("the sample made up duplicates or missed them all")
	}
}

func TestContiguousAndStuckIDsNeedNoSample(t *testing.T) {
	rising, stuck := newLedger(8), newLedger(8)
	for id := range int64(1000) {
		rising.add(0, single(id))
		stuck.add(1, single(7))
	}
	if got := duplicates([]*ledger{&rising, &stuck}); got != 999 || rising.mask|stuck.mask != 0 {
		t.Errorf("%d duplicates, masks %b and %b", got, rising.mask, stuck.mask)
	}
}
