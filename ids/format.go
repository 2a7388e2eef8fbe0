package ids

// Formatter turns the numbers of a sequence into its IDs, and back. For a scrambled sequence the
// number is the scrambled one. It is safe for concurrent use.
type Formatter struct {
	def Definition
}

// Formatter returns the sequence's Formatter. Keep it, since it has to read the format.
func (d Definition) Formatter() *Formatter { return &Formatter{def: d} }

// Numeric reports whether the IDs are numbers as well as text. Only a UUID, and a format that is
// not digits alone within 63 bits, is text only.
func (f *Formatter) Numeric() bool { return f.def.Kind != UUID }

// CheckSeries reports why the IDs of a series cannot be written so that they read back.
func (f *Formatter) CheckSeries(Series) error { return nil }

// Text returns the ID of a number in its text form.
func (f *Formatter) Text(_ Series, number int64) string { return f.def.Format(number) }

// Number returns the ID of a number as a number. The Formatter must be numeric.
func (f *Formatter) Number(_ Series, number int64) int64 { return number }

// Parse is the inverse of [Formatter.Text]. The series has only the parts that the format shows.
func (f *Formatter) Parse(text string) (Series, int64, error) {
	number, err := f.def.Parse(text)
	return Series{}, number, err
}

// MaxBytes returns the greatest length of an ID of the series in its text form.
func (f *Formatter) MaxBytes(Series) int { return len(f.def.Prefix) + maxWidth }

// NeedsFinishing reports whether the values of a range are not yet IDs, because the sequence has
// a format or shards.
func (d Definition) NeedsFinishing() bool { return d.TextFormat != "" || d.Shards != 0 }

func (d Definition) validateFormat() error {
	if d.TextFormat != "" {
		return ErrInvalid.Errorf("this build has no formats")
	}
	return nil
}
