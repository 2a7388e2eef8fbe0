package ids

import (
	"fmt"
	"testing"
	"time"
)

func BenchmarkScramble(b *testing.B) {
	for _, d := range []Definition{DefineScrambledBits("31 bits", 31), DefineScrambledBits("63 bits", 63), DefineScrambledDigits("10 digits", 10)} {
		b.Run(d.Name, func(b *testing.B) {
			s, err := NewScrambler(d, make([]byte, ScrambleKeyBytes))
			if err != nil {
				b.Fatal(err)
			}
			b.ReportAllocs()
			for i := int64(0); b.Loop(); i++ {
				s.Scramble(d.Start + i)
			}
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "IDs/s")
		})
	}
}

// BenchmarkMint runs on the real clocks, so a layout's rate bounds it.
func BenchmarkMint(b *testing.B) {
	for _, fields := range []string{"twitter", "time:41,worker:4,sequence:18"} {
		for _, policy := range []ClockPolicy{ClockSteady, ClockWait} {
			b.Run(fmt.Sprintf("%s/%v", fields, policy), func(b *testing.B) {
				layout, err := NewLayout(fields, 0, time.Time{})
				if err != nil {
					b.Fatal(err)
				}
				start := time.Now()
				m := NewMinter(SnowflakeSettings{Layout: layout, ClockPolicy: policy, MaxWait: time.Second},
					Clock{Wall: time.Now, Monotonic: func() time.Duration { return time.Since(start) }})
				if err := m.Adopt(Lease{ID: "a", From: layout.TickAt(start), Until: layout.Ticks(), Now: start}); err != nil {
					b.Fatal(err)
				}
				b.ReportAllocs()
				for b.Loop() {
					for {
						_, wait, err := m.Mint()
						if err != nil {
							b.Fatal(err)
						}
						if wait == 0 {
							break
						}
					}
				}
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "IDs/s")
			})
		}
	}
}

func BenchmarkText(b *testing.B) {
	for _, format := range []string{"{yyyy}{mm}{dd}{n:6}", "{scope}-{yy}{mm}{dd}-{n:4}{check}", "{n:base32:8}{check}"} {
		b.Run(format, func(b *testing.B) {
			f, series := formatted(format).Formatter(), Series{Scope: "acme", Period: 2027_03_01}
			b.ReportAllocs()
			for i := int64(0); b.Loop(); i++ {
				f.Text(series, i%1_000_000)
			}
		})
	}
}
