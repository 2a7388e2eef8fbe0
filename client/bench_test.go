package client

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// runParallel divides b.N iterations among goroutines.
func runParallel(b *testing.B, goroutines int, loop func(iterations int)) {
	b.Helper()
	b.ReportAllocs()
	b.ResetTimer()
	var running sync.WaitGroup
	for range goroutines {
		running.Go(func() { loop(b.N / goroutines) })
	}
	running.Wait()
}

func loopNext(b *testing.B, s *Sequence) func(iterations int) {
	return func(iterations int) {
		ctx := b.Context()
		for range iterations {
			if _, err := s.Next(ctx); err != nil {
				b.Error(err)
				return
			}
		}
	}
}

func BenchmarkNext(b *testing.B) {
	for _, goroutines := range []int{1, 2} {
		b.Run(fmt.Sprintf("atomic/goroutines=%d", goroutines), func(b *testing.B) {
			counter := &new(block).taken
			runParallel(b, goroutines, func(iterations int) {
				for range iterations {
					counter.Add(1)
				}
			})
		})
		b.Run(fmt.Sprintf("buffered/goroutines=%d", goroutines), func(b *testing.B) {
			s := connect(b, Config{}, newFakeCluster().start(b)).Sequence(ids.Unique.String())
			next(b, s)
			runParallel(b, goroutines, loopNext(b, s))
		})
	}
}

// BenchmarkStream includes the time and allocations of the fake node.
func BenchmarkStream(b *testing.B) {
	for _, callers := range []int{1, 64} {
		b.Run(fmt.Sprintf("callers=%d", callers), func(b *testing.B) {
			n := newFakeCluster().start(b)
			n.setScript(func(_ context.Context, m *idraftv1.StreamRequest) (*idraftv1.BatchResponse, error) {
				n.locked(func() { n.messages = n.messages[:0] })
				return n.answer(m), nil
			})
			s := connect(b, Config{}, n).Sequence(ids.Ordered.String())
			next(b, s)
			runParallel(b, callers, loopNext(b, s))
		})
	}
}

func BenchmarkScrambled(b *testing.B) {
	s := connect(b, Config{}, startScrambled(b, 63)).Sequence("scrambled")
	next(b, s)
	runParallel(b, 1, loopNext(b, s))
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "IDs/s")
}

// BenchmarkSnowflake computes its rate from the time elapsed or the time that the
// ticks used stand for, whichever is longer. A minter may run ahead of its clock,
// which would otherwise inflate the rate.
func BenchmarkSnowflake(b *testing.B) {
	for _, bench := range []struct{ name, fields string }{{"twitter", "twitter"}, {"wide", "time:41,worker:4,sequence:18"}} {
		b.Run(bench.name, func(b *testing.B) {
			n := startSnowflake(b, bench.fields, nil)
			s, layout := connect(b, Config{}, n).Sequence("flakes"), n.leaseState().layout
			first := next(b, s)
			runParallel(b, 1, loopNext(b, s))
			b.StopTimer()
			last := next(b, s)
			ticks := decode(b, n, last).Tick - decode(b, n, first).Tick + 1
			rate := float64(b.N) / max(b.Elapsed().Seconds(), float64(ticks)*layout.Tick().Seconds())
			b.ReportMetric(rate, "IDs/s")
			b.ReportMetric(100*rate/layout.Rate(), "%-of-layout")
		})
	}
}
