package fsm

import (
	"reflect"
	"slices"
	"testing"

	"github.com/idraft/idraft/ids"
)

func putToken(name, hash string) *PutToken { return &PutToken{Token{Name: name, Hash: hash}} }

func TestTokenIsKeptUntilRevoked(t *testing.T) {
	m := newMachine(t)
	m.commit(putToken("app", "h"))
	want := Token{Name: "app", Hash: "h", Patterns: []string{"orders/*"}, Rate: 5, Created: m.now}
	m.now += 1000
	m.commit(&PutToken{Token{Name: "app", Hash: "h", Patterns: want.Patterns, Rate: want.Rate}})
	m.wantRefused(putToken("app", "other"), ids.ErrExists, "revoke it first")
	m.wantRefused(putToken("other", "h"), ids.ErrExists, "same secret")
	if got, found := m.Token("h"); !found || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}

	m.commit(&RevokeToken{Name: "app"}, putToken("app", "new"))
	if got, found := m.Token("h"); found {
		t.Fatalf("the revoked secret gives %+v", got)
	}
}

func TestTokensArePagedByName(t *testing.T) {
	m := newMachine(t)
	m.commit(putToken("b", "1"), putToken("ab", "2"), putToken("a", "3"))
	for after, want := range map[string][]string{"": {"a", "ab"}, "a": {"ab", "b"}, "ab": {"b"}, "b": nil} {
		page, err := m.Tokens(after, 2)
		if err != nil || !slices.EqualFunc(page, want, func(k Token, name string) bool { return k.Name == name }) {
			t.Errorf("after %q: got %+v, %v; want %q", after, page, err, want)
		}
	}
}
