//go:build unix

package main

import (
	"cmp"
	"fmt"
	"html"
	"runtime"
	"slices"
	"strconv"
	"strings"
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
		lone, many := l.rates[measurement{r, 1}], l.rates[measurement{r, manyCallers}]
		fmt.Printf("| %s | %s | %s | %.2f | %s | %.2f | %.2f |\n",
			r.name, replicated, withCommas(lone.rate), ms(lone.p50), withCommas(many.rate), ms(many.p50), ms(many.p99))
	}
	if len(l.loops) > 0 {
		fmt.Print("\n| ns an ID | 1 goroutine | 2 goroutines |\n|---|--:|--:|\n")
		for _, r := range []row{bufferedNext, atomicAdd} {
			fmt.Printf("| %s | %.1f | %.1f |\n", r.name, l.loops[measurement{r, 1}], l.loops[measurement{r, 2}])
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

// withCommas rounds a rate and puts commas between its thousands.
func withCommas(rate float64) string {
	text := strconv.FormatFloat(rate, 'f', 0, 64)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// stallThreshold is the shortest buffered call that counts as a stall. The scheduler alone
// can hold up a goroutine for a few milliseconds.
const stallThreshold = 10 * time.Millisecond

func (l *lab) printTargets() {
	fmt.Print("\n| measure | target | measured | |\n|---|---|--:|---|\n")
	for _, t := range []struct {
		ours, theirs row
		callers      int
		least        float64
	}{
		{uniqueClient, noopStream, manyCallers, 0.85},
		{uniqueClient, redisIncr, manyCallers, 3},
		{uniqueUnary, noopUnary, manyCallers, 0.85},
		{orderedClient, etcdPut, manyCallers, 15},
		{orderedClient, etcdPut, 1, 5},
		{gaplessClient, etcdPut, manyCallers, 2.5},
		{gaplessClient, etcdPut, 1, 1},
		{redisFront, redisIncr, manyCallers, 0.6},
	} {
		ours, theirs := l.rates[measurement{t.ours, t.callers}].rate, l.rates[measurement{t.theirs, t.callers}].rate
		printVerdict(fmt.Sprintf("%s; %d calling", t.ours.name, t.callers), fmt.Sprintf("at least %g × %s", t.least, t.theirs.name),
			fmt.Sprintf("%.2f", ours/theirs), ours > 0 && theirs > 0, ours >= t.least*theirs)
	}
	for _, goroutines := range []int{1, 2} {
		ours, theirs := l.loops[measurement{bufferedNext, goroutines}], l.loops[measurement{atomicAdd, goroutines}]
		printVerdict(fmt.Sprintf("%s; %d calling", bufferedNext.name, goroutines), "at most 1.5 × the time of an atomic add",
			fmt.Sprintf("%.2f", ours/theirs), ours > 0 && theirs > 0, ours <= 1.5*theirs)
	}
	kill, term, etcd := l.outages[idraftKill], l.outages[idraftTerm], l.outages[etcdKill]
	ratio := ms(kill.gap) / ms(etcd.gap)
	printVerdict("outage after kill -9", "at most 0.25 × etcd's", fmt.Sprintf("%.3f", ratio), etcd.gap > 0, ratio <= 0.25)
	ratio = ms(term.gap) / ms(etcd.gap)
	printVerdict("outage on SIGTERM", "under 0.1 × etcd's after kill -9, no error",
		fmt.Sprintf("%.3f, %d errors", ratio, term.errors), etcd.gap > 0, ratio < 0.1 && term.errors == 0)
	failed, longest := kill.bufferedErrors+term.bufferedErrors, max(kill.longestCall, term.longestCall)
	printVerdict("a buffered client during either", fmt.Sprintf("no error, every call under %.0f ms", ms(stallThreshold)),
		fmt.Sprintf("%d errors, %.2f ms", failed, ms(longest)), term.gap > 0, failed == 0 && longest < stallThreshold)
}

func printVerdict(what, target, value string, measured, met bool) {
	outcome := "missed"
	switch {
	case !measured:
		value, outcome = "", "not measured"
	case met:
		outcome = "met"
	}
	fmt.Printf("| %s | %s | %s | %s |\n", what, target, value, outcome)
}

// chart draws the rates with many callers, on a background of its own so that it
// reads on a dark page too.
func (l *lab) chart() []byte {
	const width, left, longest, top, step = 800, 270, 450, 62, 26
	rate := func(r row) float64 { return l.rates[measurement{r, manyCallers}].rate }
	rows := slices.SortedFunc(slices.Values(l.rows), func(a, b row) int { return cmp.Compare(rate(b), rate(a)) })
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" role="img" font-family="sans-serif" font-size="13">
<title>Calls a second, by source of IDs</title>
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="24" font-size="16" font-weight="bold">Calls a second, %d callers on one sequence</text>
<text x="12" y="44" fill="#555">Blue: idraft on three nodes. Orange: others on three nodes. Grey: not replicated.</text>
`, width, top+step*len(rows)+8, manyCallers)
	for i, r := range rows {
		fill := "#aaa"
		switch {
		case strings.HasPrefix(r.name, "idraft"):
			fill = "#2563eb"
		case r.replicated:
			fill = "#e08a1e"
		}
		y, length := top+step*i, longest*rate(r)/max(rate(rows[0]), 1)
		svg = fmt.Appendf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>
<rect x="%d" y="%d" width="%.1f" height="18" fill="%s"/>
<text x="%.1f" y="%d">%s</text>
`, left-8, y+14, html.EscapeString(r.name), left, y, length, fill, left+length+6, y+14, withCommas(rate(r)))
	}
	return append(svg, "</svg>\n"...)
}
