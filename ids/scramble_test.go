package ids

import (
	"math"
	"math/rand/v2"
	"testing"
)

func scramblerOf(t *testing.T, d Definition) *Scrambler {
	t.Helper()
	if err := d.Validate(); err != nil {
		t.Fatal(err)
	}
	s, err := NewScrambler(d, []byte("0123456789abcdef"))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Issued IDs depend on these values: a change that breaks them repeats IDs.
func TestScramblingNeverChanges(t *testing.T) {
	for _, test := range []struct {
		d    Definition
		want [3]int64
	}{
		{DefineScrambledBits("s", 31), [3]int64{1922869651, 710162159, 273420233}},
		{DefineScrambledBits("s", 53), [3]int64{926242325289076, 7731580388410725, 2606967374735911}},
		{DefineScrambledBits("s", 63), [3]int64{7710025523492178304, 1872568500137407150, 1422693186933519412}},
		{DefineScrambledDigits("s", 1), [3]int64{2, 6, 8}},
		{DefineScrambledDigits("s", 6), [3]int64{404076, 437379, 921239}},
		{DefineScrambledDigits("s", 18), [3]int64{771642647207231577, 750967628618018888, 665780343671613889}},
	} {
		d, s := test.d, scramblerOf(t, test.d)
		if got := [3]int64{s.Scramble(d.Start), s.Scramble(d.Start + 1), s.Scramble(d.Max)}; got != test.want {
			t.Errorf("up to %d: got %v, want %v", d.Max, got, test.want)
		}
	}
}

// A map of a finite set into itself that has an inverse is a bijection. Domains
// of up to 100,000 values are covered in full, and larger ones sampled.
func TestScramblingIsABijection(t *testing.T) {
	var all []Definition
	for bits := minScrambleBits; bits <= maxScrambleBits; bits++ {
		all = append(all, DefineScrambledBits("s", bits))
	}
	for digits := 1; digits <= maxScrambleDigits; digits++ {
		all = append(all, DefineScrambledDigits("s", digits))
	}
	r := rand.New(rand.NewPCG(1, 1))
	for _, d := range all {
		s, size := scramblerOf(t, d), int64(d.Capacity())
		check := func(value int64) {
			id := s.Scramble(value)
			if back, err := s.Unscramble(id); id < d.Start || id > d.Max || err != nil || back != value {
				t.Fatalf("up to %d: %d gives %d, which gives %d, %v", d.Max, value, id, back, err)
			}
		}
		if size <= 100_000 {
			for i := range size {
				check(d.Start + i)
			}
			continue
		}
		for i := range int64(200) {
			check(d.Start + i)
			check(d.Max - i)
			check(d.Start + r.Int64N(size))
		}
	}
}

func TestScramblerRefusals(t *testing.T) {
	d := DefineScrambledDigits("s", 3)
	_, err := NewScrambler(d, make([]byte, 32))
	wantInvalid(t, err, "key of 16 bytes")
	_, err = NewScrambler(DefineCounter("s"), make([]byte, ScrambleKeyBytes))
	wantInvalid(t, err, "needs a scrambled sequence")
	s := scramblerOf(t, d)
	for _, id := range []int64{math.MinInt64, 0, 99, 1000, math.MaxInt64} {
		_, err = s.Unscramble(id)
		wantInvalid(t, err, "from 100 to 999")
	}
	defer func() {
		if recover() == nil {
			t.Error("a value outside the sequence was scrambled")
		}
	}()
	s.Scramble(1000)
}
