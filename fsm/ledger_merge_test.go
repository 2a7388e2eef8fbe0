package fsm

import (
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/ids"
)

func TestMergeAddsTheRowsAndVoidsOfAMemberThatWasAhead(t *testing.T) {
	a, b := fork(t, createLedger("a"), sale("shared", 2, 1))
	b.commit(cancel(1, "typo"), sale("ahead", 1, 2), sale("void", 1, 2), cancel(4, "late"), createLedger("b"), grant("b", "k"))
	m, notes := merge(a, b)
	if notes != "" || m.Meta().LedgerBytes != b.Meta().LedgerBytes {
		t.Errorf("%d bytes, want %d, and the notes %q", m.Meta().LedgerBytes, b.Meta().LedgerBytes, notes)
	}
	m.wantSpan(sale("ahead", 1, 3), 2, 3)
	m.wantRefused(sale("shared", 2, 3), ids.ErrConflict, "now void")
	m.wantRefused(sale("void", 1, 3), ids.ErrConflict, "now void")
	m.commit(sale("new", 1, 3), grant("b", "new"))
	m.wantLedger("a", "1 shared (typo); 2 shared; 3 ahead; 4 void (late); 5 new")
	m.wantLedger("b", "1 k; 2 new")
}

func TestMergeShowsANumberThatTwoHistoriesIssued(t *testing.T) {
	a, b := fork(t, createLedger("a"), sale("shared", 1, 1))
	a.commit(sale("ours", 1, 2))
	b.commit(sale("theirs", 2, 2))
	m, notes := merge(a, b)
	if !strings.Contains(notes, "may have been issued twice") {
		t.Errorf("the notes are %q", notes)
	}
	m.commit(cancel(2, "twice"), sale("new", 1, 3))
	m.wantLedger("a", "1 shared; 2 ours (twice); 2 theirs (twice); 3 theirs; 4 new")
	if rows, err := m.RowsOfNumber(m.ledger("a"), Number{Position: 1}, auditor); len(rows) != 2 {
		t.Errorf("number 2 has the rows %q, %v", summary(rows), err)
	}
	if m.trim(Always.To, nil); m.Meta().LedgerBytes != 0 {
		t.Errorf("an empty ledger counts %d bytes", m.Meta().LedgerBytes)
	}
}

func TestMergeKnowsAGrantThatOneMemberReplayedWithoutItsKey(t *testing.T) {
	for _, doubter := range []int{0, 1} {
		a, b := fork(t, createLedger("a"))
		members := []*machine{a, b}
		members[doubter].ReplayUncommitted(slices.Values([]*raft.Log{members[doubter].nextLog(sale("k", 2, 1))}))
		sure := members[1-doubter]
		sure.commit(sale("k", 2, 1))
		m, notes := merge(a, b)
		if m.wantLedger("a", "1 k; 2 k"); notes != "" || m.Meta().LedgerBytes != sure.Meta().LedgerBytes {
			t.Errorf("%d bytes, want %d, and the notes %q", m.Meta().LedgerBytes, sure.Meta().LedgerBytes, notes)
		}
		m.wantSpan(sale("k", 2, 2), 0, 2)
	}
}

func TestAKeyThatComesBackAfterItsNumberWasVoidedIsRefused(t *testing.T) {
	keyless, sure := fork(t, createLedger("a"))
	keyless.ReplayUncommitted(slices.Values([]*raft.Log{keyless.nextLog(sale("k", 2, 1))}))
	sure.commit(sale("k", 2, 1))
	keyless.commit(cancel(2, "no such invoice"))
	m, _ := merge(keyless, sure)
	m.wantRefused(sale("k", 2, 2), ids.ErrConflict, "now void")
}

func TestMergeBringsBackATrimmedRowButNotItsKey(t *testing.T) {
	a, b := fork(t, createLedger("a"), sale("old", 1, 1))
	a.commit(cancel(1, "typo"))
	a.trim(2, nil)
	a.expireAllKeys()
	m, notes := merge(a, b)
	if m.wantLedger("a", "1 old"); !strings.Contains(notes, "trim again") {
		t.Errorf("the notes are %q", notes)
	}
	m.wantSpan(sale("old", 1, 3), 1, 2)
}

func TestMergeKeepsTheRowsOfEachSeries(t *testing.T) {
	a, b := fork(t, withLedger(createDaily("a", ids.Gapless), 1))
	a.commit(&Grant{Name: "a", Series: in("x", march1), Key: "ours", Count: 1})
	b.commit(&Grant{Name: "a", Series: in("y", march1), Key: "theirs", Count: 1})
	m, notes := merge(a, b)
	if m.wantLedger("a", "1 ours; 1 theirs"); notes != "" { // past its limit
		t.Errorf("the notes are %q", notes)
	}
	m.commit(&Update{Definition: withLedger(createDaily("a", ids.Gapless), 10).Definition},
		&Raise{Name: "a", Series: in("y", march1), To: 2}, // ends any hold
		&Grant{Name: "a", Series: in("y", march1), Key: "new", Count: 1})
	m.wantLedger("a", "1 ours; 1 theirs; 2 new")
}

func TestMergeLeavesOutTheLedgerOfAnotherDefinition(t *testing.T) {
	a, b := fork(t)
	a.commit(create("a", ids.Gapless))
	b.commit(createLedger("a"), sale("k", 1, 1))
	if m, notes := merge(a, b); m.Meta().LedgerBytes != 0 || !strings.Contains(notes, "belongs to the other definition") {
		t.Errorf("%d bytes, and the notes %q", m.Meta().LedgerBytes, notes)
	}
}
