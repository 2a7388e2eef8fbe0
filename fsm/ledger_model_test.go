package fsm

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/idraft/idraft/ids"
)

const modelMaxRows = 25

// ledgerModel is the ledger of "a" as a plain list. Each of its steps applies a random command,
// and checks the outcome against that list.
type ledgerModel struct {
	*machine
	*rand.Rand
	create  *Create
	deleted bool
	floor   ids.Date
	rows    []ids.LedgerRow
	// issued is how many numbers each series has used, and explained how many of them have had a row.
	issued, explained map[ids.Series]int64
	keys              map[[2]string]*modelledKey
}

type modelledKey struct {
	series                 ids.Series
	first, count           int64
	void, expired, trimmed bool
}

func TestTheLedgerAgreesWithItsModel(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			m := ledgerModel{
				machine: newMachine(t), Rand: rand.New(rand.NewPCG(seed, 0)), create: create("a", ids.Gapless),
				issued: map[ids.Series]int64{}, explained: map[ids.Series]int64{}, keys: map[[2]string]*modelledKey{},
			}
			if seed%2 == 1 {
				m.create, m.floor = createDaily("a", ids.Gapless), march1
			}
			m.commit(withLedger(m.create, modelMaxRows))
			for range 120 {
				m.step()
				m.checkList()
				m.checkLookups()
			}
			m.trim(Always.To, nil)
			m.expireAllKeys()
			for key := range m.records() {
				if slices.Contains([]byte{tableLedger, tableLedgerNumber, tableKey}, key[0]) {
					t.Errorf("%q is left", key)
				}
			}
			if m.Meta().LedgerBytes != 0 {
				t.Errorf("an empty ledger counts %d bytes", m.Meta().LedgerBytes)
			}
		})
	}
}

func (m *ledgerModel) step() {
	switch n := m.IntN(40); {
	case m.deleted && n < 10:
		m.commit(m.create)
		m.deleted = false
	case n < 22:
		m.grant()
	case n < 31:
		m.void()
	case n < 33:
		m.advance()
	case n < 36:
		m.trimRows()
	case n < 38:
		m.passTime()
	case n < 39 && !m.deleted:
		m.commit(&Delete{Name: "a"})
		m.deleted = true
	case m.floor == 0:
		skip := m.Int64N(3)
		m.recoverFrom(m.backUp(), ids.Position(skip))
		m.commit(&LiftGuard{})
		m.issued[ids.Series{}] += skip
	default:
		m.check(m.restore(m.save()))
	}
}

// series draws an open series.
func (m *ledgerModel) series() ids.Series {
	if m.floor == 0 {
		return ids.Series{}
	}
	return in([]string{"x", "xy"}[m.IntN(2)], ids.Daily.Add(m.floor, m.IntN(2)))
}

// stamp draws times in no order, as a clock that jumps gives them.
func (m *ledgerModel) stamp() Stamp {
	return Stamp{Time: 1 + Millis(m.IntN(10)), Token: fmt.Sprint("token", m.IntN(2))}
}

// key draws keys that are stored whole, and as many that are stored as digests.
func (m *ledgerModel) key() string {
	key := fmt.Sprint("key", m.IntN(10))
	if m.IntN(2) == 0 {
		return longKey(key)
	}
	return key
}

// admit applies a command that adds rows to a series, and reports whether there was room for them.
func (m *ledgerModel) admit(cmd Command, id ids.Series, rows int64, at Millis) bool {
	m.t.Helper()
	lost := m.issued[id] - m.explained[id]
	if int64(len(m.rows))+rows+min(lost, 1) > modelMaxRows {
		m.wantRefused(cmd, ids.ErrLimit, "is full")
		return false
	}
	if m.commit(cmd); lost > 0 {
		row := m.addSkip(id, m.explained[id]+1, lost, Stamp{Time: at})
		row.Void, row.Unknown = nil, "lost"
	}
	return true
}

