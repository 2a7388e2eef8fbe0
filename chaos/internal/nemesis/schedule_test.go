package nemesis

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestSeedRepeatsSchedule(t *testing.T) {
	first := schedule(1, time.Minute, Kinds())
	if !slices.Equal(first, schedule(1, time.Minute, Kinds())) {
		t.Error("one seed gave two schedules")
	}
	if slices.Equal(first, schedule(2, time.Minute, Kinds())) {
		t.Error("two seeds gave one schedule")
	}
}

func overlappingKinds() []string {
	return slices.DeleteFunc(Kinds(), func(name string) bool { return kindNamed(name).solo })
}

// A run that names its faults can be repeated by a later release.
func TestNewKindsLeaveTheSchedulesOfOthersAlone(t *testing.T) {
	released := strings.Split("clock,delay,partition,pause,disk-stall,restart,kill,power,disk-full,member,wipe,corrupt", ",")
	const want = 0xc0138981
	if got := crc32.ChecksumIEEE(fmt.Append(nil, schedule(7, 10*time.Minute, released))); got != want {
		t.Errorf("the schedule's checksum is %#x, want %#x", got, want)
	}
}

func TestShortRunHasExactlyTheSelectedKinds(t *testing.T) {
	const duration = 12 * time.Second
	selections := [][]string{nil, Kinds()}
	for _, name := range Kinds() {
		selections = append(selections, []string{name})
	}
	for seed := range uint64(20) {
		for _, names := range selections {
			var seen []string
			var last time.Duration
			for _, s := range schedule(seed, duration, names) {
				if s.at < last || (s.length < minLength) != kindNamed(s.kind).solo || s.at+s.length > duration {
					t.Errorf("seed %d: %+v is out of place", seed, s)
				}
				if last = s.at; !slices.Contains(seen, s.kind) {
					seen = append(seen, s.kind)
				}
			}
			if !slices.Equal(seen, names) {
				t.Errorf("seed %d: got %v, want %v", seed, seen, names)
			}
		}
	}
}

func TestLongRunIsDenseYetHasCalm(t *testing.T) {
	const duration = 10 * time.Minute
	plan := schedule(1, duration, overlappingKinds())
	var calm, healed time.Duration
	overlaps := 0
	for _, s := range plan {
		if s.at < healed {
			overlaps++
		}
		calm += max(0, s.at-healed)
		healed = max(healed, s.at+s.length)
	}
	if len(plan) < 300 || overlaps < len(plan)/3 || calm < duration/3 {
		t.Errorf("%d faults, %d overlapping, %v of calm", len(plan), overlaps, calm)
	}
}
