//go:build unix

package main

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"
)

// chart draws the rates with many callers, on a background of its own so that it
// reads on a dark page too.
func (l *lab) chart() []byte {
	const width, left, longest, top, step = 800, 270, 450, 62, 26
	rate := func(r row) float64 { return l.rates[measure{r, manyCallers}].rate }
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
`, left-8, y+14, html.EscapeString(r.name), left, y, length, fill, left+length+6, y+14, grouped(rate(r)))
	}
	return append(svg, "</svg>\n"...)
}