func (m *ledgerModel) addSkip(id ids.Series, first, count int64, by Stamp) *ids.LedgerRow {
	m.rows = append(m.rows, ids.LedgerRow{
		ID: fmt.Sprint(first), Series: id, Number: first, Time: by.Time.Time(), Token: by.Token,
		Skipped: count, Void: &ids.Void{Time: by.Time.Time(), Token: by.Token},
	})
	return &m.rows[len(m.rows)-1]
}

func (m *ledgerModel) grant() {
	id := m.series()
	cmd := &Grant{Name: "a", Series: id, Key: m.key(), Count: 1 + m.Int64N(3), Remark: Remark{Stamp: m.stamp(), Note: fmt.Sprint("note", m.IntN(100))}}
	switch kept := m.keys[[2]string{id.Scope, cmd.Key}]; {
	case m.deleted:
		m.wantRefused(cmd, ids.ErrNotFound, "was deleted")
	case kept != nil && kept.void:
		m.wantRefused(cmd, ids.ErrConflict, "now void")
	case kept != nil:
		cmd.Count = kept.count
		if r := m.commit(cmd); r.Series != kept.series || int64(r.From)+1 != kept.first {
			m.t.Fatalf("the retry of %+v got position %d of %v", kept, r.From, r.Series)
		}
	case m.admit(cmd, id, cmd.Count, cmd.Remark.Time):
		m.keys[[2]string{id.Scope, cmd.Key}] = &modelledKey{series: id, first: m.issued[id] + 1, count: cmd.Count}
		for range cmd.Count {
			m.issued[id]++
			m.rows = append(m.rows, ids.LedgerRow{
				ID: fmt.Sprint(m.issued[id]), Series: id, Number: m.issued[id],
				Time: cmd.Remark.Time.Time(), Key: cmd.Key, Token: cmd.Remark.Token, Note: cmd.Remark.Note,
			})
		}
		m.explained[id] = m.issued[id]
	}
}

func (m *ledgerModel) advance() {
	id, by, count := m.series(), m.stamp(), 1+m.Int64N(4)
	if !m.deleted && m.admit(&Raise{Name: "a", Series: id, To: m.issued[id] + count + 1, Stamp: by}, id, 1, by.Time) {
		m.addSkip(id, m.issued[id]+1, count, by)
		m.issued[id] += count
		m.explained[id] = m.issued[id]
	}
}

// number draws a number and a viewer, and returns the number's row if the viewer may see one.
func (m *ledgerModel) number() (Number, Viewer, *ids.LedgerRow) {
	id, viewer := m.series(), Viewer{Token: m.stamp().Token, Admin: m.IntN(3) == 0}
	number := 1 + m.Int64N(m.issued[id]+2)
	if len(m.rows) > 0 && m.IntN(3) > 0 { // which may be of a closed period
		row := m.rows[m.IntN(len(m.rows))]
		id, number = row.Series, row.Number
	}
	n := Number{Series: id, Position: ids.Position(number - 1)}
	for i, row := range m.rows {
		if row.Series == id && row.Number <= number && number < row.Number+max(1, row.Skipped) && (viewer.Admin || viewer.Token == row.Token) {
			return n, viewer, &m.rows[i]
		}
	}
	return n, viewer, nil
}

func (m *ledgerModel) void() {
	number, viewer, row := m.number()
	cmd := &Void{Name: "a", Number: number, Reason: fmt.Sprint("reason", m.IntN(100)), Stamp: Stamp{Time: m.stamp().Time, Token: viewer.Token}, Admin: viewer.Admin}
	if row == nil {
		m.wantRefused(cmd, ids.ErrNotFound, "no such number")
	} else if m.commit(cmd); row.Void == nil && row.Unknown == "" {
		row.Void = &ids.Void{Reason: cmd.Reason, Time: cmd.Stamp.Time.Time(), Token: viewer.Token}
		m.keys[[2]string{row.Series.Scope, row.Key}].void = true
	}
}

