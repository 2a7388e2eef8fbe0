package gateway_test

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func (c cluster) update(def *idraftv1.Definition) {
	c.t.Helper()
	_, err := c.Admin.UpdateSequence(c.t.Context(), &idraftv1.UpdateSequenceRequest{Definition: def})
	must.Succeed(c.t, err)
}

// mark returns a sequence's mark once the refills in the background have ended.
func (c cluster) mark(name string) uint64 {
	c.t.Helper()
	time.Sleep(time.Second)
	reply, err := c.Admin.GetSequence(c.t.Context(), &idraftv1.GetSequenceRequest{Name: name})
	must.Succeed(c.t, err)
	return reply.GetSequence().GetMark()
}

func TestAnAgentTakesASmallShareOfASmallSequence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		def := ids.DefineCounter("small")
		def.Max = 9999
		c := simulateCluster(t, def, ids.DefineScrambledDigits("pins", 3))
		a := c.simulateAgent(adminToken)
		a.want(http.StatusOK, "", "small/next")
		a.want(http.StatusOK, "", "pins/next")
		a.want(http.StatusConflict, "", "pins/next?count=1000")
		if small, pins := c.mark("small"), c.mark("pins"); small > 30 || pins > 10 {
			t.Errorf("one ID of each has cost %d of 9999 and %d of 900", small, pins)
		}
		a.want(http.StatusOK, "", "pins/next?count=899")
		a.want(http.StatusConflict, "", "pins/next")
	})
}

func TestARunningAgentNoticesALoweredMax(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := simulateCluster(t, ids.DefineCounter("s"))
		a := c.simulateAgent(adminToken)
		a.want(http.StatusOK, "", "s/next")
		before := c.mark("s")
		c.update(&idraftv1.Definition{Name: "s", Max: new(int64(before) + 1000)})
		a.want(http.StatusOK, "", "s/next?count=1000")
		if after := c.mark("s"); after != before {
			t.Errorf("the mark went from %d to %d, though the window held enough for a small share", before, after)
		}
	})
}

func TestAKeptKeyIsAnsweredOnEveryPathAfterLimitsAreLowered(t *testing.T) {
	def := ids.DefineCounter("invoices")
	def.Mode = ids.Gapless
	c := startCluster(t, def)
	var want []string
	for id := range 100 {
		want = append(want, strconv.Itoa(id+1))
	}
	c.startAgent(adminToken).want(http.StatusOK, "", "invoices/next?count=100#kept")
	c.update(&idraftv1.Definition{Name: def.Name, RangeSize: new(int64(5)), MaxRange: new(int64(10)), Max: new(int64(100))})
	c.CreateToken(t, "slow", 1, "*") // may take 60 IDs at once

	a := c.startAgent(adminToken)
	if got := a.want(http.StatusOK, "slow", "invoices/next?count=100#kept"); got != strings.Join(want, "\n") {
		t.Errorf("the agent gave %q", got)
	}
	a.want(http.StatusOK, "slow", "invoices/range?count=100#kept")
	a.want(http.StatusBadRequest, "", "invoices/next?count=100#new")

	slow, err := client.New(c.clientConfig("slow"))
	must.Succeed(t, err)
	defer slow.Close()
	if got, err := slow.Sequence(def.Name).RangeWithKey(t.Context(), "kept", 100); err != nil || got != def.Range(0, 100) {
		t.Errorf("the Go client got %+v, %v", got, err)
	}
	got, err := idraftv1.NewIDServiceClient(slow.Conn()).Next(t.Context(), &idraftv1.NextRequest{Sequence: def.Name, Count: new(int64(100)), Key: "kept"})
	if err != nil || len(got.GetIds()) != 100 || got.GetIds()[0] != 1 {
		t.Errorf("Next got %v, %v", got, err)
	}
}
