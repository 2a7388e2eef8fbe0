package check

import (
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// BenchmarkTenMillion is the costliest shape: shuffled operations, all on one
// gapless sequence, each with a random key of its own.
func BenchmarkTenMillion(b *testing.B) {
	const n = 10_000_000
	h := sound(ids.Gapless)
	h.Sequences, h.Duration, h.Ops = h.Sequences[1:], n, make([]history.Op, n)
	random := rand.New(rand.NewPCG(1, 0))
	for i := range h.Ops {
		at := time.Duration(i)
		h.Ops[i] = keyed(random.Uint64(), next(uint16(i%3), at-time.Duration(random.IntN(50)), at, int64(i+1)))
	}
	for b.Loop() {
		b.StopTimer()
		random.Shuffle(n, func(i, j int) { h.Ops[i], h.Ops[j] = h.Ops[j], h.Ops[i] })
		runtime.GC()
		b.StartTimer()
		if r := History(h); r.Verdict != Valid || r.IDs != n {
			b.Fatalf("%+v", r)
		}
	}
	// Sys never falls, so it bounds the peak, the operations included.
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.Sys)/1e6, "peak-MB")
}
