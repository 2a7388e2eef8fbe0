package fsm

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/idraft/idraft/ids"
)

// voidRecord says that one number of a span is void. Its key is the span's and then the position.
type voidRecord struct {
	Stamp
	reason string
}

func (v *voidRecord) fields(c *codec) {
	stampFields(c, &v.Stamp)
	text(c, &v.reason)
}

// size returns what the record counts against [MaxLedgerBytes].
func (v *voidRecord) size(name string) int64 {
	return int64(recordOverhead + len(name) + len(v.Token) + len(v.reason))
}

func voidKey(name string, serial uint64, at ids.Position) []byte {
	return binary.BigEndian.AppendUint64(spanKey(name, serial), uint64(at))
}

// voids yields the void numbers of a span in order, from a position on.
func (t *txn) voids(name string, serial uint64, from ids.Position) iter.Seq2[ids.Position, voidRecord] {
	return func(yield func(ids.Position, voidRecord) bool) {
		prefix := spanKey(name, serial)
		for key, stored := range t.scan(prefix, voidKey(name, serial, from)) {
			var void voidRecord
			if !t.decodeRecord(key, stored, &void) || !yield(ids.Position(binary.BigEndian.Uint64(key[len(prefix):])), void) {
				return
			}
		}
	}
}

// stands reports whether a position of a span was issued and is not void.
func (t *txn) stands(name string, p *span, at ids.Position) bool {
	return p.skipped == notSkipped && !t.get(voidKey(name, p.serial, at), new(voidRecord))
}

// putVoid voids a number that stands.
//
// Invariant: a request key never gets a void number again. So the key's own record is marked
// too, which outlives a trim for as long as the key is honoured.
func (t *txn) putVoid(name string, p *span, at ids.Position, void voidRecord) {
	t.put(voidKey(name, p.serial, at), &void)
	t.meta.LedgerBytes += void.size(name)
	var kept grantedRange
	if key, found := t.findKeyOf(name, p, &kept); found && kept.period == p.series.Period && kept.from <= at && at < kept.to {
		kept.ledger.void = true
		t.put(key, &kept)
	}
}

// Void marks a number as void, in an open or a closed period. If it is void already, nothing changes.
type Void struct {
	Name string
	// Number must name its period, if the sequence resets.
	Number Number
	Reason string
	Stamp  Stamp
	// Admin allows a number that was issued to another token than the stamp's.
	Admin bool
}

func (*Void) opcode() opcode { return opVoid }

func (cmd *Void) fields(c *codec) {
	text(c, &cmd.Name)
	seriesFields(c, &cmd.Number.Series)
	number(c, &cmd.Number.Position)
	text(c, &cmd.Reason)
	stampFields(c, &cmd.Stamp)
	flag(c, &cmd.Admin)
}

func (cmd *Void) apply(t *txn) Result {
	s, err := t.ledgerOf(cmd.Name)
	if err != nil {
		return Result{Err: err}
	}
	id, at, viewer := cmd.Number.Series, cmd.Number.Position, Viewer{Token: cmd.Stamp.Token, Admin: cmd.Admin}
	if s.Reset != ids.Never && id.Period == 0 {
		return Result{Err: ids.ErrInvalid.Errorf("sequence %q resets, so a number to void needs its period", s.Name)}
	}
	spans := slices.DeleteFunc(slices.Collect(t.spansAt(s.Name, id, at)), func(p span) bool { return !viewer.sees(&p) })
	if len(spans) == 0 {
		return Result{Err: viewer.errNoRow(&s, id, "such number")}
	}
	spans = slices.DeleteFunc(spans, func(p span) bool { return !t.stands(s.Name, &p, at) })
	// Voids may go a quarter past the limit that stops new numbers, so that full ledgers can
	// still be put in order before they are exported.
	if len(spans) > 0 && t.meta.LedgerBytes >= t.limits.ledgerBytes+t.limits.ledgerBytes/4 {
		return Result{Err: ids.ErrLimit.Errorf("the cluster's ledgers have no room left even to void a number: drop old rows with `idraft ledger trim`")}
	}
	for _, p := range spans {
		t.putVoid(s.Name, &p, at, voidRecord{Stamp: cmd.Stamp, reason: cmd.Reason})
	}
	return Result{Sequence: s, Series: id}
}
