package ids

import "testing"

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
