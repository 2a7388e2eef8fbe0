//go:build unix

package main

import (
	"fmt"
	"runtime"
	"strconv"
	"time"
)

func (l *lab) printFigures() {
	fmt.Printf("Medians of %d runs of %v; %d cores, %s/%s, %s. Each call takes one ID, and latencies are in ms.\n",
		l.repeats, l.duration, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())
	if len(l.rows) > 0 {
		fmt.Printf("\n| | replicated | calls/s, 1 caller | p50 | calls/s, %d callers | p50 | p99 |\n|---|---|--:|--:|--:|--:|--:|\n", manyCallers)
	}
	for _, r := range l.rows {
		replicated := "no"
		if r.replicated {
			replicated = "3 nodes"
		}
		lone, many := l.rates[measure{r, 1}], l.rates[measure{r, manyCallers}]
		fmt.Printf("| %s | %s | %s | %.2f | %s | %.2f | %.2f |\n",
			r.name, replicated, grouped(lone.rate), ms(lone.p50), grouped(many.rate), ms(many.p50), ms(many.p99))
	}
	if len(l.loops) > 0 {
		fmt.Print("\n| ns an ID | 1 goroutine | 2 goroutines |\n|---|--:|--:|\n")
		for _, r := range []row{bufferedNext, atomicAdd} {
			fmt.Printf("| %s | %.1f | %.1f |\n", r.name, l.loops[measure{r, 1}], l.loops[measure{r, 2}])
		}
	}
	if len(l.outages) > 0 {
		fmt.Print("\n| leader stopped | outage, ms | errors | buffered client: errors | its longest call, ms |\n|---|--:|--:|--:|--:|\n")
	}
	for _, name := range []string{idraftKill, idraftTerm} {
		if o, ok := l.outages[name]; ok {
			fmt.Printf("| %s | %.0f | %d | %d | %.2f |\n", name, ms(o.gap), o.errors, o.bufferedErrors, ms(o.longestCall))
		}
	}
	if o, ok := l.outages[etcdKill]; ok {
		fmt.Printf("| %s | %.0f | %d | | |\n", etcdKill, ms(o.gap), o.errors)
	}
}

func ms(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// grouped rounds a rate and puts commas between its thousands.
func grouped(rate float64) string {
	text := strconv.FormatFloat(rate, 'f', 0, 64)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
