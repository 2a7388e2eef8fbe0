package proxy

import (
	"strconv"
	"testing"
)

func TestSeenOnlyRisesAndItsTableIsBounded(t *testing.T) {
	var table seenTable
	for i := range maxRemembered + 10 {
		table.merge(strconv.Itoa(i), remembered{seen: 1})
	}
	table.merge("s", remembered{seen: 7})
	table.merge("s", remembered{seen: 3})
	if seen, size := table.get("s").seen, len(table.byName); seen != 7 || size != maxRemembered {
		t.Errorf("seen is %d, in a table of %d", seen, size)
	}
}
