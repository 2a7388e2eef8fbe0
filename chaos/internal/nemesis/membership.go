package nemesis

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/idraft/idraft/chaos/internal/rig"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// changeMembers moves the lead, or shrinks the cluster by one and grows it again.
func changeMembers(s scene) (string, func() bool) {
	ctx, cancel := context.WithTimeout(s.alive, attemptTimeout)
	defer cancel()
	if !s.opening && s.random.IntN(2) == 0 {
		_, err := operate.TransferLeader(ctx, reach(s.cluster.Nodes()), s.others[0].Name())
		return "transfer the lead to " + s.describe(s.others[:1]), func() bool { return err == nil }
	}
	n := s.targets[0]
	remove := func(ctx context.Context) error {
		if err := operate.RemoveMember(ctx, s.survivors(), n.Name()); !errors.Is(err, ids.ErrNotFound) {
			return err
		}
		return nil
	}
	removed := remove(ctx) == nil
	return "remove " + s.describe(s.targets[:1]) + " and add it again empty", func() bool {
		if !removed && !s.insist("removed", remove) {
			return false
		}
		restart, err := s.cluster.Wipe(s.targets[:1])
		restart()
		add := func(ctx context.Context) error { return operate.AddMember(ctx, s.survivors(), n.Endpoint()) }
		return s.insist("added", add) && s.settle() && err == nil
	}
}

// wipe loses a node's disk. It comes back empty with the same flags, as under a supervisor.
func wipe(s scene) (string, func() bool) {
	restart, err := s.cluster.Wipe(s.targets[:1])
	restart()
	return "wipe and replace " + s.describe(s.targets[:1]) + failure(err), func() bool { return s.replace() && err == nil }
}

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

const (
	attemptTimeout = 3 * time.Second
	// repairTimeout spans many of the calm stretches between faults.
	repairTimeout = time.Minute
)

func reach(nodes []*rig.Node) (cfg client.Config) {
	for _, n := range nodes {
		cfg.Endpoints = append(cfg.Endpoints, n.Endpoint())
	}
	return cfg
}

// survivors reaches all nodes but the first target.
func (s scene) survivors() client.Config { return reach(slices.Concat(s.targets[1:], s.others)) }

// replace makes the first target, which is empty, a voter in place of its old self.
func (s scene) replace() bool {
	n := s.targets[0]
	return s.insist("replaced", func(ctx context.Context) error {
		return operate.ReplaceMember(ctx, s.survivors(), n.Name(), n.Endpoint())
	}) && s.settle()
}

// settle waits until every node has heard of the new voter. One that has not
// would refuse it a vote, and could not outlast the loss of another disk.
func (s scene) settle() bool {
	var index uint64
	for _, catchUp := range []bool{false, true} {
		for _, n := range s.cluster.Nodes() {
			if !s.insist("made known to "+n.Name(), func(ctx context.Context) error {
				applied, err := appliedIndex(ctx, n)
				if !catchUp {
					index = max(index, applied)
				} else if err == nil && applied <= index {
					return fmt.Errorf("it is at entry %d, and not past %d", applied, index)
				}
				return err
			}) {
				return false
			}
		}
	}
	return true
}

func appliedIndex(ctx context.Context, n *rig.Node) (uint64, error) {
	c, err := client.New(client.Config{Endpoints: []string{n.Endpoint()}, PinEndpoints: true})
	if err != nil {
		return 0, err
	}
	defer func() { _ = c.Close() }()
	reply, err := idraftv1.NewAdminServiceClient(c.Conn()).Status(ctx, &idraftv1.StatusRequest{SelfOnly: true})
	if len(reply.GetMembers()) == 0 {
		return 0, err
	}
	return reply.GetMembers()[0].GetAppliedIndex(), nil
}

// insist repeats a step that other faults may cut off. If it never succeeds, the
// cluster stays a member short, and no more data is destroyed.
func (s scene) insist(done string, step func(context.Context) error) bool {
	for deadline := time.Now().Add(repairTimeout); ; {
		ctx, cancel := context.WithTimeout(s.alive, attemptTimeout)
		err := step(ctx)
		cancel()
		if err == nil {
			return true
		}
		if !sleep(s.alive, 50*time.Millisecond) {
			return false
		}
		if time.Now().After(deadline) {
			s.unrepaired.Store(true)
			s.cluster.Report(s.targets[0].Name(), fmt.Sprintf("could not be %s in %v: %v", done, repairTimeout, err))
			return false
		}
	}
}
