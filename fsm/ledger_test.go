package fsm

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/idraft/idraft/ids"
)

var auditor = Viewer{Token: "auditor", Admin: true}

// withLedger gives the sequence of a Create a ledger of at most that many rows.
func withLedger(cmd *Create, maxRows int64) *Create {
	cmd.Definition.Ledger, cmd.Definition.MaxLedgerRows = true, maxRows
	return cmd
}

func createLedger(name string) *Create {
	return withLedger(create(name, ids.Gapless), ids.DefaultMaxLedgerRows)
}

// sale grants numbers of "a" to the token "shop".
func sale(key string, count int64, at Millis) *Grant {
	return &Grant{Name: "a", Key: key, Count: count, Remark: Remark{Stamp: Stamp{Time: at, Token: "shop"}}}
}

// cancel voids a number of "a" with the token "shop".
func cancel(number int, reason string) *Void {
	return &Void{Name: "a", Number: Number{Position: ids.Position(number - 1)}, Reason: reason, Stamp: Stamp{Time: 99, Token: "shop"}}
}

func (m *machine) ledger(name string) *Ledger {
	m.t.Helper()
	l, err := m.Ledger(name)
	m.check(err)
	return l
}

func (m *machine) scan(name string, in Interval) *LedgerScan {
	m.t.Helper()
	scan, err := m.ScanLedger(m.ledger(name), in)
	m.check(err)
	return scan
}

// finish reads the rest of a scan, in steps of up to limit rows.
func (m *machine) finish(scan *LedgerScan, scope string, limit int) (all []ids.LedgerRow) {
	m.t.Helper()
	for !scan.Done() {
		rows, err := scan.Rows(scope, limit)
		if m.check(err); len(rows) > limit {
			m.t.Fatalf("a step of %d rows gave %d", limit, len(rows))
		}
		all = append(all, rows...)
	}
	return all
}

// summary gives each row as ID, key, and (why it is void) or [why it is unknown].
func summary(rows []ids.LedgerRow) string {
	var texts []string
	for _, row := range rows {
		text := strings.TrimSpace(row.ID + " " + row.Key)
		if row.Void != nil {
			text += " (" + row.Void.Reason + ")"
		}
		if row.Unknown != "" {
			text += " [" + row.Unknown + "]"
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, "; ")
}

func (m *machine) wantLedger(name, want string) {
	m.t.Helper()
	rows := m.finish(m.scan(name, Always), "", 100)
	if got, counted := summary(rows), m.ledger(name).LedgerRows(); got != want || counted != int64(len(rows)) {
		m.t.Fatalf("the ledger counts %d rows and holds\n%s\nwant\n%s", counted, got, want)
	}
}

// trim drops the rows of "a" from before a time, and calls after for each command.
func (m *machine) trim(before Millis, after func()) (rows int64) {
	m.t.Helper()
	for cmd := m.ledger("a").Trim(before); !cmd.Done(); {
		found, err := m.SeekTrim(&cmd)
		if m.check(err); !found {
			continue
		}
		trimmed := m.commit(new(cmd)).Trimmed
		if rows, cmd.First = rows+trimmed.Rows, trimmed.Next; after != nil {
			after()
		}
	}
	return rows
}

func (m *machine) expireAllKeys() {
	m.uptime += 25 * time.Hour
	m.commit(&ExpireKeys{Name: "a"})
}

func wantError(t *testing.T, err error, reason ids.Reason, text string) {
	t.Helper()
	if !errors.Is(err, reason) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q with %q", err, reason, text)
	}
}

func TestAVoidNumberIsNeverIssuedAgain(t *testing.T) {
	m := newMachine(t)
	m.commit(createLedger("a"), sale("k", 2, 1), cancel(2, "typo"), cancel(2, "a second reason"))
	m.wantLedger("a", "1 k; 2 k (typo)")
	refused := func() {
		t.Helper()
		m.wantRefused(sale("k", 2, 2), ids.ErrConflict, "now void")
		_, _, err := m.Lookup("a", "", "k")
		wantError(t, err, ids.ErrConflict, "use a new key")
	}
	refused()
	m.trim(2, nil)
	refused() // for as long as the key is kept
	m.expireAllKeys()
	m.wantSpan(sale("k", 2, 3), 2, 4)
}

func TestAKeyIsHonouredForAsLongAsItsRowIsKept(t *testing.T) {
	m := newMachine(t)
	m.limits.keysPerSequence = 1
	m.commit(createLedger("a"), sale("pushed out", 1, 1), sale("expired", 1, 1))
	m.expireAllKeys()
	m.wantSpan(sale("pushed out", 1, 2), 0, 1)
	m.wantSpan(sale("expired", 1, 2), 1, 2)
	m.wantLedger("a", "1 pushed out; 2 expired")
	m.trim(2, nil)
	m.wantSpan(sale("expired", 1, 2), 2, 3)
}

