package auth

import (
	"errors"
	"math"
	"testing"

	"github.com/idraft/idraft/ids"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"orders", "orders", true},
		{"orders", "orders2", false},
		{"orders", "order", false},
		{"*", "a/b:{c}", true},
		{"app/*", "app/a/b", true},
		{"app/*", "app", false},
		{"*.id", "a.id.id", true},
		{"*.id", "a.idx", false},
		{"a*b*c", "aXbYbZc", true},
		{"订单*", "订单号", true},
		{`a\*`, "a*", true},
		{`a\*`, "ab", false},
		{`a\*`, "a", false},
		{`*\*b`, "a*a*b", true},
		{Literal(`a\*`), `a\*`, true},
		{Literal(`a\*`), `a\b`, false},
	} {
		if Match(c.pattern, c.name) != c.want {
			t.Errorf("Match(%q, %q) is not %v", c.pattern, c.name, c.want)
		}
	}
}

func TestLimiterHoldsEachTokenToItsOwnBurst(t *testing.T) {
	var l Limiter
	a, b := Rights{Name: "a", Rate: 1}, Rights{Name: "b", Rate: 1}
	for _, c := range []struct {
		rights  Rights
		count   int64
		refused bool
	}{
		{a, math.MaxInt64, true},
		{a, burstSeconds, false},
		{a, burstSeconds, true},
		{b, burstSeconds, false},
		{Rights{Name: "free"}, math.MaxInt64, false},
		{Rights{Name: "huge", Rate: math.MaxInt64}, 1 << 30, false},
	} {
		if err := l.Spend(c.rights, c.count); errors.Is(err, ids.ErrLimit) != c.refused {
			t.Errorf("%s takes %d: %v", c.rights.Name, c.count, err)
		}
	}
}
