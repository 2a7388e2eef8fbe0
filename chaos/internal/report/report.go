// Package report draws a history and its verdict as one HTML page, which has no
// script and loads nothing. It judges nothing itself.
//
// Operations are read once, in any order, into a bounded number of buckets, so
// neither memory nor the page grows with them.
package report

import (
	_ "embed" // for the template
	"fmt"
	"html/template"
	"io"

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
}

// Write writes the report of h, which was judged as r.
func Write(w io.Writer, h *history.History, r check.Result) error {
	t, err := template.New("page").Funcs(template.FuncMap{
		"number": number, "brief": brief, "instant": instant, "color": kindColor,
	}).Parse(pageTemplate)
	if err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	m := measure(h)
	p := page{Run: h.Run, Result: r, Violations: violations(h, r), Faults: faults(h, m.service)}
	p.Kinds = kinds(p.Faults)
	p.Timeline = draw(h, m, p.Kinds)
	if err := t.Execute(w, p); err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	return nil
}
