package nemesis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/chaos/internal/rig"
	"github.com/idraft/idraft/chaos/internal/workload"
)

const (
	// evidenceDelay is how long members take to store what their peers have committed.
	evidenceDelay = 1500 * time.Millisecond
	// noticeTimeout is how long the cluster may take to act on evidence that it can reach.
	noticeTimeout = 10 * time.Second
	// electionTime is enough for the nodes with short timers to elect a leader.
	electionTime = time.Second
)

// rewindOne puts back one member, which must report it, and heal by itself.
//
// In the harder variant, just so many members fall behind that they and the rewound one
// are a majority, and the rest are down when it starts. Its vote would then elect a leader
// that lacks committed entries.
func rewindOne(in injection) (string, func() bool) {
	nodes := slices.Concat(in.targets, in.others)
	target, detail := nodes[:1], "put back "+in.describe(nodes[:1])
	var stale, absent []*rig.Node
	if in.firstOfKind || in.random.IntN(2) == 0 {
		// The node with long timers is among the absent, so that it delays no election.
		slices.SortStableFunc(nodes[1:], func(a, b *rig.Node) int { return cmp.Compare(a.StartWait(), b.StartWait()) })
		stale, absent = nodes[1:len(nodes)/2+1], nodes[len(nodes)/2+1:]
		detail += fmt.Sprintf(", with %s behind and %s down", in.describe(stale), in.describe(absent))
	}
	r, copies, err := in.copyAndMoveOn(target)
	if err != nil {
		return detail + errorSuffix(err), noEffect
	}
	defer copies.Remove()

	startStale, _ := in.cluster.Kill(stale)
	if active := slices.Concat(target, absent); stale != nil && !in.moveOn(active) {
		return detail, healWith(startStale, false)
	}
	startAbsent, _ := in.cluster.Kill(absent)
	startTarget, err := copies.PutBack()
	r.PutBack = in.now()
	startStale()
	startTarget()
	r.Reachable = in.now()
	return detail + errorSuffix(err), func() bool {
		defer in.record(r)
		noticed := in.notice(r, func(context.Context) error {
			if !slices.ContainsFunc(in.cluster.Alarms(), func(a history.Alarm) bool {
				return a.At >= r.PutBack && a.Node == target[0].Name() && a.Claim == history.Rewound
			}) {
				return errors.New("it has not said that it is rewound")
			}
			return nil
		})
		if stale != nil {
			// The member has the chance to vote once it has stopped waiting for the absent.
			clock.Sleep(in.runCtx, r.Reachable+target[0].StartWait()+electionTime-in.now())
		}
		startAbsent()
		return noticed && in.awaitProgress("healed, judging by", nodes)
	}
}

// rewindMajority puts back a majority, while the rest, which hold the evidence, run on.
func rewindMajority(in injection) (string, func() bool) {
	witnesses, majority := in.splitMajority()
	detail := fmt.Sprintf("put back %s, beside %s", in.describe(majority), in.describe(witnesses))
	r, copies, err := in.copyAndMoveOn(majority)
	if err != nil {
		return detail + errorSuffix(err), noEffect
	}
	defer copies.Remove()
	goOn := in.expectResume()

	restart, err := copies.PutBack()
	r.PutBack = in.now()
	restart()
	r.Reachable = in.now()
	return detail + errorSuffix(err), func() bool {
		defer in.record(r)
		defer goOn()
		return in.noticeHalt(r) && in.resume(r, majority)
	}
}

// rewindAll puts back every member, one of them to a later moment than the rest. Its copy
// holds the only evidence, and the entries after it are lost on all.
func rewindAll(in injection) (string, func() bool) {
	nodes := slices.Concat(in.targets, in.others)
	detail := fmt.Sprintf("put back %s, and %s less far", in.describe(nodes[1:]), in.describe(nodes[:1]))
	r, older, err := in.copyAndMoveOn(nodes[1:])
	if err != nil {
		return detail + errorSuffix(err), noEffect
	}
	defer older.Remove()
	goOn := in.expectResume()
	newer, err := in.cluster.Copy(nodes[:1])
	if err != nil {
		return detail + errorSuffix(err), healWith(goOn, false)
	}
	defer newer.Remove()
	in.moveOn(nodes)

	release, _ := in.cluster.Kill(nodes)
	startOlder, olderErr := older.PutBack()
	startNewer, newerErr := newer.PutBack()
	r.PutBack, r.Nodes = in.now(), names(nodes)
	release()
	startNewer()
	startOlder()
	r.Reachable = in.now()
	return detail + errorSuffix(errors.Join(olderErr, newerErr)), func() bool {
		defer in.record(r)
		defer goOn()
		return in.noticeHalt(r) && in.resume(r, nodes[1:])
	}
}

