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

func TestUpdateTokenChangesTheRole(t *testing.T) {
	m := newMachine(t)
	m.commit(&PutToken{Token{Name: "app", Hash: "h", Patterns: []string{"a"}}})
	for _, step := range []struct {
		role        Role
		given, want []string
	}{
		{RoleRead, nil, []string{"a"}},
		{RoleAdmin, nil, nil},
		{RoleManage, nil, []string{"*"}},
		{RoleAdmin, nil, nil},
		{RoleAllocate, []string{"b"}, []string{"b"}},
	} {
		m.commit(&UpdateToken{Name: "app", Role: &step.role, Patterns: step.given})
		if got, _ := m.Token("h"); got.Role != step.role || !slices.Equal(got.Patterns, step.want) {
			t.Fatalf("after %+v: got %+v", step, got)
		}
	}
	m.wantRefused(&UpdateToken{Name: "app", Role: new(RoleAdmin), Patterns: []string{"a"}}, ids.ErrInvalid, "admin")
	m.wantRefused(&UpdateToken{Name: AnonymousName, Role: new(RoleRead)}, ids.ErrInvalid, "shares only")
}

func TestOnlyTheNewRolesNeedANewVersion(t *testing.T) {
	for role, want := range map[Role]Version{RoleAllocate: FirstVersion, RoleAdmin: FirstVersion, RoleRead: 2, RoleManage: 2} {
		if got := Needs(&PutToken{Token{Role: role}}).Since; got != want {
			t.Errorf("role %d needs version %d, want %d", role, got, want)
		}
	}
}

func TestRoleEncodingsArePinned(t *testing.T) {
	for want, cmd := range map[string]Command{
		"\x01n\x01h\x00\x00\x00\x00\x00\x05roles\x02": &PutToken{Token{Name: "n", Hash: "h", Role: RoleRead}},
		"\x01n\x00\x00\x00\x00\x00\x05roles\x01\x03":  &UpdateToken{Name: "n", Role: new(RoleManage)},
	} {
		read := commands[cmd.opcode()].blank()
		if err := decode([]byte(want), read); string(encode(cmd)) != want || err != nil || !reflect.DeepEqual(read, cmd) {
			t.Errorf("%+v is written as %q, and %q is read as %+v, %v", cmd, encode(cmd), want, read, err)
		}
	}
}
