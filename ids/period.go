package ids

import (
	"fmt"
	"time"
)

// Date is a day of the calendar in no time zone, as the number yyyymmdd. Dates compare as
// numbers do, and the zero Date stands for none.
type Date uint32

// The dates that have a year of four digits.
const (
	firstDate Date = 1000_01_01
	lastDate  Date = 9999_12_31
)

// DateOf returns the date that t shows in its location. It stays within the years 1000 to 9999,
// so that a wild clock gives a date too.
func DateOf(t time.Time) Date {
	switch year, month, day := t.Date(); {
	case year < firstDate.Year():
		return firstDate
	case year > lastDate.Year():
		return lastDate
	default:
		return Date(year*10000 + int(month)*100 + day)
	}
}

// ParseDate is the inverse of [Date.String]. The empty text gives the zero Date.
func ParseDate(text string) (Date, error) {
	if text == "" {
		return 0, nil
	}
	t, err := time.Parse(time.DateOnly, text)
	if err != nil || t.Year() < firstDate.Year() {
		return 0, ErrInvalid.Errorf("%.40q is no date: write a day that exists, as in 2027-03-01, in the years 1000 to 9999", text)
	}
	return DateOf(t), nil
}

// Year returns the year of d.
func (d Date) Year() int { return int(d / 10000) }

// Month returns the month of d.
func (d Date) Month() time.Month { return time.Month(d / 100 % 100) }

// Day returns the day of the month.
func (d Date) Day() int { return int(d % 100) }

// UTC returns the start of d in UTC.
func (d Date) UTC() time.Time { return time.Date(d.Year(), d.Month(), d.Day(), 0, 0, 0, 0, time.UTC) }

// Valid reports whether d is a day that exists.
func (d Date) Valid() bool { return DateOf(d.UTC()) == d }

// String returns d as in 2027-03-01, or the empty text for the zero Date.
func (d Date) String() string {
	if d == 0 {
		return ""
	}
	return fmt.Sprintf("%04d-%02d-%02d", d.Year(), d.Month(), d.Day())
}

// MarshalText implements [encoding.TextMarshaler].
func (d Date) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Date) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDate(string(text))
	return err
}

// Reset says how often a sequence starts again. The time from one start to the next is a
// period, and a period is named by its first day.
type Reset uint8

// The values are stored on disk and never change.
const (
	// Never is the Reset of a sequence that has no periods.
	Never Reset = iota
	// Daily starts again at each midnight.
	Daily
	// Monthly starts again on the first of each month.
	Monthly
	// Yearly starts again on the first of January.
	Yearly
)

var resetNames = [...]string{Never: "never", Daily: "daily", Monthly: "monthly", Yearly: "yearly"}

// ParseReset is the inverse of [Reset.String].
func ParseReset(name string) (Reset, error) {
	for reset, known := range resetNames {
		if name == known {
			return Reset(reset), nil
		}
	}
	return 0, ErrInvalid.Errorf("unknown reset %q: use daily, monthly or yearly", name)
}

func (r Reset) String() string {
	if int(r) < len(resetNames) {
		return resetNames[r]
	}
	return fmt.Sprintf("reset(%d)", r)
}

// MarshalText implements [encoding.TextMarshaler].
func (r Reset) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (r *Reset) UnmarshalText(text []byte) (err error) {
	*r, err = ParseReset(string(text))
	return err
}

// Period returns the period in which a date lies. It is zero for [Never] and for the zero Date.
func (r Reset) Period(d Date) Date {
	switch {
	case d == 0 || r == Never:
		return 0
	case r == Yearly:
		return d/10000*10000 + 1_01
	case r == Monthly:
		return d/100*100 + 1
	}
	return d
}

// Add returns the period that comes n periods after the given one, or before it if n is
// negative. It stops at the years 1000 and 9999.
func (r Reset) Add(period Date, n int) Date {
	var years, months, days int
	switch r {
	case Yearly:
		years = n
	case Monthly:
		months = n
	default:
		days = n
	}
	return r.Period(DateOf(period.UTC().AddDate(years, months, days)))
}

// Label returns a period as people name it: 2027, 2027-03 or 2027-03-01.
func (r Reset) Label(period Date) string {
	switch text := period.String(); {
	case period == 0:
		return ""
	case r == Yearly:
		return text[:len("2027")]
	case r == Monthly:
		return text[:len("2027-03")]
	default:
		return text
	}
}

// ParsePeriod returns the period that text names, by its [Reset.Label] or by any of its dates.
func (r Reset) ParsePeriod(text string) (Date, error) {
	full := text
	switch {
	case r == Yearly && len(text) == len("2027"):
		full += "-01-01"
	case r == Monthly && len(text) == len("2027-03"):
		full += "-01"
	}
	date, err := ParseDate(full)
	if err != nil {
		return 0, ErrInvalid.Errorf("%.40q is no period of a sequence that resets %v: write a day that exists, as in 2027-03-01, in the years 1000 to 9999", text, r)
	}
	return r.Period(date), nil
}
