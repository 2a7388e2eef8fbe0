package sim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/idraft/idraft/chaos/internal/storelink"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/poll"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// archiveURL stands for the simulation's store. No node touches that directory.
	archiveURL = "file:///archive"
	// storeRecovery is how long a leader may take to store records again, once the store is back.
	storeRecovery = 10 * time.Second
)

func (sim *simulation) enableArchive(nodes []*node, headroom, interval time.Duration) {
	sim.Helper()
	sim.operate("archive enable", nodes, func(ctx context.Context, cfg client.Config) error {
		_, err := operate.EnableArchive(ctx, cfg, operate.ArchiveSettings{URL: archiveURL, Headroom: headroom, Interval: interval})
		return err
	})
}

func restoreArchive(ctx context.Context, cfg client.Config) error {
	_, err := operate.RestoreArchive(ctx, cfg, archiveURL, operate.ArchiveRecovery{})
	return err
}

func adopt(ctx context.Context, cfg client.Config) error {
	_, err := operate.AdoptArchive(ctx, cfg, operate.ArchiveRecovery{}, nil)
	return err
}

// finishAdoption adopts the cluster, unless an earlier attempt has, and waits until all the
// nodes are ready.
func (sim *simulation) finishAdoption(nodes []*node) {
	sim.Helper()
	sim.operate("archive adopt, if need be", nodes, func(ctx context.Context, cfg client.Config) error {
		if checkReady(nodes) == nil {
			return nil
		}
		return errors.Join(adopt(ctx, cfg), checkReady(nodes))
	})
}

// checkReady returns an error unless every node is ready, and none is rewound.
func checkReady(nodes []*node) error {
	for _, n := range nodes {
		status, err := n.status(false)
		if err != nil {
			return err
		}
		if !status.GetReady() || status.GetRewound() {
			return fmt.Errorf("%s is not ready: %s", n.name, status.GetProblem())
		}
	}
	return nil
}

func (sim *simulation) awaitReady(nodes []*node) {
	sim.Helper()
	must.Succeed(sim, poll.Until(sim.Context(), recoveryBound, "the members to be ready", func() error { return checkReady(nodes) }))
}

// archiveStatus returns the archive as the node and its leader see it.
func (n *node) archiveStatus() *idraftv1.ArchiveStatus {
	status, _ := n.clusterStatus(nil)
	return status.GetArchive()
}

// newestRecord returns the highest number of a stored record that any of the nodes knows.
func newestRecord(nodes []*node) (number uint64) {
	for _, n := range nodes {
		status, _ := n.clusterStatus(&idraftv1.StatusRequest{SelfOnly: true})
		number = max(number, status.GetArchive().GetRecord())
	}
	return number
}

// awaitRecords waits until the archive holds all that the nodes have answered so far. That
// takes two records, since the next may have been planned already.
func (sim *simulation) awaitRecords(nodes []*node) {
	sim.Helper()
	wanted := newestRecord(nodes) + 2
	for began := time.Now(); newestRecord(nodes) < wanted; time.Sleep(100 * time.Millisecond) {
		if time.Since(began) > storeRecovery {
			sim.Fatalf("record %d is not stored after %v: %v", wanted, storeRecovery, nodes[0].archiveStatus())
		}
	}
}

// records returns the names in the store.
func (sim *simulation) records() (names []string) {
	sim.Helper()
	objects, err := sim.store.List(sim.Context(), "")
	must.Succeed(sim, err)
	for _, object := range objects {
		names = append(names, object.Name)
	}
	return names
}

// breakStore puts a fault between the nodes and the store.
func (sim *simulation) breakStore(nodes []*node, fault storelink.Fault) (repair func()) {
	sim.trace.add("break the store for %v: %+v", names(nodes), fault)
	var lifts []func()
	for _, n := range nodes {
		lifts = append(lifts, n.link.Impose(fault))
	}
	return func() {
		sim.trace.add("repair the store for %v: %+v", names(nodes), fault)
		for _, lift := range lifts {
			lift()
		}
	}
}

// faultyStore is a fault of the nemesis. Half the time it hits every member.
func faultyStore(nem *nemesis, targets []*node, lasts time.Duration) func() {
	if nem.random.IntN(2) == 0 {
		targets = nem.members
	}
	fault := anyOf(nem.random,
		storelink.Fault{Down: true},
		storelink.Fault{Hung: true},
		storelink.Fault{Delay: between(nem.random, 5*time.Millisecond, time.Second)},
		storelink.Fault{Unconfirmed: true},
		storelink.Fault{Unconfirmed: true, LandsAfter: between(nem.random, time.Millisecond, 4*time.Second)},
	)
	return nem.during(lasts, func() []func() { return []func(){nem.breakStore(targets, fault)} })
}

// wantHeld checks that the sequence "gapless" is held, and goes on from next once it is told to.
func (sim *simulation) wantHeld(n *node, next int64) {
	sim.Helper()
	gapless := sim.client(application, n).Sequence("gapless")
	_, err := gapless.Next(sim.Context())
	sim.wantError(err, ids.ErrConflict, "held", "idraft sequence advance")
	_, err = n.admin().AdvanceSequence(sim.Context(), &idraftv1.AdvanceSequenceRequest{Name: "gapless", To: next})
	must.Succeed(sim, err)
	id, err := gapless.Next(sim.Context())
	if must.Succeed(sim, err); id != next {
		sim.Errorf("gapless goes on with %d, want %d", id, next)
	}
}
