package main

import (
	"io"
	"log/slog"
	"os"
	"sync"

	"github.com/spf13/cobra"
)

// logging holds the flags of the commands that run nodes.
type logging struct{ level, format string }

func addLogging(cmd *cobra.Command, level string) *logging {
	l := &logging{level: level, format: "text"}
	addChoice(cmd, &l.level, "log-level", "", "the least severe level to log", "debug", "info", "warn", "error")
	addChoice(cmd, &l.format, "log-format", "", "format of the log on standard error", "text", "json")
	return l
}

func (l *logging) logger(w io.Writer) *slog.Logger {
	levels := map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}
	options := &slog.HandlerOptions{Level: levels[l.level]}
	if l.format == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// logFile appends to the file at a path, and can be opened again once that file has been
// rotated. Each Write goes whole to one file.
type logFile struct {
	path string

	mu   sync.Mutex
	file *os.File
}

// open switches to the file that is at the path now. If it fails, the old one stays in use.
func (l *logFile) open() error {
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file != nil {
		l.file.Close()
	}
	l.file = file
	return nil
}

func (l *logFile) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.file.Write(line)
}

func (l *logFile) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.file.Close()
}
