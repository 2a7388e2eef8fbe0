//go:build unix

package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/ids"
)

// lap is the number of IDs between looks at the clock, which costs more than an ID.
const lap = 1 << 16

func measureBuffered(ctx context.Context, l *lab) error {
	c, err := l.startIdraft(ctx)
	if err != nil {
		return err
	}
	conn, sequence, err := c.sequence(ctx, ids.Unique)
	if err != nil {
		return err
	}
	defer conn.Close()
	var counter atomic.Int64
	laps := map[row]func() error{
		atomicAdd: func() error {
			for range lap {
				counter.Add(1)
			}
			return ctx.Err()
		},
		bufferedNext: func() error {
			for range lap {
				if _, err := sequence.Next(ctx); err != nil {
					return err
				}
			}
			return ctx.Err()
		},
	}
	// The buffer first has to grow to the demand.
	if _, err := spin(1, l.duration/3, laps[bufferedNext]); err != nil {
		return err
	}
	for _, goroutines := range []int{1, 2} {
		for r, run := range laps {
			costs := make([]float64, l.repeats)
			for i := range costs {
				if costs[i], err = spin(goroutines, l.duration/3, run); err != nil {
					return err
				}
			}
			l.loops[measure{r, goroutines}] = median(costs)
		}
	}
	return nil
}

// spin returns the nanoseconds that pass for each ID, over all goroutines.
func spin(goroutines int, duration time.Duration, run func() error) (float64, error) {
	var laps atomic.Int64
	var group sync.WaitGroup
	errs := make([]error, goroutines)
	start := time.Now()
	for i := range errs {
		group.Go(func() {
			for more := true; more; more = errs[i] == nil && time.Since(start) < duration {
				errs[i] = run()
				laps.Add(1)
			}
		})
	}
	group.Wait()
	return float64(time.Since(start)) / float64(laps.Load()*lap), errors.Join(errs...)
}
