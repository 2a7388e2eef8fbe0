package ids

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestOnlyADayThatExistsIsADate(t *testing.T) {
	if d, err := ParseDate("2028-02-29"); err != nil || d != 2028_02_29 || d.String() != "2028-02-29" {
		t.Errorf("got %v, %v", d, err)
	}
	for _, text := range []string{"2027-02-29", "2027-3-1", "20270301", "01/03/2027", "0000-01-01", "2027-03-01T00:00:00Z"} {
		if d, err := ParseDate(text); !errors.Is(err, ErrInvalid) {
			t.Errorf("%q gives %v, %v", text, d, err)
		}
	}
}

func TestPeriodArithmetic(t *testing.T) {
	for _, test := range []struct {
		reset                Reset
		period, before, next Date
		label                string
	}{
		{Daily, 2027_12_31, 2027_12_30, 2028_01_01, "2027-12-31"},
		{Monthly, 2027_12_01, 2027_11_01, 2028_01_01, "2027-12"},
		{Yearly, 2027_01_01, 2026_01_01, 2028_01_01, "2027"},
	} {
		r := test.reset
		p := r.Period(2027_12_31)
		if p != test.period || r.Add(p, -1) != test.before || r.Add(p, 1) != test.next || r.Label(p) != test.label {
			t.Errorf("%v: %v (%s) lies between %v and %v", r, p, r.Label(p), r.Add(p, -1), r.Add(p, 1))
		}
		for _, text := range []string{test.label, "2027-12-31"} {
			if got, err := r.ParsePeriod(text); err != nil || got != p {
				t.Errorf("%v: %q gives %v, %v", r, text, got, err)
			}
		}
		if last := r.Period(DateOf(time.Unix(1<<40, 0))); r.Add(last, 1) != last || last.Year() != 9999 {
			t.Errorf("%v: the last period is %v, and then comes %v", r, last, r.Add(last, 1))
		}
	}
	if _, err := Daily.ParsePeriod("2027-12"); !errors.Is(err, ErrInvalid) {
		t.Errorf("a month names a day: %v", err)
	}
}

func TestSettingsOfSeriesAreChecked(t *testing.T) {
	for want, edit := range map[string]func(*Definition){
		"only a counter has series": func(d *Definition) { *d = DefineScrambledBits("s", 20); d.Scoped = true },
		"needs a reset":             func(d *Definition) { d.Zone = "UTC" },
		"only with a reset":         func(d *Definition) { d.KeepPeriods = 2 },
		"from 1 to 1000, not 1001":  func(d *Definition) { d.Reset, d.KeepPeriods = Daily, 1001 },
		"must be scoped":            func(d *Definition) { d.Reset, d.MaxSeries = Daily, 5 },
		"not -1":                    func(d *Definition) { d.Scoped, d.MaxSeries = true, -1 },
		"only a gapless sequence":   func(d *Definition) { d.Ledger = true },
	} {
		d := DefineCounter("s")
		edit(&d)
		if err := d.WithDefaults().Validate(); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