func TestAFullLedgerRefusesOnlyNewRows(t *testing.T) {
	m := newMachine(t)
	m.commit(withLedger(create("a", ids.Gapless), 3), sale("k", 2, 1))
	m.wantRefused(sale("two more", 2, 2), ids.ErrLimit, "holds 2 of at most 3 rows, and has no room for 2 more")
	m.commit(sale("last", 1, 2))
	m.wantRefused(sale("new", 1, 2), ids.ErrLimit, "idraft ledger trim")
	m.wantRefused(&Raise{Name: "a", To: 10}, ids.ErrLimit, "is full")
	m.wantSpan(sale("k", 2, 2), 0, 2)
	m.commit(&Raise{Name: "a", To: 2}, cancel(3, "typo"))
	m.wantLedger("a", "1 k; 2 k; 3 last (typo)")

	m.commit(&Update{Definition: withLedger(create("a", ids.Gapless), 1).Definition})
	m.wantLedger("a", "1 k; 2 k; 3 last (typo)")
	m.trim(3, nil)
	m.wantSpan(sale("new", 1, 3), 3, 4)
}

func TestAllLedgersTogetherAreBoundedInBytes(t *testing.T) {
	m := newMachine(t)
	m.limits.ledgerBytes = 4000
	m.commit(createLedger("a"), createLedger("b"), create("plain", ids.Gapless), sale("first", 100, 1))
	for i := 0; m.Meta().LedgerBytes < m.limits.ledgerBytes; i++ {
		cmd := sale(fmt.Sprint(i), 1, 1)
		cmd.Remark.Note = strings.Repeat("n", ids.MaxNoteBytes)
		m.commit(cmd)
	}
	m.wantRefused(grant("b", "k"), ids.ErrLimit, "the cluster's ledgers are full")
	m.commit(grant("plain", "k"), sale("first", 100, 2))

	reason, voided := strings.Repeat("r", ids.MaxNoteBytes), 0
	for m.try(cancel(voided+1, reason)).Err == nil {
		voided++
	}
	m.wantRefused(cancel(voided+1, reason), ids.ErrLimit, "even to void")
	m.commit(cancel(1, "a retry"))
	stored := 0
	for key, value := range m.records() {
		if key[0] == tableLedger || key[0] == tableLedgerNumber || key[0] == tableKey {
			stored += len(key) + len(value)
		}
	}
	if counted := m.Meta().LedgerBytes; int64(stored) > counted || counted > 5500 {
		t.Errorf("%d bytes are stored and %d counted", stored, counted)
	}
	if m.trim(2, nil); m.Meta().LedgerBytes != 0 {
		t.Errorf("empty ledgers count %d bytes", m.Meta().LedgerBytes)
	}
	m.commit(grant("b", "k"))
}

func TestATrimGoesInBoundedStepsAndNeverUnvoidsANumber(t *testing.T) {
	m := newMachine(t)
	const singles, voids = 2*dropPerTrim + 1, 2*dropPerTrim + 100
	commands := []Command{createLedger("a"), sale("kept", 1, 5), sale("large", voids, 1)}
	for i := range voids {
		commands = append(commands, cancel(2+i, "typo"))
	}
	for i := range singles {
		commands = append(commands, sale(fmt.Sprint(i), 1, 1))
	}
	m.commit(commands...)
	before := len(m.records())
	dropped := m.trim(5, func() {
		after := len(m.records())
		if before-after > 2*dropPerTrim { // a span and its index record
			t.Errorf("one command dropped %d records", before-after)
		}
		before = after
		for _, row := range m.finish(m.scan("a", Always), "", 1000) {
			if row.Key == "large" && row.Void == nil {
				t.Fatalf("%s shows as issued", row.ID)
			}
		}
	})
	if m.wantLedger("a", "1 kept"); dropped != singles+voids {
		t.Errorf("the trim counted %d rows", dropped)
	}
}

func TestATrimSparesRowsThatCameAfterItBegan(t *testing.T) {
	m := newMachine(t)
	m.commit(createLedger("a"), sale("exported", 1, 1))
	cmd := m.ledger("a").Trim(100)
	m.commit(sale("new", 1, 2), &cmd)
	m.wantLedger("a", "2 new")
}

