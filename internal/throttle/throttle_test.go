package throttle

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachPeriodAllowsAFewKeysOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var keys Keys
		for range 2 {
			for i := range 2 * maxKeys {
				if first, again := keys.Allow(fmt.Sprint(i)), keys.Allow(fmt.Sprint(i)); first != (i < maxKeys) || again {
					t.Errorf("key %d: got %v, then %v", i, first, again)
				}
			}
			time.Sleep(period)
		}
	})
}
