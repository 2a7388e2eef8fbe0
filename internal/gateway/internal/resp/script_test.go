package resp_test

import (
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/node"
)

func TestCosIdsScriptTakesSegments(t *testing.T) {
	script := strings.NewReplacer("COSID", "EVALSHA 87a4e8d4aaa239771a64d6a509873fbb6841466a")
	start(t, node.Config{RedisCreate: true}, ids.DefineScrambledBits("mixed", 32)).dial().play(script.Replace(`
		COSID 1 a 500 100 => 600
		COSID 1 a 0 100 => 700
		COSID 1 a 9000 1 => 701
		COSID 1 a 0 0 => -REFUSED …
		COSID 1 a 0 -5 => -REFUSED …
		COSID 1 a x 5 => -REFUSED …
		COSID 2 a 0 5 => -REFUSED …
		COSID 1 a 0 => -REFUSED …
		INCR a => :702
		COSID 1 b 0 x => -REFUSED …
		EXISTS b => :0
		COSID 1 b 9223372036854775800 6 => 9223372036854775806
		COSID 1 b 0 2 => -EXHAUSTED …
		COSID 1 mixed 0 1 => -REFUSED …
		EVALSHA da39a3ee5e6b4b0d3255bfef95601890afd80709 1 a 0 5 => -REFUSED EVALSHA is not supported…
		EVAL x 0 => -REFUSED EVAL is not supported…`))
}
