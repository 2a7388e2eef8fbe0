package page

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // for the template and its style
	"encoding/base64"
	"fmt"
	"html/template"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/view"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string

	document = template.Must(template.New("page").Funcs(template.FuncMap{
		"style":      func() template.CSS { return template.CSS(style) },
		"percent":    percent,
		"rate":       rate,
		"offset":     offset,
		"moment":     moment,
		"ceiling":    ceiling,
		"exhaustion": exhaustion,
		"features":   features,
	}).Parse(markup))

	// securityPolicy lets the browser use the page's own style sheet, which it names by
	// digest, and load or run nothing else.
	securityPolicy = "default-src 'none'; style-src 'sha256-" + digest(style) + "'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.StdEncoding.EncodeToString(sum[:])
}

func render(w http.ResponseWriter, status int, c content) {
	var body bytes.Buffer
	if err := document.Execute(&body, c); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", securityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // the visitor may have gone
}

// absent fills a cell that has no value.
const absent = "–"

// percent formats a share. It rounds down, so that 100% means that nothing is left to
// reserve.
func percent(share float64) string {
	if 0 < share && share < 0.0001 {
		return "<0.01%"
	}
	const slack = 1e-9 // in floating point, 0.57 × 10000 falls just short of 5700
	return fmt.Sprintf("%.2f%%", math.Floor(share*10000+slack)/100)
}

func rate(perSecond *float64) string {
	switch {
	case perSecond == nil:
		return absent
	case *perSecond >= 100:
		return fmt.Sprintf("%.0f/s", *perSecond)
	}
	return fmt.Sprintf("%.2f/s", *perSecond)
}

func offset(millis *float64) string {
	if millis == nil {
		return absent
	}
	return fmt.Sprintf("%+.1f ms", *millis)
}

func moment(t time.Time) string { return t.UTC().Format(time.DateTime) }

// features says what a sequence has of series, shards and a ledger.
func features(s view.Sequence) string {
	var list []string
	if s.Reset != ids.Never {
		list = append(list, fmt.Sprintf("resets %v in %s", s.Reset, s.Zone))
	}
	if s.Scoped {
		list = append(list, "scoped")
	}
	if s.SeriesCount != nil {
		list = append(list, fmt.Sprint(*s.SeriesCount, " series"))
	}
	if s.Shards != 0 {
		list = append(list, fmt.Sprint(s.Shards, " shards"))
	}
	if s.LedgerRows != nil {
		list = append(list, fmt.Sprintf("ledger with %d of at most %d rows", *s.LedgerRows, s.MaxLedgerRows))
	}
	return strings.Join(list, " · ")
}

// ceiling gives a counter's ceiling as an ID, like the column beside it. Scrambled IDs have no
// order, so theirs is a count.
func ceiling(s view.Sequence) string {
	if id, ok := s.CeilingID(); ok {
		return fmt.Sprint(id)
	}
	if s.Ceiling != nil {
		return fmt.Sprint(*s.Ceiling, " IDs")
	}
	return absent
}

// exhaustion says when a sequence is expected to run out of IDs.
func exhaustion(s view.Sequence) string {
	switch {
	case s.Exhausted() != "":
		return s.Exhausted()
	case s.ExhaustTime != nil:
		return s.ExhaustTime.UTC().Format(time.DateOnly)
	case s.Used == nil:
		return absent
	}
	return "not in sight"
}
