package fsm

import (
	"errors"
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
)

func createResetting(name string, reset ids.Reset, scoped bool) *Create {
	cmd := create(name, ids.Ordered)
	cmd.Definition.Reset, cmd.Definition.Scoped = reset, scoped
	cmd.Definition, cmd.Floor = cmd.Definition.WithDefaults(), reset.Period(march1)
	return cmd
}

func (m *machine) wantDated(key, sequence string, series ids.Series) {
	m.t.Helper()
	got, err := m.DatedKey(key)
	if m.check(err); got != (DatedKey{Sequence: sequence, Series: series}) {
		m.t.Errorf("%s stands for %+v, want %q and %+v", key, got, sequence, series)
	}
}

func TestADatedKeyNamesASeries(t *testing.T) {
	m := newMachine(t)
	m.commit(createResetting("day", ids.Daily, false), createResetting("month", ids.Monthly, false),
		createResetting("a:year", ids.Yearly, true), create("plain", ids.Ordered))
	m.wantDated("day:2027:03:02", "day", in("", march2))
	m.wantDated("month:2027-03", "month", in("", march1))
	m.wantDated("a:year:eu:2027", "a:year", in("eu", 2027_01_01))
	for _, name := range []string{"day", "plain:20270301", "none:20270301", "day:eu:20270301", "a:year:eu:west:2027"} {
		m.wantDated(name, "", ids.Series{})
	}
	for key, form := range map[string]string{
		"day:20270230": "day:YYYYMMDD,", "day:270301": "day:YYYYMMDD,", "month:20270301": "month:YYYYMM,",
		"a:year:2027": "a:year:SCOPE:YYYY,", "a:year:eu:202703": "a:year:SCOPE:YYYY,",
	} {
		got, err := m.DatedKey(key)
		if m.check(err); !errors.Is(got.Err, ids.ErrInvalid) || !strings.Contains(got.Err.Error(), form) {
			t.Errorf("%s gave %v, want a refusal that shows %s", key, got.Err, form)
		}
	}
}

func TestOnlyAPlainCreateTakesADatedKey(t *testing.T) {
	const key = "day:20270301"
	m := newMachine(t)
	m.commit(createResetting("day", ids.Daily, false))
	for _, name := range []string{key, "day:20270230"} {
		ensure := create(name, ids.Ordered)
		ensure.IfMissing = true
		m.wantRefused(ensure, ids.ErrConflict, "second counter")
		m.wantRefused(&Import{Definition: ids.DefineCounter(name), Next: 5, Force: true}, ids.ErrConflict, "idraft sequence advance --date")
	}
	m.commit(create(key, ids.Ordered))
	m.wantDated(key, "", ids.Series{})
	m.wantDated("day:20270302", "day", in("", march2))
	m.commit(&Import{Definition: ids.DefineCounter(key), Next: 5}, &Delete{Name: key})
	m.wantDated(key, "", ids.Series{})
}

func TestADeletedSequenceKeepsItsDatedKeysIfItHasIssued(t *testing.T) {
	m := newMachine(t)
	m.commit(createResetting("used", ids.Daily, false), createResetting("unused", ids.Daily, false))
	m.commit(&Reserve{Name: "used", Series: in("", march1), Count: 1})
	m.commit(&Delete{Name: "used"}, &Delete{Name: "unused"})
	m.wantDated("used:20270301", "used", in("", march1))
	m.wantDated("unused:20270301", "", ids.Series{})
}

func TestAKeyThatSuitsTwoSequencesStaysWithTheOlder(t *testing.T) {
	m := newMachine(t)
	m.commit(createResetting("a", ids.Daily, true), createResetting("b:eu", ids.Daily, false), createResetting("c:eu", ids.Monthly, false))
	m.now++
	m.commit(createResetting("a:eu", ids.Daily, false), createResetting("b", ids.Daily, true), createResetting("c", ids.Daily, true))
	m.wantDated("a:eu:20270301", "a", in("eu", march1))
	m.wantDated("b:eu:20270301", "b:eu", in("", march1))
	m.wantDated("c:eu:20270301", "c", in("eu", march1))
	m.wantDated("c:eu:202703", "c:eu", in("", march1))
}
