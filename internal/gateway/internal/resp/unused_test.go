package resp_test

import (
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestAConnectionFollowsANameThatIsReused(t *testing.T) {
	gapless, thirds := ids.DefineCounter("a"), ids.DefineCounter("a")
	gapless.Mode, thirds.Increment = ids.Gapless, 3
	f := start(t, node.Config{}, gapless)
	replace := func(def ids.Definition) {
		_, err := f.cluster.Admin.DeleteSequence(t.Context(), &idraftv1.DeleteSequenceRequest{Name: "a"})
		must.Succeed(t, err)
		_, err = f.cluster.Admin.CreateSequence(t.Context(), &idraftv1.CreateSequenceRequest{Definition: idraftv1.NewDefinition(def)})
		must.Succeed(t, err)
	}
	s := f.dial()
	s.play("INCR a => -REFUSED …")
	replace(ids.DefineCounter("a"))
	s.play("INCRBY a 999999999 => -REFUSED …") // above the max range, so it takes nothing
	replace(thirds)
	s.play("INCRBY a 2 => -REFUSED …\nINCR a => :1\nINCR a => :4")
}

func TestNoCommandReplacesADeletedSequence(t *testing.T) {
	f := start(t, node.Config{RedisCreate: true})
	s := f.dial()
	s.play("SET orders 41000 => +OK")
	_, err := f.cluster.Admin.DeleteSequence(t.Context(), &idraftv1.DeleteSequenceRequest{Name: "orders"})
	must.Succeed(t, err)
	s.play("INCR orders => -REFUSED …\nSET orders 5 => -REFUSED …\nSET orders 41000 => +OK\nINCR orders => :41001")
}
