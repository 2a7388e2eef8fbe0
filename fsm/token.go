package fsm

import "github.com/idraft/idraft/ids"

// Token is the rights that a secret gives. The secret itself never reaches the log.
type Token struct {
	Name string
	// Hash is the digest of the secret.
	Hash     string
	Admin    bool
	Patterns []string
	Rate     int64
	Created  Millis
}

func (k *Token) fields(c *codec) {
	text(c, &k.Name)
	text(c, &k.Hash)
	flag(c, &k.Admin)
	for i := range length(c, len(k.Patterns)) {
		if c.reading {
			k.Patterns = append(k.Patterns, "")
		}
		text(c, &k.Patterns[i])
	}
	number(c, &k.Rate)
	number(c, &k.Created)
}

// tokenHash is the record that finds a token by its name.
type tokenHash string

func (h *tokenHash) fields(c *codec) { text(c, (*string)(h)) }

func tokenKey(hash string) []byte     { return append([]byte{tableToken}, hash...) }
func tokenNameKey(name string) []byte { return append([]byte{tableTokenName}, name...) }

// PutToken stores a token, or sets the rights of one with the same name and hash.
type PutToken struct{ Token Token }

func (*PutToken) opcode() opcode      { return opPutToken }
func (cmd *PutToken) fields(c *codec) { cmd.Token.fields(c) }

func (cmd *PutToken) apply(t *txn) Result {
	token := cmd.Token
	var old Token
	switch hash := tokenHash(token.Hash); {
	case t.get(tokenKey(token.Hash), &old):
		if old.Name != token.Name {
			return Result{Err: ids.ErrExists.Errorf("token %q has the same secret", old.Name)}
		}
		token.Created = old.Created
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
