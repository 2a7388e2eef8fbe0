package page

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // for the template and its style
	"encoding/base64"
	"html/template"
	"net/http"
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
		"exhaustion": exhaustion,
	}).Parse(markup))

	// policy admits the page's own style, by its digest, and nothing else.
	policy = "default-src 'none'; style-src 'sha256-" + digest(style) + "'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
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
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // the visitor may have gone
}
