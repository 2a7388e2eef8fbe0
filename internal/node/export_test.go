package node

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
)

// Gauge returns an unlabelled metric as /metrics serves it.
func (n *Node) Gauge(t *testing.T, name string) float64 {
	t.Helper()
	page := httptest.NewRecorder()
	n.fronts.Routes["GET /metrics"].ServeHTTP(page, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	_, rest, _ := strings.Cut(page.Body.String(), "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return value
}
