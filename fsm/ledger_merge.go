package fsm

import (
	"bytes"
	"encoding/binary"

	"github.com/idraft/idraft/ids"
)

// forgetLedger prepares a sequence that only another replica has. Its rows come by addLedgers.
func (s *Sequence) forgetLedger() { s.ledger = ledgerTotals{end: s.ledger.end} }

// addLedgers adds the spans and void numbers of r that the state lacks, whatever the limits. It
// runs once the marks lie past those of r. clashes holds the names that stand for different
// sequences in the two states.
//
// Invariant: no row of any replica is lost. If two histories gave one number to different
// requests, the ledger shows both, since that is what an auditor must find.
func (m *merger) addLedgers(r Replica, clashes map[string]bool) error {
	// ours is the state's copy of the span that r had last, to which the void numbers that follow belong.
	var ours span
	return r.each(tableLedger, func(key, value []byte) error {
		prefix, rest, _ := bytes.Cut(key[1:], []byte{0})
		name := string(prefix)
		var change func(*txn)
		switch len(rest) {
		case serialBytes:
			theirs := span{serial: binary.BigEndian.Uint64(rest)}
			if err := decode(value, &theirs); err != nil {
				return err
			}
			change = func(t *txn) { ours = m.addSpan(t, r.Member, name, theirs) }
		case serialBytes + positionBytes:
			var void voidRecord
			if err := decode(value, &void); err != nil {
				return err
			}
			at := ids.Position(binary.BigEndian.Uint64(rest[serialBytes:]))
			change = func(t *txn) {
				if ours.holds(at) && t.stands(name, &ours, at) {
					t.putVoid(name, &ours, at, void)
				}
			}
		default:
			return errMalformed
		}
		return m.change(func(t *txn) {
			if clashes[name] {
				m.notef("The ledger of sequence %q on %s belongs to the other definition, and is left out.", name, r.Member)
			} else {
				change(t)
			}
		})
	})
}

// addSpan returns the state's copy of a member's span. If there is none, it adds one to the end
// of the ledger.
func (m *merger) addSpan(t *txn, member, name string, p span) span {
	for ours := range t.spansAt(name, p.series, p.to-1) {
		if !sameSpan(&ours, &p) {
			continue
		}
		if ours.key == "" && p.key != "" {
			t.meta.LedgerBytes -= ours.size(name)
			ours.key = p.key
			t.meta.LedgerBytes += ours.size(name)
			t.put(spanKey(name, ours.serial), &ours)
			t.restoreKey(name, &ours)
		}
		return ours
	}
	s, err := t.ledgerOf(name)
	if err != nil {
		return span{}
	}
	_, kept := t.span(name, p.serial)
	trimmed := !kept && p.serial <= s.ledger.last
	if p.layer = t.freeLayer(name, &p); p.layer > 0 {
		m.notef("Some numbers of sequence %q have another row on %s, and may have been issued twice. Its ledger keeps both rows: look for equal IDs in `idraft ledger list`.", name, member)
	}
	p.serial = t.appendSpan(&s, p)
	t.accountFor(&s, &p)
	t.save(s)

	// Nothing tells a row that the state has trimmed from another history's row in its place. So the
	// row comes back. Its key does not, since the number may have been voided before the trim.
	if trimmed {
		m.notef("The ledger of sequence %q on %s has rows that %s seems to have trimmed. They are back, but without later voids: compare them with the export, and trim again.", name, member, m.base)
	} else {
		t.restoreKey(name, &p)
	}
	return p
}

// sameSpan reports whether two replicas' spans come from one command. Either may lack the key,
// which [FSM.ReplayUncommitted] drops, and a trim may have shortened either from the front.
func sameSpan(a, b *span) bool {
	return a.to == b.to && a.time == b.time && a.skipped == b.skipped && a.token == b.token && a.note == b.note &&
		(a.key == b.key || a.key == "" || b.key == "")
}

// restoreKey leads the request key of a span to it, unless the key is in use.
func (t *txn) restoreKey(name string, p *span) {
	key, found := t.findKeyOf(name, p, new(grantedRange))
	if p.key == "" || found {
		return
	}
	restored := grantedRange{from: p.from, to: p.to, period: p.series.Period, ledger: keyInLedger{serial: p.serial, expired: true}}
	for range t.voids(name, p.serial, p.from) { // a number may have been voided while its row had no key
		restored.ledger.void = true
		break
	}
	t.put(key, &restored)
}

// freeLayer returns the lowest layer of the index by number in which p overlaps no span.
func (t *txn) freeLayer(name string, p *span) (layer uint32) {
	for ; ; layer++ {
		if next, found := t.firstPast(name, layerPrefix(name, p.series, layer), p.from); !found || next.from >= p.to {
			return layer
		}
	}
}

// accountFor moves the [ledgerTotals.end] of a span's counter past it. The caller saves s.
func (t *txn) accountFor(s *Sequence, p *span) {
	var series seriesRecord
	if key := seriesKey(s.Name, p.series); !s.HasSeries() {
		s.ledger.end = max(s.ledger.end, p.to)
	} else if t.get(key, &series) { // or else its period is closed
		series.ledgerEnd = max(series.ledgerEnd, p.to)
		t.put(key, &series)
	}
}
