package fsm

import (
	"cmp"
	"encoding/binary"
	"fmt"

	"github.com/idraft/idraft/ids"
)

// A ledger is stored as one record for each grant, under a serial that gives the order of issue.
// A reader makes a row of each number in it, so a grant costs the same whatever its count. The
// records of a grant's void numbers follow its own. Two indexes lead to a grant: one by number
// (ledger_find.go), and the table of request keys (gapless.go).
//
// Invariant: a grant is recorded by the command that makes it, and only [TrimLedger] drops it.

// MaxLedgerBytes is the size of all ledgers together from which new numbers are refused. It is
// one of the limits.
const MaxLedgerBytes = 4 << 30

// Stamp says when something was done, and by whom.
type Stamp struct {
	// Time is cluster time.
	Time Millis
	// Token is the name of the caller's token.
	Token string
}

func stampFields(c *codec, s *Stamp) {
	number(c, &s.Time)
	text(c, &s.Token)
}

// Remark is what a [Grant] adds to the ledger, beyond its key and its numbers.
type Remark struct {
	Stamp
	Note string
}

func remarkFields(c *codec, r *Remark) {
	stampFields(c, &r.Stamp)
	text(c, &r.Note)
}

var ledgerTotalsField = Feature{Name: "ledger totals", Since: LedgerFeature.Since}

// ledgerTotals is what the record of a sequence holds of its ledger.
type ledgerTotals struct {
	rows int64
	// last is the serial of the newest span. Serials begin at 1, and are never used again.
	last uint64
	// trims counts the commands that have dropped rows, so that a reader can tell.
	trims uint64
	// end is the position up to which the ledger has accounted for the counter, in rows that
	// it keeps or has trimmed. It lies below the mark only if a recovery has moved that. Each
	// series has an end of its own.
	end ids.Position
}

func ledgerTotalsFields(c *codec, l *ledgerTotals) {
	number(c, &l.rows)
	number(c, &l.last)
	number(c, &l.trims)
	number(c, &l.end)
}

// LedgerRows returns how many rows a list of the whole ledger has.
func (s *Sequence) LedgerRows() int64 { return s.ledger.rows }

// accounted returns the counter's [ledgerTotals.end].
func (c *counter) accounted() *ids.Position {
	if c.HasSeries() {
		return &c.ledgerEnd
	}
	return &c.ledger.end
}

// skipCause says why numbers were passed over. The values are stored.
type skipCause uint8

const (
	notSkipped skipCause = iota
	skippedByAdvance
	skippedByRecovery
)

// span is the record of consecutive numbers of one series, which were granted or skipped together.
type span struct {
	// serial is stored in the key.
	serial uint64
	spanHead
	series           ids.Series
	key, token, note string
	// layer is the part of the index by number that leads here; see [txn.indexSpan].
	layer uint32
}

// spanHead is the start of a span's record. It is all that a search by time has to decode.
type spanHead struct {
	time Millis
	// from rises if a trim drops only the first rows.
	from, to ids.Position
	skipped  skipCause
}

func (h *spanHead) fields(c *codec) {
	number(c, &h.time)
	number(c, &h.from)
	number(c, &h.to)
	number(c, &h.skipped)
}

func (p *span) fields(c *codec) {
	p.spanHead.fields(c)
	seriesFields(c, &p.series)
	text(c, &p.key)
	text(c, &p.token)
	text(c, &p.note)
	number(c, &p.layer)
}

func (h *spanHead) holds(at ids.Position) bool { return h.from <= at && at < h.to }

// rows returns how many rows the span has. Skipped numbers share one, since there may be billions.
func (h *spanHead) rows() int64 {
	if h.skipped != notSkipped {
		return 1
	}
	return int64(h.to - h.from)
}

// recordOverhead is about what a record takes beyond its texts.
const recordOverhead = 48

// size returns what the span and its two index records count against [MaxLedgerBytes].
func (p *span) size(name string) int64 {
	return int64(3*(recordOverhead+len(name)+len(p.series.Scope)) + 2*len(p.key) + len(p.token) + len(p.note))
}

const serialBytes, positionBytes = 8, 8

func spanKey(name string, serial uint64) []byte {
	return binary.BigEndian.AppendUint64(keyPrefix(tableLedger, name), serial)
}

// span returns the span with that serial, if it is kept.
func (t *txn) span(name string, serial uint64) (p span, found bool) {
	p.serial = serial
	return p, t.get(spanKey(name, serial), &p)
}

// appendSpan adds a span to the end of the ledger, and returns its serial. The caller saves s.
func (t *txn) appendSpan(s *Sequence, p span) uint64 {
	s.ledger.last++
	s.ledger.rows += p.rows()
	t.meta.LedgerBytes += p.size(s.Name)
	p.serial = s.ledger.last
	t.put(spanKey(s.Name, p.serial), &p)
	t.indexSpan(s.Name, &p)
	return p.serial
}

