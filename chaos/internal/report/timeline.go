package report

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/idraft/idraft/chaos/internal/history"
)

// The plot's size in SVG units; page.html draws the frames to match.
const (
	plotWidth   = 1000
	chartHeight = 150
	laneHeight  = 18
)

// timeline is the charts and lanes that share the time axis.
type timeline struct {
	Ticks           []tick
	Legend          []line
	Charts          []chart
	Faults, Leaders lanes
}

type tick struct {
	At    float64
	Label string
}

type lanes struct {
	Height int
	Lanes  []lane
}

type lane struct {
	Name string
	Y    int
	Bars []bar
}

type bar struct {
	X, Width     float64
	Color, Title string
	Hollow       bool
}

func (l *lanes) add(name string, bars []bar) {
	l.Lanes = append(l.Lanes, lane{Name: name, Y: l.Height, Bars: bars})
	l.Height += laneHeight
}

func draw(h *history.History, m *measurements, kinds []kind) timeline {
	t := timeline{Ticks: m.ticks(), Leaders: m.leaders(h)}
	t.Legend, t.Charts = m.charts()
	for _, k := range kinds {
		var bars []bar
		for _, f := range k.Faults {
			title := fmt.Sprintf("%s: %s; outage %s", f.Kind, f.Detail, f.Outage)
			if !f.TookEffect {
				title += "; no effect seen"
			}
			b := m.bar(f.Start, f.End, kindColor(f.Kind), title)
			b.Hollow = !f.TookEffect
			bars = append(bars, b)
		}
		t.Faults.add(k.Name, bars)
	}
	return t
}

func (m *measurements) x(at time.Duration) float64 {
	return math.Round(10*plotWidth*float64(min(max(at, 0), m.span))/float64(m.span)) / 10
}

// bar returns a bar from start to end, widened if it would be too thin to see.
func (m *measurements) bar(start, end time.Duration, color, title string) bar {
	return bar{
		X: m.x(start), Width: max(m.x(min(end, m.span)-start), 0.8), Color: color,
		Title: fmt.Sprintf("%s (%s to %s)", title, formatTime(start), formatTime(end)),
	}
}

func (m *measurements) ticks() []tick {
	const most = 12
	step := (m.span/most/time.Hour + 1) * time.Hour
	for _, seconds := range []time.Duration{1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800} {
		if seconds*time.Second*most >= m.span {
			step = seconds * time.Second
			break
		}
	}
	var all []tick
	for at := time.Duration(0); at <= m.span; at += step {
		all = append(all, tick{m.x(at), fmt.Sprintf("%.0fs", at.Seconds())})
	}
	return all
}

// leaders returns a lane for each node with the periods in which it claimed to lead,
// and one more for the periods in which two did.
func (m *measurements) leaders(h *history.History) lanes {
	var l lanes
	if len(h.Leaderships) == 0 {
		return l
	}
	var overlaps []bar
	nodes, bars := slices.Clone(h.Nodes), map[string][]bar{}
	for i, r := range h.Leaderships {
		if !slices.Contains(nodes, r.Node) {
			nodes = append(nodes, r.Node)
		}
		bars[r.Node] = append(bars[r.Node], m.bar(r.Start, r.End, "#51627a", fmt.Sprintf("%s led in term %d", r.Node, r.Term)))
		for _, other := range h.Leaderships[:i] {
			if start, end := max(r.Start, other.Start), min(r.End, other.End); start < end && r.Node != other.Node {
				title := fmt.Sprintf("%s (term %d) and %s (term %d) both said that they led", other.Node, other.Term, r.Node, r.Term)
				overlaps = append(overlaps, m.bar(start, end, "#e0218a", title))
			}
		}
	}
	for _, node := range nodes {
		l.add(node, bars[node])
	}
	if len(overlaps) > 0 {
		l.add("two at once", overlaps)
	}
	return l
}
