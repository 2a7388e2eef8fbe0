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

// printRatios divides idraft's rates by those of the systems that it is compared with,
// since only the ratios carry over to other machines.
func (l *lab) printRatios() {
	heading := fmt.Sprintf("\n| rate of | divided by the rate of | 1 caller | %d callers |\n|---|---|--:|--:|\n", manyCallers)
	for _, pair := range []struct{ ours, theirs row }{
		{uniqueClient, noopStream},
		{uniqueClient, redisIncr},
		{uniqueUnary, noopUnary},
		{orderedClient, etcdPut},
		{gaplessClient, etcdPut},
		{redisFront, redisIncr},
	} {
		if !slices.Contains(l.rows, pair.ours) || !slices.Contains(l.rows, pair.theirs) {
			continue
		}
		ratio := func(callers int) float64 {
			return l.rates[measurement{pair.ours, callers}].rate / l.rates[measurement{pair.theirs, callers}].rate
		}
		fmt.Printf("%s| %s | %s | %.2f | %.2f |\n", heading, pair.ours.name, pair.theirs.name, ratio(1), ratio(manyCallers))
		heading = ""
	}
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
