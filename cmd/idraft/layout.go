package main

import (
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/ids"
)

// layoutFlags describe a Snowflake layout, for create and decode.
type layoutFlags struct {
	name  string
	tick  time.Duration
	epoch time.Time
}

func addLayout(cmd *cobra.Command) *layoutFlags {
	f, flags := &layoutFlags{}, cmd.Flags()
	flags.StringVar(&f.name, "snowflake", "", "a Snowflake `LAYOUT`: twitter, discord, sonyflake, baidu, js53, or a list of fields")
	completeWords(cmd, "snowflake", "twitter", "discord", "sonyflake", "baidu", "js53")
	flags.VarPF(duration(&f.tick), "tick", "", "the unit of the time field (default: the named layout's, or 1ms)").DefValue = ""
	flags.VarPF(parsed[time.Time]{&f.epoch, "TIME", parseEpoch}, "epoch", "",
		"the start of tick 0: RFC 3339, a date or Unix milliseconds (default: the named layout's, or 2025-01-01)").DefValue = ""
	return f
}

func (f *layoutFlags) layout() (ids.Layout, error) { return ids.NewLayout(f.name, f.tick, f.epoch) }

// leastEpochMillis is 1973 in milliseconds and the year 5138 in seconds, so a
// number below it, 0 aside, was hardly meant as milliseconds.
const leastEpochMillis = 100_000_000_000

// parseEpoch never guesses, since a sequence's epoch cannot be corrected.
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
		case 0 < millis && millis < leastEpochMillis:
			return epoch, errors.New("looks like Unix seconds: give milliseconds (" + text + "000), or a date such as 2025-01-01")
		}
		epoch = time.UnixMilli(millis)
	}
	if epoch.Before(time.Unix(0, 0)) {
		return epoch, errors.New("must not be before 1970")
	}
	return epoch, nil
}
