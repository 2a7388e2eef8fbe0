package nemesis

import (
	"context"
	"fmt"

	"github.com/idraft/idraft/chaos/internal/rig"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// startCopies starts copies of members at other addresses, as for a staging cluster,
// while the members run. Each copy must be turned away, and the cluster keep its
// addresses.
func startCopies(in injection) (string, func() bool) {
	if in.scope == minority {
		in.targets = in.targets[:1]
	}
	knowEachOther := len(in.targets) > 1 && (in.firstOfKind || in.random.IntN(2) == 0)
	detail := "start a copy of " + in.describe(in.targets)
	if knowEachOther {
		detail += ", with the other copies as its peers"
	}
	if !in.awaitProgress("kept up to date on", in.cluster.Nodes()) {
		return detail, noEffect
	}
	copies, err := in.cluster.Copy(in.targets)
	if err != nil {
		return detail + errorSuffix(err), noEffect
	}
	return detail, func() bool {
		defer copies.Remove()
		clones, err := copies.Clone(knowEachOther)
		if err != nil {
			return false
		}
		defer clones.Close()
		defer in.load.ProbeCopies(in.runCtx, clientOf(clones).Endpoints)()
		if !clones.Start(noticeTimeout) {
			in.repairFailed.Store(true)
			return false
		}
		// A copy is turned away for good: at its next start, its member need not answer.
		resume, _ := in.cluster.Pause(in.targets)
		turnedAway := clones.Start(noticeTimeout)
		resume()
		return in.retry("kept at its address", func(ctx context.Context) error { return checkAddresses(ctx, in.cluster.Nodes()) }) && turnedAway
	}
}

// checkAddresses returns an error unless each node lists every node at its own addresses.
func checkAddresses(ctx context.Context, nodes []*rig.Node) error {
	for _, asked := range nodes {
		reply, err := ask(ctx, asked, new(idraftv1.StatusRequest))
		if err != nil {
			return err
		}
		listed := map[string]*idraftv1.Member{}
		for _, status := range reply.GetMembers() {
			listed[status.GetMember().GetName()] = status.GetMember()
		}
		for _, n := range nodes {
			if m := listed[n.Name()]; m.GetEndpoint() != n.Endpoint() || m.GetPeerAddress() != n.PeerAddress() {
				return fmt.Errorf("%s lists %s at %q and %q", asked.Name(), n.Name(), m.GetEndpoint(), m.GetPeerAddress())
			}
		}
	}
	return nil
}

// noEffect is the heal function of a fault that could not be caused.
func noEffect() bool { return false }
