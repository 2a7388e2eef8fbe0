package disk

import (
	"errors"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/internal/must"
)

func TestEvidenceIsKeptAndChecked(t *testing.T) {
	f := newFixture(t)
	must.Succeed(t, f.SetEvidence([]byte("what n2 has stored")))
	f.restart()
	if data, err := f.Evidence(); err != nil || string(data) != "what n2 has stored" {
		t.Fatalf("got %q, %v", data, err)
	}
	path := f.file(logFile)
	f.close()
	flipBit(t, path, "what n2 has stored")
	must.Succeed(t, f.open())
	if _, err := f.Evidence(); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestRunsAndHoldsOfACompactedLog(t *testing.T) {
	f := newFixture(t)
	for i, term := range []uint64{1, 2, 2, 2, 2, 4, 5, 5} {
		must.Succeed(t, f.Log().StoreLog(&raft.Log{Index: uint64(i + 1), Term: term}))
	}
	must.Succeed(t, f.Log().DeleteRange(1, 2))
	if got, want := f.Runs(1, 7), []Run{{5, 7, 7}, {4, 6, 6}, {2, 3, 5}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if !f.Holds(Position{Term: 4, Index: 6}) || f.Holds(Position{Term: 3, Index: 6}) || f.Holds(Position{Term: 5, Index: 9}) {
		t.Error("Holds does not go by term and index")
	}
	if f.snapshot(15); !f.Holds(Position{Term: 5, Index: 9}) {
		t.Error("Holds overlooks the snapshot")
	}
}
