package fsm

import (
	"cmp"

	"github.com/idraft/idraft/ids"
)

// Role says what a token may do. The values are stored.
type Role uint8

// The roles. Package auth gives them their meaning.
const (
	RoleAllocate Role = iota
	RoleAdmin
	RoleRead
	RoleManage
)

// RolesFeature is the roles read and manage, and a change of role.
var RolesFeature = Feature{Name: "roles", Since: 2}

// Token is the rights that a secret gives. The secret itself never reaches the log.
type Token struct {
	Name string
	// Hash is the digest of the secret.
	Hash     string
	Role     Role
	Patterns []string
	Rate     int64
	Created  Millis
	Shares   Shares
}

func (k *Token) fields(c *codec) {
	text(c, &k.Name)
	text(c, &k.Hash)
	admin := k.Role == RoleAdmin
	if flag(c, &admin); c.reading && admin {
		k.Role = RoleAdmin
	}
	texts(c, &k.Patterns)
	number(c, &k.Rate)
	number(c, &k.Created)
}

func (k *Token) optionalFields(c *codec) {
	optional(c, SharesFeature, &k.Shares, sharesFields)
	// The first release knows an admin by the flag, and takes any other token for RoleAllocate.
	// It refuses this field, and so never lets a reader allocate.
	if k.Role != RoleAdmin {
		optional(c, RolesFeature, &k.Role, number)
	}
}

// tokenHash is the record that finds a token by its name.
type tokenHash string

func (h *tokenHash) fields(c *codec) { text(c, (*string)(h)) }

func tokenKey(hash string) []byte     { return append([]byte{tableToken}, hash...) }
func tokenNameKey(name string) []byte { return append([]byte{tableTokenName}, name...) }

// PutToken stores a token, or sets the rights of one with the same name and hash. That one
// keeps each share that the command does not set, since its sender may know nothing of shares.
type PutToken struct{ Token Token }

func (*PutToken) opcode() opcode              { return opPutToken }
func (cmd *PutToken) fields(c *codec)         { cmd.Token.fields(c) }
func (cmd *PutToken) optionalFields(c *codec) { cmd.Token.optionalFields(c) }

func (cmd *PutToken) apply(t *txn) Result {
	token := cmd.Token
	var old Token
	switch hash := tokenHash(token.Hash); {
	case t.get(tokenKey(token.Hash), &old):
		if old.Name != token.Name {
			return Result{Err: ids.ErrExists.Errorf("token %q has the same secret", old.Name)}
		}
		token.Created = old.Created
		token.Shares = Shares{Workers: cmp.Or(token.Shares.Workers, old.Shares.Workers), Keys: cmp.Or(token.Shares.Keys, old.Shares.Keys)}
	case t.get(tokenNameKey(token.Name), new(tokenHash)):
		return Result{Err: ids.ErrExists.Errorf("token %q already exists: revoke it first, or choose another name", token.Name)}
	case t.meta.tokens >= t.limits.tokens:
		return Result{Err: ids.ErrLimit.Errorf("the cluster holds its limit of %d tokens", t.limits.tokens)}
	default:
		t.meta.tokens++
		token.Created = t.entryTime
		t.put(tokenNameKey(token.Name), &hash)
	}
	t.put(tokenKey(token.Hash), &token)
	return Result{}
}

// UpdateTokenFeature is [UpdateToken].
var UpdateTokenFeature = Feature{Name: "token update", Since: SharesFeature.Since}

// UpdateToken changes those rights of a token that are not nil or empty here. With
// [AnonymousName] it changes the shares of the callers without a token.
type UpdateToken struct {
	Name          string
	Patterns      []string
	Rate          *int64
	Workers, Keys *Share
	Role          *Role
}

func (*UpdateToken) opcode() opcode { return opUpdateToken }

