package gateway_test

import (
	"fmt"
	"io"
	"regexp"
	"testing"

	"github.com/idraft/idraft/ids"
)

func TestAgentRefusesOnlyTheCommandsAtFault(t *testing.T) {
	t.Parallel()
	ordered := ids.DefineCounter("ordered")
	ordered.Mode = ids.Ordered
	c := startCluster(t, ids.DefineCounter("held"), ordered)
	c.CreateToken(t, "slow", 1, "*")
	conn := c.startAgent(adminToken).connectRedis()
	fmt.Fprint(conn, "AUTH slow\r\nINCR ordered\r\nINCRBY ordered 500\r\nINCRBY held 500\r\nINCR held\r\nINCR ordered\r\nQUIT\r\n")
	want := regexp.MustCompile(`^\+OK\r\n:1\r\n(-.*IDs a second.*\n){2}:1\r\n:2\r\n\+OK\r\n$`)
	if got, err := io.ReadAll(conn); !want.Match(got) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestLargeShareOfASmallSequenceIsNotTakenFromARunway(t *testing.T) {
	t.Parallel()
	small := ids.DefineCounter("small")
	small.Max = 9999
	c := startCluster(t, small)
	c.startAgent(adminToken).dialRedis()(":50\r", "INCRBY", "small", "50")
	if r, err := c.Client.Sequence("small").Range(t.Context(), 1); r.First != 51 {
		t.Errorf("another client got %v, %v", r, err)
	}
}