// fork puts back a majority while the rest are paused, down or cut off. The majority
// cannot tell, and serves. When the rest return, the cluster must halt.
//
// Until then the majority would repeat IDs, so the callers are held back, and it serves
// only a probe on a sequence of its own. No duplicate then needs an excuse.
func fork(in injection) (string, func() bool) {
	witnesses, majority := in.splitMajority()
	how, hide := in.pickHiding(witnesses, majority)
	detail := fmt.Sprintf("put back %s, and let them serve with %s %s", in.describe(majority), in.describe(witnesses), how)
	r, copies, err := in.copyAndMoveOn(majority)
	if err != nil {
		return detail + errorSuffix(err), noEffect
	}
	defer copies.Remove()
	goOn := in.expectResume()

	release := in.load.HoldBack()
	reveal := hide()
	restart, err := copies.PutBack()
	r.PutBack = in.now()
	restart()
	return detail + errorSuffix(err), func() bool {
		defer in.record(r)
		defer goOn()
		defer release()
		endpoints := clientOf(majority).Endpoints
		defer in.load.ProbeFork(in.runCtx, endpoints)()
		served := in.retry("kept from "+majority[0].Name()+", which should then serve", func(ctx context.Context) error {
			return in.load.Leap(ctx, workload.NewBranch, endpoints)
		})
		reveal()
		r.Reachable = in.now()
		if !in.noticeHalt(r) {
			return false
		}
		release()
		return in.resume(r, nil) && served
	}
}

// pickHiding chooses one way to keep the witnesses from the majority.
func (in injection) pickHiding(witnesses, majority []*rig.Node) (how string, hide func() (reveal func())) {
	how = pick(in.random, "paused", "down", "cut off")
	return how, func() (reveal func()) {
		switch how {
		case "paused":
			reveal, _ = in.cluster.Pause(witnesses)
		case "down":
			reveal, _ = in.cluster.Kill(witnesses)
		default:
			in.targets, in.others = witnesses, majority
			_, match := split(in)
			lift := in.cluster.Impose(rig.Rule{Match: match})
			reveal = func() { lift() }
		}
		return reveal
	}
}

// splitMajority returns the largest minority, which includes the leader if the fault's
// scope is the leader, and the other nodes.
func (in injection) splitMajority() (minority, majority []*rig.Node) {
	nodes := slices.Concat(in.targets, in.others)
	return nodes[:len(nodes)/2], nodes[len(nodes)/2:]
}

var errNoProgress = errors.New("the cluster made no progress")

// copyAndMoveOn copies the data of the nodes, and waits until every member has stored
// evidence that those nodes have gone past their copies. It begins the fault's record.
func (in injection) copyAndMoveOn(nodes []*rig.Node) (*history.Rewind, *rig.Copies, error) {
	all := in.cluster.Nodes()
	r := &history.Rewind{Kind: in.kind, Nodes: names(nodes), MustHalt: Halts(in.kind), Copied: in.now()}
	// A member that is still catching up may lack what was answered before r.Copied.
	if !in.awaitProgress("kept up to date on", all) {
		return nil, nil, errNoProgress
	}
	copies, err := in.cluster.Copy(nodes)
	if err != nil {
		return nil, nil, err
	}
	leap := func(ctx context.Context) error { return in.load.Leap(ctx, workload.OldBranch, clientOf(all).Endpoints) }
	if r.MustHalt && !in.retry("advanced", leap) || !in.moveOn(all) || !clock.Sleep(in.runCtx, evidenceDelay) {
		copies.Remove()
		return nil, nil, errNoProgress
	}
	return r, copies, nil
}

// moveOn waits until the nodes have committed several more entries. One would not do,
// since a log may already hold entries that its node has not applied.
func (in injection) moveOn(nodes []*rig.Node) bool {
	for range 3 {
		if !in.awaitProgress("kept up to date on", nodes) {
			return false
		}
	}
	return true
}

// notice waits for the cluster's answer to a rewind, and records when it came. If none
// does, the checkers report it, and no more data is destroyed.
func (in injection) notice(r *history.Rewind, answered func(context.Context) error) bool {
	if in.until(noticeTimeout, answered) != nil {
		in.repairFailed.Store(true)
		return false
	}
	r.Noticed = in.now()
	return true
}

func (in injection) record(r *history.Rewind) {
	if !in.repairFailed.Load() {
		r.End = in.now()
	}
	*in.rewinds = append(*in.rewinds, *r)
}

func names(nodes []*rig.Node) (sorted []string) {
	for _, n := range nodes {
		sorted = append(sorted, n.Name())
	}
	slices.Sort(sorted)
	return sorted
}
