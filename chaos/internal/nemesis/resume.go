package nemesis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/chaos/internal/rig"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// haltLength is how long callers knock at a halted cluster, before and after a restart.
	haltLength = 500 * time.Millisecond
	// resumeSkip is many times what the load takes in the entries that a rewind loses on
	// every member.
	resumeSkip = 1_000_000
)

// expectResume holds back the changes to sequences until goOn is called, and waits until
// every member has those made so far. A resume then loses none that an operator would
// have to repeat.
func (in injection) expectResume() (goOn func()) {
	goOn = in.load.ExpectResume()
	in.awaitProgress("kept up to date on", in.cluster.Nodes())
	return goOn
}

func (in injection) noticeHalt(r *history.Rewind) bool { return in.notice(r, in.checkHalted) }

// checkHalted returns an error unless every node says that the cluster is halted.
func (in injection) checkHalted(ctx context.Context) error {
	for _, n := range in.cluster.Nodes() {
		reply, err := ask(ctx, n, &idraftv1.StatusRequest{SelfOnly: true})
		if err != nil {
			return err
		}
		if reply.GetHalt() == nil {
			return fmt.Errorf("%s reports no halt", n.Name())
		}
	}
	return nil
}

// resume leaves the cluster halted for a while, at times across a restart of every node,
// and then resumes it as an operator would. At times one of the spare nodes, which hold
// nothing that the others lack, is down meanwhile, and must then rejoin by itself.
func (in injection) resume(r *history.Rewind, spare []*rig.Node) bool {
	nodes := in.cluster.Nodes()
	clock.Sleep(in.runCtx, haltLength)
	if in.random.IntN(2) == 0 {
		restart, _ := in.cluster.Kill(nodes)
		restart()
		if !in.retry("kept halted across a restart", in.checkHalted) {
			return false
		}
		clock.Sleep(in.runCtx, haltLength)
	}
	var absent []*rig.Node
	if len(spare) > 0 && in.random.IntN(3) == 0 {
		absent = spare[:1]
	}
	startAbsent, _ := in.cluster.Kill(absent)

	in.forgetLeader()
	r.Resumed, r.Skip = in.now(), resumeSkip
	ctx, cancel := context.WithTimeout(in.runCtx, repairTimeout)
	defer cancel()
	present := slices.DeleteFunc(slices.Clone(nodes), func(n *rig.Node) bool { return slices.Contains(absent, n) })
	operator := clientOf(present)
	operator.Now = in.cluster.Calendar().Now
	_, err := operate.Resume(ctx, operator, operate.Skips{All: &r.Skip}, nil)
	startAbsent()
	if err != nil {
		in.giveUp(fmt.Sprint("could not be resumed: ", err))
		return false
	}
	if !in.retry("rid of the restore guard", in.load.LiftGuard) || !in.retry("rid of the hold on its series", in.load.ReleaseSeries) ||
		!in.retry("used after the resume", in.load.TakeFromBranches) || !in.awaitProgress("resumed on", nodes) {
		return false
	}
	if hashes := in.quietStateHashes(); in.runCtx.Err() == nil {
		r.StateHashes = hashes
	}
	return true
}

// quietStateHashes holds the callers back, and asks for the hashes of the nodes' states
// until they agree or noticeTimeout has passed. A node that gives none has "".
func (in injection) quietStateHashes() (hashes []string) {
	defer in.load.HoldBack()()
	_ = in.until(noticeTimeout, func(ctx context.Context) error {
		nodes := in.cluster.Nodes()
		hashes = make([]string, len(nodes))
		for i, n := range nodes {
			if reply, err := ask(ctx, n, &idraftv1.StatusRequest{SelfOnly: true, StateHash: true}); err == nil {
				hashes[i] = reply.GetMembers()[0].GetStateHash()
			}
		}
		if hashes[0] == "" || len(slices.Compact(slices.Clone(hashes))) > 1 {
			return errors.New("the states differ")
		}
		return nil
	})
	return hashes
}
