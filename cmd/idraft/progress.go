package main

import (
	"fmt"
	"os"
	"time"

	"github.com/mattn/go-isatty"
)

// loggedProgress is the least time between lines of progress that go to a file.
const loggedProgress = 5 * time.Second

// progressLine keeps one line up to date on a terminal, and otherwise writes a
// line now and then.
type progressLine struct {
	p     *process
	shown time.Time
}

func (l *progressLine) live() bool {
	file, ok := l.p.stderr.(*os.File)
	return ok && isatty.IsTerminal(file.Fd())
}

func (l *progressLine) show(format string, args ...any) {
	switch {
	case l.live():
		// Wrapping is off meanwhile, since a wrapped line could not be redrawn.
		fmt.Fprintf(l.p.stderr, "\r\x1b[K\x1b[?7l%s\x1b[?7h", fmt.Sprintf(format, args...))
	case time.Since(l.shown) >= loggedProgress:
		l.p.notef(format, args...)
		l.shown = time.Now()
	}
}

func (l *progressLine) clear() {
	if l.live() {
		fmt.Fprint(l.p.stderr, "\r\x1b[K")
	}
}
