package fsm

import (
	"cmp"
	"encoding/binary"
	"iter"
	"math"

	"go.etcd.io/bbolt"

	"github.com/idraft/idraft/ids"
)

// scanPerRead is the most records that one read of a ledger looks at, which takes about a millisecond.
const scanPerRead = 4096

// Interval is the times from From, up to but not including To.
//
// Cluster time may step back or jump, so the times in a ledger are in no order. Whatever selects
// by time therefore looks at every span.
type Interval struct{ From, To Millis }

// Always is the Interval that holds every time.
var Always = Interval{From: math.MinInt64, To: math.MaxInt64}

// Before returns the Interval that ends at a time.
func Before(to Millis) Interval { return Interval{From: Always.From, To: to} }

func (i Interval) holds(at Millis) bool { return i.From <= at && at < i.To }

// serials is the spans of a ledger from next up to and including last.
type serials struct{ next, last uint64 }

func (s serials) done() bool { return s.next > s.last }

// spansIn yields the serial and the head of each span of todo that lies in an interval. It looks at
// a bounded number of records, and moves todo past each span that the loop has finished.
func (t *txn) spansIn(name string, todo *serials, in Interval) iter.Seq2[uint64, spanHead] {
	return func(yield func(uint64, spanHead) bool) {
		prefix, left := keyPrefix(tableLedger, name), scanPerRead
		cursor := t.bucket.Cursor()
		key, stored := cursor.Seek(spanKey(name, todo.next))
		for ; left > 0 && !todo.done(); left-- {
			// A damaged key must not pass for the end of the ledger.
			value, err := verifyChecksum(key, stored)
			if key != nil && err != nil {
				t.fail(err)
				return
			}
			if len(key) < len(prefix)+serialBytes || string(key[:len(prefix)]) != string(prefix) {
				todo.next = todo.last + 1
				return
			}
			if len(key) > len(prefix)+serialBytes { // a void number of the span before
				key, stored = cursor.Seek(spanKey(name, todo.next))
				continue
			}
			if todo.next = binary.BigEndian.Uint64(key[len(prefix):]); todo.done() {
				return
			}
			var head spanHead
			c := codec{buf: value, reading: true}
			if head.fields(&c); c.err != nil {
				t.fail(c.err)
				return
			}
			if in.holds(head.time) && !yield(todo.next, head) {
				return
			}
			todo.next++
			key, stored = cursor.Next()
		}
	}
}

// LedgerScan reads the rows that a ledger had when the scan began, in the order of their issue.
// Each step is a short transaction of its own, so a scan delays no commit however slowly it is read.
type LedgerScan struct {
	fsm    *FSM
	ledger *Ledger
	in     Interval
	// file is the state on which the scan began.
	file *bbolt.DB
	todo serials
	// at is the first position of the span todo.next that has yet to be read.
	at ids.Position
}

// ScanLedger begins a scan of the rows that were issued in an interval.
func (f *FSM) ScanLedger(l *Ledger, in Interval) (*LedgerScan, error) {
	scan := &LedgerScan{fsm: f, ledger: l, in: in}
	var err error
	fault := f.view(func(t *txn) {
		l.Sequence, err = t.ledgerOf(l.Name)
		scan.file, scan.todo = t.bucket.Tx().DB(), serials{next: 1, last: l.ledger.last}
	})
	return scan, cmp.Or(fault, err)
}

// Done reports whether the scan has reached the end.
func (s *LedgerScan) Done() bool { return s.todo.done() }

// step runs one read. It fails if rows that the scan has yet to reach may be gone, so that
// no list is short without saying so.
func (s *LedgerScan) step(read func(*txn)) (err error) {
	fault := s.fsm.view(func(t *txn) {
		switch now, _ := t.ledgerOf(s.ledger.Name); {
		case t.bucket.Tx().DB() != s.file:
			err = ids.ErrUnavailable.Errorf("the node's state was replaced while the ledger of %q was being read: read it again", s.ledger.Name)
		case now.ledger.trims != s.ledger.ledger.trims:
			err = ids.ErrConflict.Errorf("the ledger of %q was trimmed while it was being read: read it again", s.ledger.Name)
		default:
			read(t)
		}
	})
	return cmp.Or(fault, err)
}

// Rows returns up to limit more rows, of one scope unless that is empty. It may return none
// before the scan is done.
func (s *LedgerScan) Rows(scope string, limit int) (rows []ids.LedgerRow, err error) {
	err = s.step(func(t *txn) {
		for serial := range t.spansIn(s.ledger.Name, &s.todo, s.in) {
			p, found := t.span(s.ledger.Name, serial)
			if !found || scope != "" && p.series.Scope != scope {
				continue
			}
			from, end := max(p.from, s.at), p.from+ids.Position(p.rows())
			to := min(end, from+ids.Position(limit-len(rows)))
			if rows, s.at = t.appendRows(rows, s.ledger, &p, from, to), to; to < end {
				return
			}
			s.at = 0
		}
	})
	return rows, err
}

// Count returns the number of some more rows, without reading them.
func (s *LedgerScan) Count() (rows int64, err error) {
	err = s.step(func(t *txn) {
		for _, head := range t.spansIn(s.ledger.Name, &s.todo, s.in) {
			rows += head.rows()
		}
	})
	return rows, err
}