func (cmd *UpdateToken) fields(c *codec) {
	text(c, &cmd.Name)
	texts(c, &cmd.Patterns)
	pointer(c, &cmd.Rate, number)
	pointer(c, &cmd.Workers, shareFields)
	pointer(c, &cmd.Keys, shareFields)
}

func (cmd *UpdateToken) optionalFields(c *codec) {
	optional(c, RolesFeature, &cmd.Role, func(c *codec, role **Role) { pointer(c, role, number) })
}

func (cmd *UpdateToken) apply(t *txn) Result {
	token, found := t.tokenNamed(cmd.Name)
	role := *cmp.Or(cmd.Role, &token.Role)
	switch {
	case !found:
		return Result{Err: ids.ErrNotFound.Errorf("there is no token %q: see `idraft token list`", cmd.Name)}
	case cmd.Name == AnonymousName && (cmd.Patterns != nil || cmd.Rate != nil || cmd.Role != nil):
		return Result{Err: ids.ErrInvalid.Errorf("callers without a token have shares only: they have no role or rate, and each node's --anonymous names their sequences")}
	case role == RoleAdmin && cmd.Patterns != nil:
		return Result{Err: ids.ErrInvalid.Errorf("an admin token cannot be limited to some sequences")}
	case cmd.Patterns != nil:
		token.Patterns = cmd.Patterns
	case role == RoleAdmin:
		token.Patterns = nil
	case token.Role == RoleAdmin: // it keeps all the sequences, which now takes a pattern
		token.Patterns = []string{"*"}
	}
	token.Role, token.Rate = role, *cmp.Or(cmd.Rate, &token.Rate)
	token.Shares = Shares{Workers: *cmp.Or(cmd.Workers, &token.Shares.Workers), Keys: *cmp.Or(cmd.Keys, &token.Shares.Keys)}
	if cmd.Name == AnonymousName {
		t.meta.Anonymous = token.Shares
	} else {
		t.put(tokenKey(token.Hash), &token)
	}
	return Result{}
}

func (t *txn) tokenNamed(name string) (token Token, found bool) {
	if name == AnonymousName {
		return t.tokenOf(Anonymous)
	}
	var hash tokenHash
	found = t.get(tokenNameKey(name), &hash) && t.get(tokenKey(string(hash)), &token)
	return token, found
}

// TokenNamed returns the token with that name. For [AnonymousName] it has only the shares.
func (f *FSM) TokenNamed(name string) (token Token, found bool) {
	err := f.view(func(t *txn) { token, found = t.tokenNamed(name) })
	return token, found && err == nil
}

// RevokeToken deletes a token, or answers [ids.ErrNotFound].
type RevokeToken struct{ Name string }

func (*RevokeToken) opcode() opcode      { return opRevokeToken }
func (cmd *RevokeToken) fields(c *codec) { text(c, &cmd.Name) }

func (cmd *RevokeToken) apply(t *txn) Result {
	var hash tokenHash
	if !t.get(tokenNameKey(cmd.Name), &hash) {
		return Result{Err: ids.ErrNotFound.Errorf("there is no token %q", cmd.Name)}
	}
	t.delete(tokenNameKey(cmd.Name))
	t.delete(tokenKey(string(hash)))
	t.meta.tokens--
	return Result{}
}

// Token returns the token whose secret has that hash.
func (f *FSM) Token(hash string) (token Token, found bool) {
	err := f.view(func(t *txn) { found = t.get(tokenKey(hash), &token) })
	return token, found && err == nil
}

// Tokens returns up to limit tokens whose names sort after the given one.
func (f *FSM) Tokens(after string, limit int) (page []Token, err error) {
	err = f.view(func(t *txn) {
		for key, stored := range t.scan([]byte{tableTokenName}, append(tokenNameKey(after), 0)) {
			var hash tokenHash
			var token Token
			if len(page) == limit || !t.decodeRecord(key, stored, &hash) || !t.get(tokenKey(string(hash)), &token) {
				return
			}
			page = append(page, token)
		}
	})
	return page, err
}
