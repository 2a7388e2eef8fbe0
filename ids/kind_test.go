package ids

import (
	"math"
	"regexp"
	"testing"
)

func TestModesKeepTheirNumbersAndNames(t *testing.T) {
	for number, name := range []string{"unique", "ordered", "gapless"} {
		var mode Mode
		if err := mode.UnmarshalText([]byte(name)); err != nil || int(mode) != number {
			t.Errorf("%s is read as %d, %v", name, mode, err)
		}
		if text, err := mode.MarshalText(); err != nil || string(text) != name {
			t.Errorf("%s is written as %s, %v", name, text, err)
		}
	}
	_, err := ParseMode("fast")
	wantInvalid(t, err, `unknown mode "fast": use unique, ordered or gapless`)
}

func TestKindsRefuseWhatTheyCannotMean(t *testing.T) {
	snowflake, scrambled := DefineSnowflake("s", layoutOf(t, "twitter")), DefineScrambledBits("s", 31)
	for _, test := range []struct {
		d      Definition
		change func(*Definition)
		want   string
	}{
		{scrambled, func(d *Definition) { d.Mode = Ordered }, "cannot be ordered"},
		{scrambled, func(d *Definition) { d.Start = 5 }, "no start"},
		{scrambled, func(d *Definition) { d.ScrambleBits = 64 }, "4 to 63 bits"},
		{scrambled, func(d *Definition) { d.ScrambleDigits = 5 }, "another kind"},
		{DefineScrambledDigits("s", math.MinInt), func(*Definition) {}, "1 to 18 digits"},
		{snowflake, func(d *Definition) { d.Snowflake.LastWorker = 1024 }, "0-1023"},
		{snowflake, func(d *Definition) { d.Snowflake.Horizon = 0 }, "the horizon"},
		{snowflake, func(d *Definition) { d.Snowflake.ClockPolicy = ClockBits }, "needs a rollback field"},
		{snowflake, func(d *Definition) { d.Snowflake.MaxWait = -1 }, "negative"},
		{DefineUUID("s", 4), func(d *Definition) { d.UUIDVersion = 1 }, "4 or 7"},
		{DefineUUID("s", 4), func(d *Definition) { d.Width = 3 }, "no width"},
	} {
		test.change(&test.d)
		wantInvalid(t, test.d.Validate(), test.want)
	}
}

func TestTextForms(t *testing.T) {
	d := DefineCounter("s")
	d.Prefix, d.Width = "order-", 10
	for id, want := range map[int64]string{0: "order-0000000000", 42: "order-0000000042", math.MaxInt64: "order-9223372036854775807"} {
		if back, err := d.Parse(want); d.Format(id) != want || back != id || err != nil {
			t.Errorf("%d gives %s, and %s gives %d, %v", id, d.Format(id), want, back, err)
		}
	}
	for _, text := range []string{"", "order-", "order--1", "user-1", "9223372036854775808"} {
		_, err := d.Parse(text)
		wantInvalid(t, err, "is no ID")
	}
}

func TestUUIDsHaveTheirVersionAndVariant(t *testing.T) {
	for version, digit := range map[int]string{4: "4", 7: "7"} {
		d := DefineUUID("s", version)
		d.Prefix = "u_"
		form := regexp.MustCompile(`^u_[0-9a-f]{8}-[0-9a-f]{4}-` + digit + `[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`)
		last := ""
		for range 1000 {
			id := d.NewUUID()
			if !form.MatchString(id) || id == last || version == 7 && id < last {
				t.Fatalf("version %d gives %s after %s", version, id, last)
			}
			last = id
		}
	}
}