// checkLedgerRoom refuses that many new rows of a counter, unless its ledger has room for them
// and for the row that explains a recovery's skip.
func (t *txn) checkLedgerRoom(c *counter, rows int64) error {
	if !c.Ledger {
		return nil
	}
	if *c.accounted() < min(c.mark, c.Capacity()) {
		rows++
	}
	const cure = "export old rows with `idraft ledger list` and drop them with `idraft ledger trim`"
	switch {
	case rows == 0:
	case rows > c.MaxLedgerRows-c.ledger.rows:
		return ids.ErrLimit.Errorf("the ledger of sequence %q is full: it holds %d of at most %d rows, and has no room for %d more; %s, or raise the limit with `idraft sequence update --max-ledger-rows`",
			c.Name, c.ledger.rows, c.MaxLedgerRows, rows, cure)
	case t.meta.LedgerBytes >= t.limits.ledgerBytes:
		return ids.ErrLimit.Errorf("the cluster's ledgers are full: together they hold their limit of %d bytes; %s", t.limits.ledgerBytes, cure)
	}
	return nil
}

// record accounts for the counter's positions from its mark up to p.to, and returns the serial of
// their span. It returns 0 if there are none, or if the sequence has no ledger. The caller
// saves c with its new mark.
//
// A recovery moves marks without writing to the ledger. What it has skipped is therefore
// recorded here, before the first numbers that follow.
func (t *txn) record(c *counter, p span) (serial uint64) {
	if !c.Ledger {
		return 0
	}
	p.series, p.from, p.time = c.id, min(c.mark, c.Capacity()), cmp.Or(p.time, t.entryTime)
	end := c.accounted()
	if *end < p.from {
		t.appendSpan(&c.Sequence, span{spanHead: spanHead{time: p.time, from: *end, to: p.from, skipped: skippedByRecovery}, series: c.id})
	}
	*end = max(*end, p.from, p.to)
	if p.to <= p.from {
		return 0
	}
	return t.appendSpan(&c.Sequence, p)
}

// recordGrant records the next count numbers of c.
func (t *txn) recordGrant(c *counter, count int64, key string, r Remark) (serial uint64) {
	return t.record(c, span{spanHead: spanHead{time: r.Time, to: c.mark + ids.Position(count)}, key: key, token: r.Token, note: r.Note})
}

// recordAdvance records the numbers of c that a [Raise] to a position skips, or refuses it if the
// ledger is full.
//
// The advance that ends a hold passes over numbers that are in the books. Their row must not tell
// an auditor that nobody had them.
func (t *txn) recordAdvance(c *counter, to ids.Position, by Stamp) error {
	var rows int64
	if to > c.mark {
		rows = 1
	}
	if err := t.checkLedgerRoom(c, rows); err != nil {
		return err
	}
	cause := skippedByAdvance
	if c.held() {
		cause = skippedByRecovery
	}
	t.record(c, span{spanHead: spanHead{time: by.Time, to: to, skipped: cause}, token: by.Token})
	return nil
}

// ledgerOf returns a sequence that keeps a ledger. A deleted one still does.
func (t *txn) ledgerOf(name string) (Sequence, error) {
	var s Sequence
	if t.get(sequenceKey(name), &s) && s.Ledger {
		return s, nil
	}
	if _, err := t.sequence(name); err != nil {
		return Sequence{}, err
	}
	return Sequence{}, ids.ErrInvalid.Errorf("sequence %q keeps no ledger: only a gapless sequence that was created with --ledger does", name)
}

// Ledger is a sequence that keeps a ledger, with the formatter of its IDs.
type Ledger struct {
	Sequence
	formatter *ids.Formatter
}

// Ledger returns the ledger of a sequence, which may be deleted.
func (f *FSM) Ledger(name string) (*Ledger, error) {
	var l Ledger
	var err error
	if fault := f.view(func(t *txn) { l.Sequence, err = t.ledgerOf(name) }); fault != nil || err != nil {
		return nil, cmp.Or(fault, err)
	}
	l.formatter = l.Formatter()
	return &l, nil
}

// row returns the row of one position of a span. void is nil unless the position has such a record.
func (l *Ledger) row(p *span, at ids.Position, void *voidRecord) ids.LedgerRow {
	number := l.Value(at)
	row := ids.LedgerRow{
		ID: l.formatter.Text(p.series, number), Series: p.series, Number: number,
		Time: p.time.Time(), Key: p.key, Token: p.token, Note: p.note,
	}
	switch {
	case p.skipped == skippedByRecovery:
		row.Skipped = int64(p.to - p.from)
		row.Unknown = "a recovery has no record of " + l.describeSpan(p) + ", which may have been issued: see your own books"
	case p.skipped == skippedByAdvance:
		row.Skipped = int64(p.to - p.from)
		row.Void = &ids.Void{Reason: "an advance skipped " + l.describeSpan(p), Time: row.Time, Token: p.token}
	case void != nil:
		row.Void = &ids.Void{Reason: void.reason, Time: void.Time.Time(), Token: void.Token}
	}
	return row
}

func (l *Ledger) describeSpan(p *span) string {
	what := l.formatter.Text(p.series, l.Value(p.from))
	if count := p.to - p.from; count > 1 {
		what = fmt.Sprintf("the %d numbers from %s to %s", count, what, l.formatter.Text(p.series, l.Value(p.to-1)))
	}
	return what
}
