package sim

import (
	"fmt"
	"strings"
	"sync"
	"time"
)

// maxTraceLines is how many of the latest lines are shown, unless all messages are.
const maxTraceLines = 500

// trace is what has happened in a world, in order.
type trace struct {
	began time.Time

	mu    sync.Mutex
	lines []string
}

func newTrace() *trace { return &trace{began: time.Now()} }

func (t *trace) add(format string, args ...any) {
	line := fmt.Sprintf("%9.4fs  %s", time.Since(t.began).Seconds(), fmt.Sprintf(format, args...))
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lines = append(t.lines, line)
}

func (t *trace) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if cut := len(t.lines) - maxTraceLines; cut > 0 && !*verbose {
		return fmt.Sprintf("(%d earlier lines; -messages shows all)\n%s", cut, strings.Join(t.lines[cut:], "\n"))
	}
	return strings.Join(t.lines, "\n")
}
