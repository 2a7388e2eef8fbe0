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
		"disk-full": "#c9b400", "disk-stall": "#6b8e23", "member": "#3450b5", "wipe": "#7d8794", "corrupt": "#8c1d5b",
	}[kind]; ok {
		return c
	}
	// These stand apart from the colours above, as an arbitrary hue might not.
	spare := []string{"#d96fb0", "#3450b5", "#1f7a5c", "#c9b400", "#7d8794", "#8c1d5b"}
	return spare[crc32.ChecksumIEEE([]byte(kind))%uint32(len(spare))]
}