func TestAScanHoldsNoTransactionAndNeverEndsShortInSilence(t *testing.T) {
	m := newMachine(t)
	commands := []Command{createLedger("a")}
	for i := range scanPerRead {
		commands = append(commands, sale(fmt.Sprint(i), 1, 1))
	}
	m.commit(append(commands, sale("wanted", 2, 5))...)
	begin := func() *LedgerScan {
		scan := m.scan("a", Interval{From: 5, To: 6})
		if rows, err := scan.Rows("", 10); rows != nil || err != nil || scan.Done() || m.db.Stats().OpenTxN != 0 {
			t.Fatalf("the first step gave %v, %v and left %d transactions", rows, err, m.db.Stats().OpenTxN)
		}
		return scan
	}

	scan := begin()
	m.commit(sale("too late", 1, 5))
	if got := summary(m.finish(scan, "", 1)); got != "4097 wanted; 4098 wanted" {
		t.Errorf("the scan gave %s", got)
	}
	scan = begin()
	m.check(m.restore(m.save()))
	_, err := scan.Rows("", 10)
	wantError(t, err, ids.ErrUnavailable, "was replaced")
	scan = begin()
	m.trim(2, nil)
	_, err = scan.Count()
	wantError(t, err, ids.ErrConflict, "was trimmed")
}

func TestALookupIsBounded(t *testing.T) {
	m := newMachine(t)
	m.commit(createLedger("a"), sale("fits", MaxRowsFound, 1), sale("large", MaxRowsFound+1, 1))
	if rows, err := m.RowsOfKey(m.ledger("a"), "", "fits", auditor); len(rows) != MaxRowsFound {
		t.Errorf("got %d rows, %v", len(rows), err)
	}
	_, err := m.RowsOfKey(m.ledger("a"), "", "large", auditor)
	wantError(t, err, ids.ErrInvalid, "at most 1000")
}

func TestOnlyASequenceWithALedgerHasOne(t *testing.T) {
	m := newMachine(t)
	m.commit(create("a", ids.Gapless), grant("a", "k"))
	m.wantRefused(cancel(1, "typo"), ids.ErrInvalid, "keeps no ledger")
	m.wantRefused(&TrimLedger{Name: "a"}, ids.ErrInvalid, "keeps no ledger")
	m.wantRefused(&TrimLedger{Name: "b"}, ids.ErrNotFound, "does not exist")
	m.wantRefused(&Update{Definition: createLedger("a").Definition}, ids.ErrConflict, "can never change")
	if meta := m.Meta(); meta.LedgerBytes != 0 {
		t.Errorf("%d bytes are counted", meta.LedgerBytes)
	}
}

func TestALedgerOutlivesItsSequence(t *testing.T) {
	m := newMachine(t)
	m.commit(createLedger("a"), createLedger("ab"), grant("ab", "other"), sale("k", 1, 1), &Delete{Name: "a"}, cancel(1, "typo"))
	replace := create("a", ids.Gapless)
	replace.Replace = true
	m.wantRefused(replace, ids.ErrConflict, "can never change")
	m.commit(createLedger("a"), sale("new", 1, 2))
	m.wantRefused(sale("k", 1, 2), ids.ErrConflict, "now void")
	m.wantLedger("a", "1 k (typo); 2 new")
	m.trim(Always.To, nil)
	m.wantLedger("ab", "1 other")
}

func TestABackupHoldsTheLedgerAndSkipsAreExplained(t *testing.T) {
	m := newMachine(t)
	m.commit(createLedger("a"), sale("k", 2, 1), cancel(1, "typo"), &Raise{Name: "a", To: 4})
	want, backup := m.finish(m.scan("a", Always), "", 10), m.backUp()
	m = newMachine(t)
	m.recoverFrom(backup, 10)
	if got := m.finish(m.scan("a", Always), "", 10); !reflect.DeepEqual(got, want) {
		t.Errorf("%+v came back as %+v", want, got)
	}
	m.commit(sale("new", 1, 2))
	m.wantLedger("a", "1 k (typo); 2 k; 3 (an advance skipped 3); "+
		"4 [a recovery has no record of the 10 numbers from 4 to 13, which may have been issued: see your own books]; 14 new")
}

func TestTheAdvanceThatEndsAHoldBlamesTheRecovery(t *testing.T) {
	m := newMachine(t)
	s := m.commit(createLedger("a"), sale("k", 1, 1)).Sequence
	s.Held = true
	m.check(m.db.Update(func(tx *bbolt.Tx) error {
		return tx.Bucket(bucketName).Put(sequenceKey("a"), withChecksum(sequenceKey("a"), encode(&s)))
	}))
	m.commit(&Raise{Name: "a", To: 3}, &Raise{Name: "a", To: 4})
	m.wantLedger("a", "1 k; 2 [a recovery has no record of 2, which may have been issued: see your own books]; 3 (an advance skipped 3)")
}

