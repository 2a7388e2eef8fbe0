package e2e

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/idraft/idraft/internal/must"
)

// metrics maps each series, labels and all, to its value.
func (n *node) metrics() map[string]float64 {
	n.t.Helper()
	code, body := n.get("/metrics")
	if code != http.StatusOK {
		n.t.Fatalf("/metrics of %s: %d %s", n.name, code, body)
	}
	series := make(map[string]float64)
	for line := range strings.Lines(body) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		space := strings.LastIndexByte(line, ' ')
		value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
		must.Succeed(n.t, err)
		series[line[:space]] = value
	}
	return series
}
