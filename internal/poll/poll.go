// Package poll waits for a condition that no event announces.
package poll

import (
	"context"
	"fmt"
	"time"
)

// The pause between checks doubles, so that a quick condition is seen at once and
// a slow one costs little.
const shortestPause, longestPause = time.Millisecond, 20 * time.Millisecond

// Until calls check until it returns nil. After limit, or when ctx ends, it gives
// up and returns the last error of check.
func Until(ctx context.Context, limit time.Duration, what string, check func() error) error {
	start := time.Now()
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		err := check()
		if err == nil {
			return nil
		}
		if waited := time.Since(start); waited >= limit || ctx.Err() != nil {
			return fmt.Errorf("gave up after %v waiting for %s: %w", waited.Round(time.Millisecond), what, err)
		}
		time.Sleep(pause)
	}
}
