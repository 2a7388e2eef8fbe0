package report

import (
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/idraft/idraft/chaos/internal/check"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// synthetic has unsorted calls, and a failover at every third fault.
func synthetic(ops, faults int, length time.Duration) *history.History {
	h := &history.History{Ops: make([]history.Op, ops), Run: history.Run{
		Nodes: []string{"n1", "n2", "n3"}, Duration: length, Complete: true,
		Clients:   []history.Client{{Name: "stub"}, {Name: "buffering", Buffered: true}},
		Sequences: []ids.Definition{{Increment: 1}, {Mode: ids.Ordered, Increment: 10}, {Mode: ids.Gapless, Increment: 1}},
	}}
	period := length / time.Duration(faults+1)
	for i := range faults {
		start := period * time.Duration(i+1)
		kind := []string{"kill", "clock", "delay", "partition", "flood", "pause", "power"}[i%7]
		h.Faults = append(h.Faults, history.Fault{Kind: kind, Detail: "the leader", Start: start, End: start + period*time.Duration(4-i%3)/5, TookEffect: i%10 != 4})
		if i%3 == 0 {
			h.Leaderships = append(h.Leaderships, history.Leadership{Node: h.Nodes[i/3%3], Term: uint64(i), Start: start + period/4, End: start + period*time.Duration(6+i%2)/2})
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range h.Ops {
		op := history.Op{End: time.Duration(random.Int64N(int64(length))), Call: history.Take, Outcome: history.OK, Sequence: uint16(max(random.IntN(6)-3, 0))}
		latency := time.Duration(random.ExpFloat64() * 3e5 * float64(1+op.Sequence*op.Sequence*4))
		if op.Sequence == 0 && i%8 != 0 {
			op.Call, op.Client, latency = history.Next, 1, latency/200
		} else if op.End%(3*period)/(period/4) == 4 {
			op.Outcome = history.Unknown
		}
		op.Start = op.End - latency
		h.Ops[i] = op
	}
	return h
}

// render keeps the page, to be looked at, when the tests run with -artifacts.
func render(t *testing.T, h *history.History, r check.Result, want ...string) string {
	t.Helper()
	var out strings.Builder
	if err := Write(&out, h, r); err != nil {
		t.Fatal(err)
	}
	page := out.String()
	if err := os.WriteFile(filepath.Join(t.ArtifactDir(), "report.html"), []byte(page), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, s := range want {
		if !strings.Contains(page, s) {
			t.Errorf("the page lacks %q", s)
		}
	}
	for _, s := range []string{"NaN", "Inf", "ZgotmplZ", "<script", "src=", "href=", "url("} {
		if strings.Contains(page, s) {
			t.Errorf("the page holds %q", s)
		}
	}
	return page
}

func TestViolation(t *testing.T) {
	render(t, synthetic(200_000, 16, time.Minute), check.Result{
		Verdict: "violation", Nodes: 3, Operations: 200_000, Notes: []string{"power was left out"},
		Violations: []check.Violation{{Rule: "overlap", Sequence: "orders", Summary: "120 was issued twice", Count: 2, Evidence: []history.Op{
			{Start: 1e9, End: 1002e6, First: 100, Count: 3, Key: 7, Sequence: 1, Call: history.Take, Outcome: history.OK},
			{Start: 2e9, End: 2001e6, First: 120, Count: 1, Client: 1, Sequence: 1, Call: history.Next, Outcome: history.OK},
		}}},
	}, "200,000", "100 … 120 by 10", "1.002000s", "two at once", "power was left out", "<title>buffered</title>", kindColor("flood"))
}

func TestTextIsEscaped(t *testing.T) {
	const text = `"></title><script>`
	h := synthetic(10, 1, time.Second)
	h.Release, h.Nodes[0], h.Clients[0].Name, h.Leaderships[0].Node = text, text, text, text
	h.Faults[0].Kind, h.Faults[0].Detail = text, text
	render(t, h, check.Result{
		Verdict: text, WhyInconclusive: []string{text}, Notes: []string{text},
		Violations: []check.Violation{{Rule: text, Sequence: text, Summary: text, Evidence: []history.Op{{}}}},
	}, "&lt;script&gt;")
}

func TestEmptyHistory(t *testing.T) {
	render(t, &history.History{}, check.Result{Verdict: "inconclusive"}, "inconclusive", "No call", "No fault")
}

func TestExternalRun(t *testing.T) {
	h := synthetic(1, 0, time.Millisecond)
	h.External = true
	render(t, h, check.Result{Verdict: "valid"}, "External cluster", "Throughput", "causes no faults")
}

func TestLongRunGivesASmallPage(t *testing.T) {
	if page := render(t, synthetic(500_000, 1000, 30*time.Minute), check.Result{Verdict: "valid"}); len(page) > 2<<20 {
		t.Errorf("the page has %d bytes", len(page))
	}
}

func TestQuantiles(t *testing.T) {
	var b bucket
	for i := range time.Duration(100) {
		b.add((i + 1) * time.Millisecond)
	}
	for _, q := range []float64{0.5, 0.99} {
		if got := b.quantile(q); math.Abs(got/(q*100e6)-1) > 0.05 {
			t.Errorf("quantile %g is %gns", q, got)
		}
	}
}

func BenchmarkTenMillionOperations(b *testing.B) {
	h := synthetic(10_000_000, 1000, 30*time.Minute)
	b.ReportAllocs()
	for b.Loop() {
		if err := Write(io.Discard, h, check.Result{}); err != nil {
			b.Fatal(err)
		}
	}
}

func TestRewindsAreListedWithTheirAnswers(t *testing.T) {
	const ms = time.Millisecond
	h := &history.History{Run: history.Run{Rewinds: []history.Rewind{
		{Kind: "fork", Nodes: []string{"n1", "n3"}, MustHalt: true, PutBack: 1000 * ms, Reachable: 2000 * ms, Noticed: 2300 * ms, End: 4300 * ms},
		{Kind: "rewind", Nodes: []string{"n2"}, PutBack: 5000 * ms, Reachable: 5100 * ms},
	}}}
	render(t, h, check.Result{}, `<td>n1, n3<td>halted<td class="n">300ms<td class="n">2s`, `<td>n2<td>none<td class="n">–`)
}

func TestATakeoverIsListedAsFarAsItCame(t *testing.T) {
	const ms = time.Millisecond
	h := &history.History{Run: history.Run{Takeover: &history.Takeover{Replaced: []string{"n1"}, Lost: 1000 * ms, Began: 1100 * ms, Serving: 1500 * ms}}}
	render(t, h, check.Result{}, "1.000s<td>The old site is cut off", "1.500s<td>The standby serves")
	if steps := takeover(h); len(steps) != 3 {
		t.Errorf("the steps are %v, want only the three that were reached", steps)
	}
}
