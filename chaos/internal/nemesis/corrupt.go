package nemesis

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

// damage is one way to spoil a data directory. It is certain unless it may hit unused bytes.
type damage func(dir string, random *rand.Rand) (what string, certain bool, err error)

// corrupt damages a stopped node, which must refuse to start, and then replaces it.
func corrupt(s scene) (string, func() bool) {
	ways := []damage{flipMeta, cutLog, deleteLog, flipSnapshot}
	if !s.opening {
		ways = append(ways, flipLog, flipLog)
	}
	way, detail := pick(s.random, ways...), ""
	restart, refused, err := s.cluster.Corrupt(s.targets[0], func(dir string) (certain bool, err error) {
		detail, certain, err = way(dir, s.random)
		return certain, err
	})
	return detail + " on " + s.describe(s.targets[:1]) + failure(err), func() bool {
		restart()
		return s.replace() && refused
	}
}

const logFile = "raft.db"

// flipMeta makes bbolt fall back to the commit before, if it hits the newer page.
func flipMeta(dir string, random *rand.Rand) (string, bool, error) {
	const header, size = 16, 64
	return "flip a bit in a meta page of " + logFile, true, flip(filepath.Join(dir, logFile), random, func(int) int {
		return random.IntN(2)*os.Getpagesize() + header + random.IntN(size)
	})
}

func flipLog(dir string, random *rand.Rand) (string, bool, error) {
	return "flip a bit anywhere in " + logFile, false, flip(filepath.Join(dir, logFile), random, random.IntN)
}

// cutLog leaves nothing, or less than the four pages of a new database.
func cutLog(dir string, random *rand.Rand) (string, bool, error) {
	return "truncate " + logFile, true, os.Truncate(filepath.Join(dir, logFile), int64(pick(random, 0, 3)*os.Getpagesize()))
}

func deleteLog(dir string, _ *rand.Rand) (string, bool, error) {
	return "delete " + logFile, true, os.Remove(filepath.Join(dir, logFile))
}

func flipSnapshot(dir string, random *rand.Rand) (string, bool, error) {
	// A kill can leave an older snapshot, or an unfinished one, beside the one in use.
	paths, err := filepath.Glob(filepath.Join(dir, "snapshots", "*", "state.bin"))
	found := false
	for _, path := range paths {
		if !strings.HasSuffix(filepath.Dir(path), ".tmp") {
			found, err = true, errors.Join(err, flip(path, random, random.IntN))
		}
	}
	if !found {
		return flipMeta(dir, random)
	}
	return "flip a bit in the snapshot", true, err
}

func flip(path string, random *rand.Rand, where func(size int) int) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	data[where(len(data))] ^= 1 << random.IntN(8)
	return os.WriteFile(path, data, 0o600)
}
