package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// changeTimeout leaves time for an election in the middle of a change.
const changeTimeout = 30 * time.Second

func newMember(p *process) *cobra.Command {
	return group(&cobra.Command{
		Use:     "member",
		Short:   "List, add, remove and replace members, and move the lead",
		Example: "  idraft member add 127.0.0.1:7430",
	}, newMemberList(p), newMemberAdd(p), newMemberRemove(p), newMemberReplace(p), newMemberTransfer(p))
}

func addMemberRemote(p *process, cmd *cobra.Command, timeout time.Duration) *remote {
	return addRemoteWith(p, cmd, client.Config{Endpoints: []string{loopback(defaultPort)}, Timeout: timeout})
}

// votersBesides counts the voters that do not have the given name or id.
func votersBesides(status *idraftv1.StatusResponse, name string) (voters int) {
	for _, m := range status.GetMembers() {
		if m.GetVoter() && m.GetMember().GetName() != name && m.GetMember().GetId() != name {
			voters++
		}
	}
	return voters
}

func warnIfEven(p *process, voters int) {
	if voters > 0 && voters%2 == 0 {
		p.notef("Warning: %d voters survive no more failures than %d would. Add or remove one more.", voters, voters-1)
	}
}
