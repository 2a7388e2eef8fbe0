package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/idraft/idraft/internal/archive"
)

// probeMembers is [archive.Config.ProbeMembers].
func (n *Node) probeMembers(url, name string) error {
	servers := n.servers()
	problems := make([]error, len(servers))
	var probing sync.WaitGroup
	for i, s := range servers {
		if s.ID == n.self.ID {
			continue
		}
		probing.Go(func() {
			switch reply, err := n.network.Call(s.Member, []byte(callProbe+name+" "+url), archive.MemberProbeTimeout+n.callTimeout()); {
			case err != nil || len(reply) == 0:
				problems[i] = fmt.Errorf("%s does not answer (%w), and every member must be checked: bring it back or remove it", s.Name, cmp.Or(err, errNoAnswer))
			case string(reply) != probeOK:
				problems[i] = fmt.Errorf("on %s: %s", s.Name, reply)
			}
		})
	}
	probing.Wait()
	return errors.Join(problems...)
}

// probeOK is the reply to a callProbe that has found no problem.
const probeOK = "ok"

// answerProbe is the other side of probeMembers.
func (n *Node) answerProbe(request string) []byte {
	ctx, cancel := context.WithTimeout(n.ctx, archive.MemberProbeTimeout)
	defer cancel()
	name, url, _ := strings.Cut(request, " ")
	s, err := n.cfg.OpenStore(url)
	if err == nil {
		err = archive.ProbeShared(ctx, s, name)
	}
	if err != nil {
		return []byte(shorten(err.Error()))
	}
	return []byte(probeOK)
}
