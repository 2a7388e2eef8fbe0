package fsm

import "github.com/idraft/idraft/ids"

// A request key of a sequence with a ledger is held twice: by its queue for the key retention,
// and by its span until that is trimmed. Its record goes when both have let go.

// keyInLedger is what the record of a request key holds of the ledger.
type keyInLedger struct {
	// serial is that of the key's span, or 0 once that is trimmed.
	serial uint64
	// expired is whether the key has left its queue.
	expired bool
	// void is whether one of its numbers is void.
	void bool
}

func keyInLedgerFields(c *codec, k *keyInLedger) {
	number(c, &k.serial)
	flag(c, &k.expired)
	flag(c, &k.void)
}

// errVoidKey is the answer to a request key that has a void number.
func errVoidKey(s *Sequence, scope, key string) error {
	return ids.ErrConflict.Errorf("request key %q of %s was given a number that is now void, and a void number is never issued again: use a new key for a new number",
		key, s.SeriesName(ids.Series{Scope: scope}))
}

// findKeyOf is findKey for a span's request key, and returns the key of its record. After a merge
// that record may be of another span, to which another history gave the same request key.
func (t *txn) findKeyOf(name string, p *span, kept *grantedRange) (key []byte, found bool) {
	stored, found := t.findKey(name, p.series.Scope, p.key, kept)
	return rangeKey(name, stored), found
}

// expireKey drops the record of a request key that has left its queue, unless a span holds it.
func (t *txn) expireKey(s *Sequence, key []byte) {
	var kept grantedRange
	if !s.Ledger || !t.get(key, &kept) || kept.ledger.serial == 0 {
		t.delete(key)
		return
	}
	kept.ledger.expired = true
	t.put(key, &kept)
}

// trimKey drops the record of a trimmed span's request key, unless its queue holds it.
func (t *txn) trimKey(name string, p *span) {
	var kept grantedRange
	switch key, found := t.findKeyOf(name, p, &kept); {
	case !found || kept.ledger.serial != p.serial:
	case kept.ledger.expired:
		t.delete(key)
	default:
		kept.ledger.serial = 0
		t.put(key, &kept)
	}
}
