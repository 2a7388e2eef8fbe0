package disk

import (
	"testing"

	"github.com/idraft/idraft/internal/must"
)

func TestVoteIsOneWrite(t *testing.T) {
	f := newFixture(t)
	wantVote := func(term uint64, candidate string) {
		t.Helper()
		gotTerm, err := f.Votes().GetUint64([]byte(keyVoteTerm))
		must.Succeed(t, err)
		gotCandidate, err := f.Votes().Get([]byte(keyVoteFor))
		must.Succeed(t, err)
		if gotTerm != term || string(gotCandidate) != candidate {
			t.Fatalf("the vote is for %s in term %d, want %s in term %d", gotCandidate, gotTerm, candidate, term)
		}
	}

	votes := f.Votes()
	must.Succeed(t, votes.SetUint64([]byte(keyVoteTerm), 4))
	must.Succeed(t, votes.Set([]byte(keyVoteFor), []byte("a")))
	must.Succeed(t, votes.SetUint64([]byte(keyVoteTerm), 5))
	f.restart() // before the candidate of term 5 is set
	wantVote(4, "a")

	votes, before := f.Votes(), f.syncs.Load()
	must.Succeed(t, votes.SetUint64([]byte(keyVoteTerm), 5))
	must.Succeed(t, votes.Set([]byte(keyVoteFor), []byte("b")))
	if writes := f.syncs.Load() - before; writes != 1 {
		t.Errorf("a vote took %d writes", writes)
	}
	f.restart()
	wantVote(5, "b")
}

func TestTermSurvivesARestart(t *testing.T) {
	f := newFixture(t)
	must.Succeed(t, f.Votes().SetUint64([]byte(keyTerm), 7))
	f.restart()
	if term, err := f.Votes().GetUint64([]byte(keyTerm)); err != nil || term != 7 {
		t.Errorf("the term is %d, %v, want 7", term, err)
	}
}
