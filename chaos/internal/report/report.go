// Package report draws a history and its verdict as one HTML page, which has no script
// and loads nothing. It checks nothing itself.
//
// The operations, in any order, are summed into a bounded number of buckets, so neither
// memory nor the page grows with their number. chart.go draws throughput and latency,
// timeline.go the faults and leaders, and outage.go measures how long each fault
// interrupted service.
package report

import (
	"cmp"
	_ "embed" // for the template
	"fmt"
	"hash/crc32"
	"html/template"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/idraft/idraft/chaos/internal/check"
	"github.com/idraft/idraft/chaos/internal/history"
)

//go:embed page.html
var pageTemplate string

type page struct {
	Run        history.Run
	Result     check.Result
	Violations []violation
	Timeline   timeline
	Faults     []fault
	Kinds      []kind
	Rewinds    []rewind
	Takeover   []step
}

// Write writes the report of h, whose result is r.
func Write(w io.Writer, h *history.History, r check.Result) error {
	t, err := template.New("page").Funcs(template.FuncMap{
		"number": formatNumber, "duration": formatDuration, "time": formatTime, "color": kindColor,
	}).Parse(pageTemplate)
	if err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	m := measure(h)
	p := page{Run: h.Run, Result: r, Violations: violations(h, r), Faults: faults(h, m.successes)}
	p.Kinds, p.Rewinds, p.Takeover = kinds(p.Faults), rewinds(h), takeover(h)
	p.Timeline = draw(h, m, p.Kinds)
	if err := t.Execute(w, p); err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	return nil
}

type violation struct {
	check.Violation
	Rows []evidence
}

// evidence is one operation that shows a violation, formatted as a row of a table.
type evidence struct{ Client, Call, Key, Start, End, Outcome, IDs string }

func violations(h *history.History, r check.Result) []violation {
	all := make([]violation, len(r.Violations))
	for i, v := range r.Violations {
		all[i].Violation = v
		for _, op := range v.Evidence {
			all[i].Rows = append(all[i].Rows, describe(h, op))
		}
	}
	return all
}

func describe(h *history.History, op history.Op) evidence {
	e := evidence{
		Client: fmt.Sprint(op.Client), Key: "–", IDs: "–",
		// Times are in microseconds, since a violation of order can depend on less than
		// a millisecond.
		Start: fmt.Sprintf("%.6fs", op.Start.Seconds()), End: fmt.Sprintf("%.6fs", op.End.Seconds()),
		Call: op.Call.String(),
		Outcome: map[history.Outcome]string{
			history.OK: "ok", history.Failed: "failed", history.Unknown: "unknown", history.Backwards: "gone backwards",
			history.Wrong: "wrong answer", history.Held: "held", history.Closed: "period closed", history.Voided: "key void",
		}[op.Outcome],
	}
	if int(op.Client) < len(h.Clients) {
		e.Client = h.Clients[op.Client].Name
	}
	if op.Key != 0 {
		e.Key = fmt.Sprint(op.Key)
	}
	step := int64(1)
	if int(op.Sequence) < len(h.Sequences) {
		step = h.Sequences[op.Sequence].Increment
	}
	switch {
	case op.Call == history.Advance:
		e.IDs = fmt.Sprint("to ", op.First)
	case op.Call == history.Void:
		e.IDs = fmt.Sprint(op.First)
	case op.Outcome != history.OK:
	case op.Count == 1:
		e.IDs = fmt.Sprint(op.First)
	case op.Count > 1:
		e.IDs = fmt.Sprint(op.First, " … ", op.First+(op.Count-1)*step)
		if step != 1 {
			e.IDs += fmt.Sprint(" by ", step)
		}
	}
	if series := strings.TrimSpace(op.Scope.String() + " " + cmp.Or(op.Period, op.Date).String()); series != "" {
		e.IDs += " (" + series + ")"
	}
	return e
}

// rewind is a [history.Rewind], formatted as a row of a table.
type rewind struct{ Kind, PutBack, Nodes, Answer, NoticedIn, HealedIn string }

func rewinds(h *history.History) []rewind {
	var all []rewind
	for _, r := range h.Rewinds {
		row := rewind{Kind: r.Kind, PutBack: formatTime(r.PutBack), Nodes: strings.Join(r.Nodes, ", "), Answer: "none", NoticedIn: "–", HealedIn: "–"}
		if r.Noticed > 0 {
			row.Answer, row.NoticedIn = "rewound", formatDuration(r.Noticed-r.Reachable)
			if r.MustHalt {
				row.Answer = "halted"
			}
		}
		if r.End > 0 {
			row.HealedIn = formatDuration(r.End - r.Noticed)
		}
		all = append(all, row)
	}
	return all
}

// step is one step of a [history.Takeover], as a row of a table.
type step struct {
	At   time.Duration
	What string
}

// takeover returns the steps that the run reached, in order of time.
func takeover(h *history.History) []step {
	t := h.Takeover
	if t == nil {
		return nil
	}
	seen := check.Sight(h)
	steps := []step{{t.Lost, "Every disk is put back."}, {t.Halted, "Every node has halted."}, {t.Began, "The adoption begins."}, {t.Serving, "The cluster serves again."}}
	if !t.InPlace() {
		steps = []step{
			{t.Lost, "The old site is cut off from the archive."},
			{t.Began, "The restore of the standby begins."},
			{t.Serving, fmt.Sprintf("The standby serves. Calls that succeed while both do: %s on the old site; %s on the standby.", bySource(seen.Old), bySource(seen.Beside))},
			{t.Reachable, "The old site can reach the archive again."},
			{t.Halted, "Every node of the old site has halted."},
		}
	}
	steps = append(steps, step{t.Released, fmt.Sprintf("The gapless sequences go on from the books, after %s calls found them held.", formatNumber(seen.Held))})
	return slices.DeleteFunc(steps, func(s step) bool { return s.At == 0 })
}

func bySource(counts map[string]int) string {
	parts := make([]string, len(check.Sources))
	for i, source := range check.Sources {
		parts[i] = formatNumber(counts[source]) + " " + source
	}
	return strings.Join(parts, ", ")
}

// formatNumber formats an integer of any type with commas between its thousands.
func formatNumber(n any) string {
	s := fmt.Sprint(n)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// formatDuration rounds a duration to three significant digits.
func formatDuration(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}

// formatTime formats a time on the history's clock, in seconds.
func formatTime(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', 3, 64) + "s" }

// kindColor returns the colour of a kind of fault. It depends on the name alone, so
// that reports can be compared.
func kindColor(kind string) string {
	if c, ok := map[string]string{
		"kill": "#dc4b4b", "pause": "#8f6bd6", "partition": "#ee9a2e",
		"delay": "#3aa9c4", "clock": "#7fae3c", "date": "#2f8f2f", "power": "#7a5240",
		"disk-full": "#c9b400", "disk-stall": "#6b8e23", "member": "#3450b5", "wipe": "#7d8794", "corrupt": "#8c1d5b",
		"copy": "#1f7a5c", "rewind": "#d96fb0", "rewind-majority": "#a23fa8", "rewind-all": "#4a1d6e", "fork": "#1d2430",
	}[kind]; ok {
		return c
	}
	// Any other kind gets a colour from a fixed list, since an arbitrary hue might be
	// hard to tell from its neighbours.
	spare := []string{"#d96fb0", "#3450b5", "#1f7a5c", "#c9b400", "#7d8794", "#8c1d5b"}
	return spare[crc32.ChecksumIEEE([]byte(kind))%uint32(len(spare))]
}
