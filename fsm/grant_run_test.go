package fsm

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/idraft/idraft/ids"
)

func TestGrantsInOneEntryDoWhatTheyDoApart(t *testing.T) {
	together, apart, random := newMachine(t), newMachine(t), rand.New(rand.NewPCG(1, 2))
	scoped := create("scoped", ids.Gapless)
	scoped.Definition.Scoped, scoped.Definition.MaxSeries = true, 2
	scoped.Definition.Ledger, scoped.Definition.MaxLedgerRows = true, 1000
	for _, m := range []*machine{together, apart} {
		m.limits.keysPerSequence, m.limits.keys = 8, 30
		m.commit(create("plain", ids.Gapless), scoped)
	}
	for range 30 {
		var commands []Command
		for range 30 {
			cmd := grant("plain", fmt.Sprint(random.IntN(30)))
			if cmd.Owner = []Owner{"", Anonymous}[random.IntN(2)]; random.IntN(2) == 0 {
				cmd.Name, cmd.Series.Scope = "scoped", fmt.Sprint(random.IntN(3))
			}
			if commands = append(commands, cmd); random.IntN(20) == 0 {
				commands = append(commands, &ExpireKeys{Name: cmd.Name})
			}
		}
		together.uptime += time.Duration(random.IntN(30)) * time.Hour
		apart.uptime = together.uptime
		for i, got := range together.applyLog(together.nextLog(commands...)).Results {
			if want := apart.try(commands[i]); !reflect.DeepEqual(got, want) {
				t.Fatalf("%+v gives %+v, and alone %+v", commands[i], got, want)
			}
		}
		if got, want := together.records(), apart.records(); !maps.Equal(got, want) {
			t.Fatalf("the records are %q, want %q", got, want)
		}
	}
}
