package nemesis

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/operate"
)

// changeMembers either transfers the lead, or removes a member and, on healing, wipes
// it and adds it again.
func changeMembers(in injection) (string, func() bool) {
	ctx, cancel := context.WithTimeout(in.runCtx, attemptTimeout)
	defer cancel()
	if !in.firstOfKind && in.random.IntN(2) == 0 {
		_, err := operate.TransferLeader(ctx, clientOf(in.cluster.Nodes()), in.others[0].Name())
		return "transfer the lead to " + in.describe(in.others[:1]), func() bool { return err == nil }
	}
	n := in.targets[0]
	remove := func(ctx context.Context) error {
		if err := operate.RemoveMember(ctx, in.survivors(), n.Name()); !errors.Is(err, ids.ErrNotFound) {
			return err
		}
		return nil
	}
	removed := remove(ctx) == nil
	return "remove " + in.describe(in.targets[:1]) + " and add it again empty", func() bool {
		if !removed && !in.retry("removed", remove) {
			return false
		}
		restart, err := in.cluster.Wipe(in.targets[:1])
		restart()
		add := func(ctx context.Context) error { return operate.AddMember(ctx, in.survivors(), n.Endpoint()) }
		return in.retry("added", add) && in.awaitNewVoterKnown() && err == nil
	}
}

// wipe empties a node's data directory and restarts it with the same flags, as a
// supervisor would after the loss of a disk. Healing replaces the old member with it.
func wipe(in injection) (string, func() bool) {
	restart, err := in.cluster.Wipe(in.targets[:1])
	restart()
	return "wipe and replace " + in.describe(in.targets[:1]) + errorSuffix(err), func() bool { return in.replace() && err == nil }
}

// damage is one way to corrupt a data directory. certain is false if it may hit only
// unused bytes, in which case the node is allowed to start.
type damage func(dir string, random *rand.Rand) (what string, certain bool, err error)

// corrupt damages a stopped node, which must refuse to start, and then replaces it.
func corrupt(in injection) (string, func() bool) {
	ways := []damage{flipMeta, cutLog, deleteLog, flipSnapshot}
	if !in.firstOfKind {
		ways = append(ways, flipLog, flipLog)
	}
	way, detail := pick(in.random, ways...), ""
	restart, refused, err := in.cluster.Corrupt(in.targets[0], func(dir string) (certain bool, err error) {
		detail, certain, err = way(dir, in.random)
		return certain, err
	})
	return detail + " on " + in.describe(in.targets[:1]) + errorSuffix(err), func() bool {
		restart()
		return in.replace() && refused
	}
}

const logFile = "raft.db"

// flipMeta damages one of bbolt's two meta pages. If it is the newer one, bbolt
// silently falls back to the previous commit, which the node must notice.
func flipMeta(dir string, random *rand.Rand) (string, bool, error) {
	const header, size = 16, 64
	return "flip a bit in a meta page of " + logFile, true, flip(filepath.Join(dir, logFile), random, func(int) int {
		return random.IntN(2)*os.Getpagesize() + header + random.IntN(size)
	})
}

func flipLog(dir string, random *rand.Rand) (string, bool, error) {
	return "flip a bit anywhere in " + logFile, false, flip(filepath.Join(dir, logFile), random, random.IntN)
}

// cutLog truncates the log to nothing, or to less than the four pages of a new
// database.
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

// survivors returns the settings of a client of all nodes but the first target.
func (in injection) survivors() client.Config {
	return clientOf(slices.Concat(in.targets[1:], in.others))
}

// replace makes the first target, which is empty, a voter in place of the member that
// it was before. It reports whether it succeeded.
func (in injection) replace() bool {
	n := in.targets[0]
	return in.retry("replaced", func(ctx context.Context) error {
		return operate.ReplaceMember(ctx, in.survivors(), n.Name(), n.Endpoint())
	}) && in.awaitNewVoterKnown()
}

// awaitNewVoterKnown waits until every node has applied the change of members. While a
// node's log lacks the new voter, the cluster may not survive the loss of another disk,
// so the next exclusive fault must not start.
func (in injection) awaitNewVoterKnown() bool {
	return in.awaitProgress("made known to", in.cluster.Nodes())
}
