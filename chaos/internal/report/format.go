package report

import (
	"fmt"
	"hash/crc32"
	"strconv"
	"time"
)

// number writes an integer of any type with its thousands apart.
func number(n any) string {
	s := fmt.Sprint(n)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// brief rounds a length of time to three digits.
func brief(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}

// instant writes a time on the history's clock.
func instant(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', 3, 64) + "s" }

// kindColor depends on the name alone, so that reports can be compared.
func kindColor(kind string) string {
	if c, ok := map[string]string{
		"kill": "#dc4b4b", "pause": "#8f6bd6", "partition": "#ee9a2e",
		"delay": "#3aa9c4", "clock": "#7fae3c", "power": "#7a5240",
	}[kind]; ok {
		return c
	}
	// Each channel stays in the middle of its range, to show on white.
	return fmt.Sprintf("#%06x", crc32.ChecksumIEEE([]byte(kind))&0x7f7f7f+0x404040)
}
