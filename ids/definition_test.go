package ids

import (
	"errors"
	"io"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"
)

// edgeDefinitions combines the values at which 64-bit arithmetic goes wrong.
func edgeDefinitions() (all []Definition) {
	for _, start := range edges {
		for _, increment := range edges[1:] {
			for _, limit := range edges {
				if start <= limit {
					d := DefineCounter("s")
					d.Start, d.Increment, d.Max = start, increment, limit
					all = append(all, d)
				}
			}
		}
	}
	return all
}

var edges = []int64{0, 1, 2, 3, 10, math.MaxInt32, 1 << 32, 1<<62 - 1, 1 << 62, math.MaxInt64 - 2, math.MaxInt64 - 1, math.MaxInt64}

func exactValue(d Definition, p Position) *big.Int {
	v := new(big.Int).SetUint64(uint64(p))
	return v.Add(v.Mul(v, big.NewInt(d.Increment)), big.NewInt(d.Start))
}

func below(v *big.Int, n int64) bool { return v.Cmp(big.NewInt(n)) < 0 }
func above(v *big.Int, n int64) bool { return v.Cmp(big.NewInt(n)) > 0 }

func TestCapacityCountsTheValuesUpToMax(t *testing.T) {
	for _, d := range edgeDefinitions() {
		if n := d.Capacity(); above(exactValue(d, n-1), d.Max) || !above(exactValue(d, n), d.Max) {
			t.Fatalf("%+v: capacity %d", d, n)
		}
	}
}

func TestValuesAndRangesAreExact(t *testing.T) {
	for _, d := range edgeDefinitions() {
		n := d.Capacity()
		for _, p := range []Position{0, n / 2, n - 1} {
			if got, want := d.Value(p), exactValue(d, p); want.Cmp(big.NewInt(got)) != 0 {
				t.Fatalf("%+v: Value(%d) = %d, want %v", d, p, got, want)
			}
		}
		r := d.Range(n/2, n)
		if r.First != d.Value(n/2) || r.Last() != d.Value(n-1) || Position(r.Count) != n-n/2 {
			t.Fatalf("%+v: the upper half is %+v", d, r)
		}
	}
}

func TestCeilingIsTheLowestPositionNotBelow(t *testing.T) {
	for _, d := range edgeDefinitions() {
		for _, id := range append([]int64{math.MinInt64, -1}, edges...) {
			if p := d.PositionFrom(id); below(exactValue(d, p), id) || p > 0 && !below(exactValue(d, p-1), id) {
				t.Fatalf("%+v: PositionFrom(%d) = %d", d, id, p)
			}
		}
	}
}

func TestCheckRoomAdmitsExactlyWhatFits(t *testing.T) {
	for _, d := range edgeDefinitions() {
		n := d.Capacity()
		for _, p := range []Position{0, 1, n / 2, n - 1, n} {
			for _, count := range edges[1:] {
				err := d.CheckRoom(p, count)
				if fits := !above(exactValue(d, p+Position(count)-1), d.Max); fits && err != nil || !fits && !errors.Is(err, ErrExhausted) {
					t.Fatalf("%+v: CheckRoom(%d, %d) = %v", d, p, count, err)
				}
			}
		}
	}
}

// wantInvalid expects ErrInvalid with that text, or no error if there is no text.
func wantInvalid(t *testing.T, err error, text string) {
	t.Helper()
	if text == "" && err != nil || text != "" && (!errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), text)) {
		t.Errorf("got error %v, want %q", err, text)
	}
}

func TestValidateNamesTheFault(t *testing.T) {
	for _, test := range []struct {
		edit func(*Definition)
		want string
	}{
		{func(*Definition) {}, ""},
		{func(d *Definition) { d.Start, d.Max, d.Mode = 0, 0, Gapless }, ""},
		{func(d *Definition) { d.RangeSize, d.MaxRange, d.KeyRetention = 1, 1, time.Second }, ""},
		{func(d *Definition) { d.Name = "" }, "name is empty"},
		{func(d *Definition) { d.Mode = Gapless + 1 }, "unknown mode(3)"},
		{func(d *Definition) { d.Start = -1 }, "start -1 is negative"},
		{func(d *Definition) { d.Increment = 0 }, "increment must be at least 1, not 0"},
		{func(d *Definition) { d.Start, d.Max = 6, 5 }, "start 6 is above max 5"},
		{func(d *Definition) { d.RangeSize = 0 }, "range size must be at least 1, not 0"},
		{func(d *Definition) { d.MaxRange = 999 }, "range size 1000 is above max range 999"},
		{func(d *Definition) { d.KeyRetention = time.Millisecond }, "at least 1s, not 1ms"},
		{func(d *Definition) { d.Description = strings.Repeat("x", 1025) }, "description is 1025 bytes long"},
	} {
		d := DefineCounter("orders")
		test.edit(&d)
		wantInvalid(t, d.Validate(), test.want)
	}
}

func TestCheckCount(t *testing.T) {
	for count, want := range map[int64]string{
		math.MinInt64: "at least 1",
		0:             "at least 1, not 0",
		1:             "",
		10_000_000:    "",
		10_000_001:    `above the max range of sequence "orders", 10000000`,
	} {
		wantInvalid(t, DefineCounter("orders").CheckCount(count), want)
	}
}

func TestNamesAndKeysArePrintableAndBounded(t *testing.T) {
	for limit, check := range map[int]func(string) error{MaxNameBytes: CheckName, MaxKeyBytes: CheckKey} {
		for text, want := range map[string]string{
			"eu/订单 2024:a":               "",
			strings.Repeat("x", limit):   "",
			strings.Repeat("x", limit+1): "bytes long",
			strings.Repeat("é", limit):   "bytes long",
			"":                           "is empty",
			"a\xff":                      "not valid UTF-8",
			"a\x00b":                     "U+0000",
			"a\n":                        "U+000A",
			"\x1b[2J":                    "U+001B",
			"a\u202eb":                   "U+202E",
		} {
			wantInvalid(t, check(text), want)
		}
	}
}

func TestRangeYieldsItsIDs(t *testing.T) {
	r := Range{First: math.MaxInt64 - 10, Count: 3, Increment: 5}
	if got := slices.Collect(r.All()); !slices.Equal(got, []int64{math.MaxInt64 - 10, math.MaxInt64 - 5, math.MaxInt64}) {
		t.Errorf("got %v", got)
	}
	for range r.All() {
		break // panics if the iterator goes on
	}
}

func TestErrorfMatchesItsReasonAndCause(t *testing.T) {
	err := ErrUnavailable.Errorf("node %d: %w", 2, io.EOF)
	if err.Error() != "node 2: EOF" || !errors.Is(err, ErrUnavailable) || !errors.Is(err, io.EOF) || errors.Is(err, ErrInvalid) {
		t.Errorf("got %#v", err)
	}
	var reason Reason
	if !errors.As(ErrLimit.Errorf("%w", err), &reason) || reason != ErrLimit {
		t.Errorf("the reason is %q, want the outer one", reason)
	}
}