func TestAnIDLeadsToItsRows(t *testing.T) {
	m := newMachine(t)
	formatted, bare := withLedger(createDaily("a", ids.Gapless), 10), withLedger(createDaily("bare", ids.Gapless), 10)
	d := &formatted.Definition
	d.TextFormat, d.Start, d.Increment, d.Max = "{scope}-{yyyy}{mm}{dd}-{n:3}", 10, 5, 999
	m.commit(formatted, bare)
	for _, name := range []string{"a", "bare"} {
		for i, id := range []ids.Series{in("x", march2), in("x", march1), in("xy", march1)} {
			m.commit(&Grant{Name: name, Series: id, Key: fmt.Sprint("k", i), Count: 2})
		}
		m.closeOne(name)
	}
	for _, c := range []struct {
		name, id, scope string
		date            ids.Date
		reason          ids.Reason
		want            string
	}{
		{name: "a", id: "x-20270301-015", want: "x-20270301-015 k1"},
		{name: "a", id: "x-20270302-010", scope: "x", date: march2, want: "x-20270302-010 k0"},
		{name: "a", id: "x-20270301-015", scope: "xy", reason: ids.ErrInvalid, want: `an ID of scope "x"`},
		{name: "a", id: "x-20270301-015", date: march2, reason: ids.ErrInvalid, want: "lies outside"},
		{name: "a", id: "x-20270301-012", reason: ids.ErrNotFound, want: "in steps of 5"},
		{name: "a", id: "x-20270301-005", reason: ids.ErrNotFound, want: "counts from 10"},
		{name: "a", id: "x-20270301-020", reason: ids.ErrNotFound, want: "never issued"},
		{name: "a", id: "15", scope: "x", reason: ids.ErrInvalid, want: "is no ID"},
		{name: "bare", id: "2", scope: "x", want: "2 k0; 2 k1"},
		{name: "bare", id: "2", scope: "x", date: march1, want: "2 k1"},
		{name: "bare", id: "9223372036854775807", scope: "x", reason: ids.ErrNotFound, want: "never issued"},
		{name: "bare", id: "2", reason: ids.ErrInvalid, want: "scope"},
	} {
		var rows []ids.LedgerRow
		l := m.ledger(c.name)
		number, err := l.Parse(c.id, c.scope, c.date)
		if err == nil {
			rows, err = m.RowsOfNumber(l, number, auditor)
		}
		if c.reason != "" {
			wantError(t, err, c.reason, c.want)
		} else if got := summary(rows); got != c.want {
			t.Errorf("%+v gave %q, %v", c, got, err)
		}
	}
	m.wantRefused(&Void{Name: "bare", Number: Number{Series: in("x", 0)}, Admin: true}, ids.ErrInvalid, "needs its period")
}

func TestMostScopesCountsTheFullestOpenPeriod(t *testing.T) {
	m := newMachine(t)
	s := m.commit(createDaily("a", ids.Unique)).Sequence
	for _, id := range []ids.Series{in("x", march1), in("y", march1), in("x", march2)} {
		m.commit(&Reserve{Name: "a", Series: id, Count: 1})
	}
	before := m.MostScopes(&s)
	if after := m.MostScopes(new(m.closeOne("a"))); before != 2 || after != 1 {
		t.Errorf("got %d, and %d once March 1 is closed", before, after)
	}
}

func TestTheRecordsOfALedgerArePinned(t *testing.T) {
	m := newMachine(t)
	cmd := sale("k", 2, 5)
	cmd.Remark.Note = "n"
	m.commit(createLedger("a"), cmd, cancel(2, "r"))
	const one, two = "\x00\x00\x00\x00\x00\x00\x00\x01", "\x00\x00\x00\x00\x00\x00\x00\x02"
	records := m.records()
	for key, want := range map[string]string{
		"la\x00" + one:       "\x05\x00\x02\x00\x00\x00\x01k\x04shop\x01n\x00",
		"la\x00" + one + one: "\x63\x04shop\x01r",
		"na\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00" + two: "\x01",
		"ka\x00k": "\x00\x02\x00\x06ledger\x01\x00\x01",
	} {
		if records[key] != want {
			t.Errorf("%q holds %q, want %q", key, records[key], want)
		}
	}
	if totals := "\x00\x0dledger totals\x02\x01\x00\x02"; !strings.Contains(records["sa"], totals) {
		t.Errorf("the sequence is %q, without %q", records["sa"], totals)
	}
}
