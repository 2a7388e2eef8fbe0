package main

import (
	"io"
	"log/slog"

	"github.com/spf13/cobra"
)

// logging holds the flags of the commands that run nodes.
type logging struct{ level, format string }

func addLogging(cmd *cobra.Command, level string) *logging {
	l := &logging{level: level, format: "text"}
	addChoice(cmd, &l.level, "log-level", "", "least severe level to log", "debug", "info", "warn", "error")
	addChoice(cmd, &l.format, "log-format", "", "form of the log on standard error", "text", "json")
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