func (m *ledgerModel) trimRows() {
	before, had := m.stamp().Time, len(m.rows)
	m.rows = slices.DeleteFunc(m.rows, func(row ids.LedgerRow) bool {
		old := row.Time.Before(before.Time())
		if old && row.Key != "" {
			m.keys[[2]string{row.Series.Scope, row.Key}].trimmed = true
		}
		return old
	})
	m.forgetKeys()
	if dropped := m.trim(before, nil); dropped != int64(had-len(m.rows)) {
		m.t.Fatalf("the trim counted %d rows, want %d", dropped, had-len(m.rows))
	}
}

// passTime expires every key, and closes a period.
func (m *ledgerModel) passTime() {
	if m.floor != 0 {
		m.floor = m.closeOne("a").series.floor.period
	}
	m.expireAllKeys()
	for _, key := range m.keys {
		key.expired = true
	}
	m.forgetKeys()
}

func (m *ledgerModel) forgetKeys() {
	maps.DeleteFunc(m.keys, func(_ [2]string, key *modelledKey) bool { return key.expired && key.trimmed })
}

// wantRows compares all but the wording of a skip's reason.
func (m *ledgerModel) wantRows(what string, got, want []ids.LedgerRow) {
	m.t.Helper()
	for i, row := range got {
		if row.Unknown != "" {
			got[i].Unknown = "lost"
		} else if row.Skipped > 0 {
			row.Void.Reason = ""
		}
	}
	if !slices.EqualFunc(got, want, func(a, b ids.LedgerRow) bool { return reflect.DeepEqual(a, b) }) {
		m.t.Fatalf("%s gave\n%+v\nwant\n%+v", what, got, want)
	}
}

func (m *ledgerModel) where(wanted func(ids.LedgerRow) bool) []ids.LedgerRow {
	return slices.DeleteFunc(slices.Clone(m.rows), func(row ids.LedgerRow) bool { return !wanted(row) })
}

func (m *ledgerModel) checkList() {
	m.wantRows("the list", m.finish(m.scan("a", Always), "", 1+m.IntN(5)), m.rows)
	scope, during := m.series().Scope, Interval{From: m.stamp().Time, To: m.stamp().Time + 3}
	inTime := func(row ids.LedgerRow) bool {
		return !row.Time.Before(during.From.Time()) && row.Time.Before(during.To.Time())
	}
	m.wantRows(fmt.Sprint("the list of ", scope, during), m.finish(m.scan("a", during), scope, 1+m.IntN(5)),
		m.where(func(row ids.LedgerRow) bool { return inTime(row) && row.Series.Scope == scope }))
	count, err := m.scan("a", during).Count()
	if m.check(err); count != int64(len(m.where(inTime))) || m.ledger("a").LedgerRows() != int64(len(m.rows)) {
		m.t.Fatalf("%d rows are counted, and %d in %v, of %+v", m.ledger("a").LedgerRows(), count, during, m.rows)
	}
}

func (m *ledgerModel) checkLookups() {
	l := m.ledger("a")
	number, viewer, row := m.number()
	var want []ids.LedgerRow
	if row != nil { // which may stand for many skipped numbers
		want = append(want, *row)
		want[0].Number, want[0].ID = int64(number.Position)+1, fmt.Sprint(number.Position+1)
		want[0].Skipped = min(row.Skipped, 1)
	}
	got, numberErr := m.RowsOfNumber(l, number, viewer)
	if m.wantRows(fmt.Sprint(number, " for ", viewer), got, want); errors.Is(numberErr, ids.ErrNotFound) != (row == nil) {
		m.t.Fatalf("%v for %v: %v", number, viewer, numberErr)
	}

	scope, key := number.Series.Scope, m.key()
	want = m.where(func(row ids.LedgerRow) bool {
		return row.Series.Scope == scope && row.Key == key && (viewer.Admin || viewer.Token == row.Token)
	})
	got, keyErr := m.RowsOfKey(l, scope, key, viewer)
	if m.wantRows(fmt.Sprint(key, " for ", viewer), got, want); errors.Is(keyErr, ids.ErrNotFound) != (len(want) == 0) {
		m.t.Fatalf("%s for %v: %v", key, viewer, keyErr)
	}
}
