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
	fmt.Printf("Medians of %d turns of %v; %d cores, %s/%s, %s. Each call takes one ID, and latencies are in ms.\n",
		l.repeats*turns, l.duration, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())
	l.printRates()
	if len(l.loops) > 0 {
		fmt.Print("\n| ns an ID | 1 goroutine | 2 goroutines |\n|---|--:|--:|\n")
		for _, r := range []row{bufferedNext, atomicAdd} {
			cost := func(goroutines int) float64 {
				return median(l.loops[measurement{r, goroutines}], func(ns float64) float64 { return ns })
			}
			fmt.Printf("| %s | %.1f | %.1f |\n", r.name, cost(1), cost(2))
		}
	}
	l.printOutages()
}

// printOutages gives the median outage, the sum of the errors and the longest call of all rounds.
func (l *lab) printOutages() {
	if len(l.faults) > 0 {
		fmt.Print("\n| leader stopped | outage, ms | errors | buffered client: errors | its longest call, ms |\n|---|--:|--:|--:|--:|\n")
	}
	for _, f := range l.faults {
		var all outage
		for _, o := range l.outages[f] {
			all.errors += o.errors
			all.bufferedErrors += o.bufferedErrors
			all.longestCall = max(all.longestCall, o.longestCall)
		}
		gap := median(l.outages[f], func(o outage) time.Duration { return o.gap })
		fmt.Printf("| %v | %s | %d |", f, withCommas(ms(gap)), all.errors)
		if f.system == "idraft" {
			fmt.Printf(" %d | %.2f |\n", all.bufferedErrors, ms(all.longestCall))
		} else {
			fmt.Println(" | |")
		}
	}
}

// printRates gives each number of callers a column of rates and one of latencies.
func (l *lab) printRates() {
	if len(l.rows) == 0 {
		return
	}
	fmt.Printf("\n| | replicated |%s\n|---|---|%s\n", l.headings(" calls/s, %s | p50 / p99 |"), strings.Repeat("--:|--:|", len(l.callers)))
	for _, r := range l.rows {
		replicated := "no"
		if r.replicated {
			replicated = "3 nodes"
		}
		fmt.Printf("| %s | %s |", r.name, replicated)
		for _, callers := range l.callers {
			if f := l.figure(r, callers); f.rate > 0 {
				fmt.Printf(" %s | %s / %s |", withCommas(f.rate), latency(f.p50), latency(f.p99))
			} else {
				fmt.Print(" | |")
			}
		}
		fmt.Println()
	}
}

// headings puts each number of callers into the format.
func (l *lab) headings(format string) (text string) {
	for _, n := range l.callers {
		callers := withCommas(float64(n)) + " callers"
		if n == 1 {
			callers = "1 caller"
		}
		text += fmt.Sprintf(format, callers)
	}
	return text
}

// latency gives milliseconds, and leaves out the fraction from ten on.
func latency(d time.Duration) string {
	if d >= 10*time.Millisecond {
		return withCommas(ms(d))
	}
	return fmt.Sprintf("%.2f", ms(d))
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

// printRatios divides idraft's rates by those of the systems that it is compared with,
// since only the ratios carry over to other machines.
func (l *lab) printRatios() {
	heading := fmt.Sprintf("\n| rate of | divided by the rate of |%s\n|---|---|%s\n", l.headings(" %s |"), strings.Repeat("--:|", len(l.callers)))
	type pair struct{ ours, theirs row }
	pairs := []pair{
		{uniqueClient, noopStream},
		{uniqueClient, redisIncr},
		{uniqueUnary, noopUnary},
		{orderedClient, noopStream},
		{orderedClient, etcdPut},
		{gaplessClient, etcdPut},
		{orderedApart, etcdApart},
		{gaplessApart, etcdApart},
		{redisFront, redisIncr},
	}
	for _, d := range l.roundTrips {
		pairs = append(pairs, pair{orderedClient.at(d), etcdPut.at(d)}, pair{gaplessClient.at(d), etcdPut.at(d)})
	}
	for _, pair := range pairs {
		if !slices.Contains(l.rows, pair.ours) || !slices.Contains(l.rows, pair.theirs) {
			continue
		}
		fmt.Printf("%s| %s | %s |", heading, pair.ours.name, pair.theirs.name)
		for _, callers := range l.callers {
			if ours, theirs := l.figure(pair.ours, callers).rate, l.figure(pair.theirs, callers).rate; ours > 0 && theirs > 0 {
				fmt.Printf(" %.2f |", ours/theirs)
			} else {
				fmt.Print(" |")
			}
		}
		fmt.Println()
		heading = ""
	}
}

// chart draws the rates with many callers, on a background of its own so that it
// reads on a dark page too.
func (l *lab) chart() []byte {
	const width, left, longest, top, step = 800, 270, 450, 62, 26
	rate := func(r row) float64 { return l.figure(r, manyCallers).rate }
	rows := slices.SortedFunc(slices.Values(l.rows), func(a, b row) int { return cmp.Compare(rate(b), rate(a)) })
	rows = slices.DeleteFunc(rows, func(r row) bool { return r.distant })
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
