package sim

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// createPlainly creates a sequence as an admin does, which may replace an unused one.
func (sim *simulation) createPlainly(c *client.Client, def ids.Definition) error {
	_, err := idraftv1.NewAdminServiceClient(c.Conn()).CreateSequence(sim.Context(),
		&idraftv1.CreateSequenceRequest{Definition: idraftv1.NewDefinition(def), RequestId: rand.Text()})
	return err
}

// A client reads the definition of an unused counter. The name then becomes a scrambled sequence
// while a member is down, and that member later leads.
func TestANameThatIsReusedGivesAStaleClientNoRawValues(t *testing.T) {
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		ctx, admin := sim.Context(), sim.client(observer, nodes...)
		deleteIt := func() bool {
			reply, err := idraftv1.NewAdminServiceClient(admin.Conn()).DeleteSequence(ctx, &idraftv1.DeleteSequenceRequest{Name: "slip"})
			must.Succeed(sim, err)
			return reply.GetNameFreed()
		}
		counter, scrambled := ids.DefineCounter("slip"), ids.DefineScrambledDigits("slip", 12)
		must.Succeed(sim, admin.Ensure(ctx, counter))
		stale := sim.client(application, nodes...).Sequence("slip")
		_, err := stale.Definition(ctx)
		must.Succeed(sim, err)

		away := sim.except(sim.leader())[0]
		away.kill()
		if !deleteIt() {
			sim.Fatal("an unused counter keeps its name")
		}
		must.Succeed(sim, sim.createPlainly(sim.client(observer, sim.running()...), scrambled))
		first := sim.next("slip")
		away.start()
		sim.awaitCaughtUp(must.Timeout, nodes)
		sim.transferTo(away)

		if second := sim.next("slip"); first < 1e11 || second < 1e11 || first == second {
			sim.Errorf("the scrambled sequence gave %d and %d", first, second)
		}
		if r, err := stale.Range(ctx, 1); err == nil {
			sim.Errorf("the stale client got the range %+v", r)
		}
		if id, err := stale.Next(ctx); err == nil && id < 1e11 {
			sim.Errorf("the stale client got the raw value %d", id)
		}
		if deleteIt() {
			sim.Error("a sequence that has issued IDs frees its name")
		}
		sim.wantError(sim.createPlainly(sim.client(observer, nodes...), counter), ids.ErrConflict, "keeps its name")
	})
}

func TestALayoutOrKeyCanBeCorrectedUntilAClientMayHoldIt(t *testing.T) {
	snowflake := func(name, preset string) ids.Definition {
		layout, err := ids.NewLayout(preset, 0, time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC))
		must.Succeed(t, err)
		return ids.DefineSnowflake(name, layout)
	}
	simulate(t, func(sim *simulation) {
		nodes := sim.form(3)
		ctx, admin := sim.Context(), sim.client(observer, nodes...)
		correct := func(wrong, right ids.Definition, meanwhile func()) error {
			must.Succeed(sim, admin.Ensure(ctx, wrong))
			meanwhile()
			_, err := idraftv1.NewAdminServiceClient(admin.Conn()).DeleteSequence(ctx, &idraftv1.DeleteSequenceRequest{Name: wrong.Name})
			must.Succeed(sim, err)
			sim.wantError(admin.Ensure(ctx, right), ids.ErrConflict, "an automatic creation never replaces")
			return sim.createPlainly(admin, right)
		}
		must.Succeed(sim, correct(snowflake("a", "twitter"), snowflake("a", "discord"), func() {}))
		must.Succeed(sim, correct(ids.DefineScrambledDigits("b", 6), ids.DefineScrambledDigits("b", 12), func() {}))
		sim.wantError(correct(snowflake("c", "twitter"), snowflake("c", "discord"), func() {
			_, err := sim.client(application, nodes...).Sequence("c").Definition(ctx)
			must.Succeed(sim, err)
		}), ids.ErrConflict, "a client may still hold")
		sim.wantError(correct(snowflake("d", "twitter"), snowflake("d", "discord"), func() { sim.transferTo(sim.except(sim.leader())[0]) }),
			ids.ErrConflict, "a client may still hold")
	})
}
