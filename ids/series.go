package ids

import (
	"cmp"
	"fmt"
	"math"
	"strings"
)

// Defaults and bounds of a sequence that has series.
const (
	// DefaultZone is the zone of a sequence that resets and names none.
	DefaultZone = "UTC"
	// DefaultKeepPeriods is the default of [Definition.KeepPeriods].
	DefaultKeepPeriods = 3
	// DefaultMaxSeries is the default of [Definition.MaxSeries].
	DefaultMaxSeries = 100_000

	maxKeepPeriods = 1000
	maxMaxSeries   = 10_000_000
	maxZoneBytes   = 64
)

// Series names one of the counters of a sequence that resets, is scoped, or both. Each has a
// mark of its own, and keeps the promise of the sequence's mode. The zero Series stands for the
// one counter of any other sequence.
type Series struct {
	// Scope is a name that the caller chooses, such as a tenant's. It is empty unless the
	// sequence is scoped.
	Scope string
	// Period is zero unless the sequence resets.
	Period Date
}

// HasSeries reports whether the sequence resets or is scoped.
func (d Definition) HasSeries() bool { return d.Reset != Never || d.Scoped }

// WithDefaults fills in the settings that a reset, a scope or a ledger calls for, where they
// are zero, and lowers a counter's default max to what a numeric format holds. Call it on a new
// definition, after those are set.
func (d Definition) WithDefaults() Definition {
	if d.Reset != Never {
		d.Zone, d.KeepPeriods = cmp.Or(d.Zone, DefaultZone), cmp.Or(d.KeepPeriods, DefaultKeepPeriods)
	}
	if d.Scoped {
		d.MaxSeries = cmp.Or(d.MaxSeries, DefaultMaxSeries)
	}
	if d.Ledger {
		d.MaxLedgerRows = cmp.Or(d.MaxLedgerRows, DefaultMaxLedgerRows)
	}
	if d.Kind == Counter && d.TextFormat != "" && d.Max == math.MaxInt64 {
		d.Max = d.defaultMax()
	}
	return d
}

func (d Definition) validateSeries() error {
	switch resets := d.Reset != Never; {
	case d.Reset > Yearly:
		return ErrInvalid.Errorf("unknown %v: use daily, monthly or yearly", d.Reset)
	case d.HasSeries() && d.Kind != Counter:
		return ErrInvalid.Errorf("a %v sequence can neither reset nor be scoped: only a counter has series", d.Kind)
	case !resets && d.Zone != "":
		return ErrInvalid.Errorf("a zone says when a period ends, so it needs a reset: daily, monthly or yearly")
	case !resets && d.KeepPeriods != 0:
		return ErrInvalid.Errorf("a sequence has periods to keep only with a reset: daily, monthly or yearly")
	case resets && d.Zone == "":
		return ErrInvalid.Errorf("a sequence that resets needs a zone, such as UTC or Asia/Shanghai")
	case resets && (d.KeepPeriods < 1 || d.KeepPeriods > maxKeepPeriods):
		return ErrInvalid.Errorf("the number of past periods to keep must be from 1 to %d, not %d", maxKeepPeriods, d.KeepPeriods)
	case !d.Scoped && d.MaxSeries != 0:
		return ErrInvalid.Errorf("max series limits the scopes of one period, so the sequence must be scoped")
	case d.Scoped && (d.MaxSeries < 1 || d.MaxSeries > maxMaxSeries):
		return ErrInvalid.Errorf("max series must be from 1 to %d, not %d", maxMaxSeries, d.MaxSeries)
	}
	return checkText("the zone", d.Zone, maxZoneBytes)
}

// CheckChoice reports why a caller cannot choose a series by this scope and date. The zero date
// asks for the current period.
func (d Definition) CheckChoice(scope string, date Date) error {
	switch {
	case d.Scoped && scope == "":
		return ErrInvalid.Errorf("sequence %q is scoped, so a request must name its scope", d.Name)
	case !d.Scoped && scope != "":
		return ErrInvalid.Errorf("sequence %q is not scoped: leave the scope out", d.Name)
	case d.Reset == Never && date != 0:
		return d.errNoReset()
	case date != 0 && !date.Valid():
		return ErrInvalid.Errorf("%v is no date", date)
	}
	return checkScope(scope)
}

func checkScope(scope string) error {
	err := checkText("the scope", scope, MaxScopeBytes)
	if err == nil && strings.TrimSpace(scope) != scope {
		return ErrInvalid.Errorf("the scope %q begins or ends with a space, which would start a second series that looks the same: trim it", scope)
	}
	return err
}

// ParsePeriod is [Reset.ParsePeriod] for the sequence. The empty text gives the zero Date.
func (d Definition) ParsePeriod(text string) (Date, error) {
	if text != "" && d.Reset == Never {
		return 0, d.errNoReset()
	}
	return d.Reset.ParsePeriod(text)
}

func (d Definition) errNoReset() error {
	return ErrInvalid.Errorf("sequence %q does not reset: leave the date out", d.Name)
}

// SeriesName names a series of the sequence for a message, as in
// `sequence "invoices" (scope "acme", period 2027)`.
func (d Definition) SeriesName(s Series) string {
	switch period := d.Reset.Label(s.Period); {
	case s.Scope != "" && period != "":
		return fmt.Sprintf("sequence %q (scope %q, period %s)", d.Name, s.Scope, period)
	case s.Scope != "":
		return fmt.Sprintf("sequence %q (scope %q)", d.Name, s.Scope)
	case period != "":
		return fmt.Sprintf("sequence %q (period %s)", d.Name, period)
	}
	return fmt.Sprintf("sequence %q", d.Name)
}

// CheckSeriesRoom is [Definition.CheckRoom] for one series.
func (d Definition) CheckSeriesRoom(s Series, p Position, count int64) error {
	switch capacity := d.Capacity(); {
	case p >= capacity:
		return ErrExhausted.Errorf("%s is exhausted: it has reached its max, %s", d.SeriesName(s), d.describeMax())
	case Position(count) > capacity-p:
		return ErrExhausted.Errorf("%s is nearly exhausted: %d IDs were asked for and %d are left up to its max, %s",
			d.SeriesName(s), count, capacity-p, d.describeMax())
	}
	return nil
}
