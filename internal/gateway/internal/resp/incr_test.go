package resp_test

import (
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestAConnectionSeesAnUnusedSequenceDefinedAnew(t *testing.T) {
	def := ids.DefineCounter("a")
	f := start(t, node.Config{}, def)
	s := f.dial()
	s.play("INCRBY a 9223372036854775807 => -REFUSED …")
	_, err := f.cluster.Admin.DeleteSequence(t.Context(), &idraftv1.DeleteSequenceRequest{Name: "a"})
	must.Succeed(t, err)
	def.Increment = 3
	_, err = f.cluster.Admin.CreateSequence(t.Context(), &idraftv1.CreateSequenceRequest{Definition: idraftv1.NewDefinition(def)})
	must.Succeed(t, err)
	s.play(`INCRBY a 2 => -REFUSED the IDs of sequence "a" are not contiguous…`)
}
