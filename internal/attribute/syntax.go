package attribute

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/parse"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// The types that callers treat apart: a switch needs no value, and text is shown in quotes.
const (
	BoolType = "bool"
	TextType = "TEXT"
)

// syntax is how the values of an attribute are written.
type syntax[T any] struct {
	name  string
	parse func(string) (T, error)
	words []string
}

var (
	boolean        = syntax[bool]{name: BoolType, parse: parse.Bool}
	anyText        = syntax[string]{name: TextType, parse: verbatim}
	nonEmptyText   = syntax[string]{name: TextType, parse: parse.NonEmptyText}
	description    = syntax[string]{name: TextType, parse: parseDescription}
	duration       = syntax[time.Duration]{name: "duration", parse: parse.Duration}
	durationOrZero = syntax[time.Duration]{name: "duration", parse: parse.DurationOrZero}
	epoch          = syntax[time.Time]{name: "TIME", parse: parseEpoch}
	workers        = syntax[workerRange]{name: "A-B", parse: parseWorkers}
	layoutName     = syntax[string]{name: "LAYOUT", parse: verbatim, words: []string{"twitter", "discord", "sonyflake", "baidu", "js53"}}
)

func number[T int32 | int64](lowest int64) syntax[T] {
	highest := int64(math.MaxInt64)
	if _, narrow := any(T(0)).(int32); narrow {
		highest = math.MaxInt32
	}
	return syntax[T]{name: "int", parse: func(text string) (T, error) {
		n, err := parse.Number(text, lowest, highest)
		return T(n), err
	}}
}

func words[T any](parse func(string) (T, error), words ...string) syntax[T] {
	return syntax[T]{name: strings.Join(words, "|"), parse: parse, words: words}
}

// format writes a value so that its syntax reads it back.
func format(value any) string {
	if t, ok := value.(time.Time); ok {
		return t.UTC().Format(time.RFC3339Nano)
	}
	return fmt.Sprint(value)
}

func verbatim(text string) (string, error) { return text, nil }

// parseDescription checks a description as the cluster would. Invalid UTF-8 has to be
// caught here, because a protobuf message cannot carry it to the cluster.
func parseDescription(text string) (string, error) {
	d := ids.DefineCounter("any")
	d.Description = text
	return text, d.Validate()
}

// uuidVersion is 4 or 7, or 0 for a sequence of another kind.
type uuidVersion int32

var uuidVersions = map[string]uuidVersion{"v4": 4, "v7": 7}

func parseUUID(text string) (uuidVersion, error) {
	word, err := parse.Choice(text, "v4", "v7")
	return uuidVersions[word], err
}

func (v uuidVersion) String() string {
	if v == 0 {
		return ""
	}
	return fmt.Sprintf("v%d", int32(v))
}

type workerRange struct{ first, last ids.Worker }

func (r workerRange) String() string { return fmt.Sprintf("%d-%d", r.first, r.last) }

func (r workerRange) message() *idraftv1.WorkerRange {
	return &idraftv1.WorkerRange{First: int64(r.first), Last: int64(r.last)}
}

// parseWorkers reads A-B, or a single worker.
func parseWorkers(text string) (workerRange, error) {
	a, b, found := strings.Cut(text, "-")
	if !found {
		b = a
	}
	first, firstErr := parse.Number(a, 0, math.MaxInt64)
	last, lastErr := parse.Number(b, first, math.MaxInt64)
	if cmp.Or(firstErr, lastErr) != nil {
		return workerRange{}, errors.New("must be the lowest and the highest worker, such as 0-511")
	}
	return workerRange{ids.Worker(first), ids.Worker(last)}, nil
}

// minEpochMillis is in 1973 as Unix milliseconds, and in the year 5138 as Unix
// seconds. A positive number below it was almost certainly meant as seconds.
const minEpochMillis = 100_000_000_000

// parseEpoch refuses a value that may be in the wrong unit, because a sequence's epoch
// cannot be corrected later.
func parseEpoch(text string) (time.Time, error) {
	epoch, err := time.Parse(time.RFC3339, text)
	if err != nil {
		epoch, err = time.Parse(time.DateOnly, text)
	}
	if err != nil {
		millis, err := strconv.ParseInt(text, 10, 64)
		switch {
		case err != nil:
			return epoch, errors.New("must be a time (2025-01-01T00:00:00Z), a date in UTC (2025-01-01) or Unix milliseconds")
		case 0 < millis && millis < minEpochMillis:
			return epoch, errors.New("looks like Unix seconds: give milliseconds (" + text + "000), or a date such as 2025-01-01")
		}
		epoch = time.UnixMilli(millis)
	}
	if epoch.Before(time.Unix(0, 0)) {
		return epoch, errors.New("must not be before 1970")
	}
	return epoch, nil
}
