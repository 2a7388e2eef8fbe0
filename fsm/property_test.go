package fsm

import (
	"errors"
	goflag "flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

var seeds = goflag.Uint64("seeds", 30, "how many seeds each property test tries")

// forEachSeed gives every other seed only the commands of the first version, and so no archive.
func forEachSeed(t *testing.T, test func(*testing.T, generator)) {
	for seed := range *seeds {
		g := generator{rand.New(rand.NewPCG(seed, 0)), newModel(), []Version{FirstVersion, NewestVersion}[seed%2]}
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { test(t, g) })
	}
}

func newSmallMachine(t *testing.T) *machine {
	m := newMachine(t)
	m.limits = smallLimits
	return m
}

// tick moves the clocks. The wall clock jumps both ways, and a new leader's
// uptime may lag.
func (g generator) tick(m *machine) {
	m.now += oneOf(g, 1, 1000, usagePeriod, -3*usagePeriod)
	m.uptime = max(0, m.uptime+oneOf(g, 0, 0, time.Second, 2*time.Second, -time.Second))
	g.model.uptime = max(g.model.uptime, m.uptime)
}

func outcomeOf(r Result) outcome {
	o := outcome{from: r.From, to: r.To, created: r.Created, lease: r.Lease}
	errors.As(r.Err, &o.refused)
	return o
}

// sequences returns the stored sequences, tombstones included.
func (m *machine) sequences() map[string]Sequence {
	all := make(map[string]Sequence)
	for key, value := range m.records() {
		if key[0] == tableSequence {
			var s Sequence
			m.check(decode([]byte(value), &s))
			all[s.Name] = s
		}
	}
	return all
}

func TestEveryCommandIsGenerated(t *testing.T) {
	for op := range commands {
		if generators[op].weight == 0 {
			t.Errorf("opcode %d has no generator", op)
		}
	}
}

func TestStateFollowsTheModel(t *testing.T) {
	forEachSeed(t, func(t *testing.T, g generator) {
		m := newSmallMachine(t)
		for step := range 250 {
			g.tick(m)
			cmd := g.command()
			if got, want := outcomeOf(m.try(cmd)), g.model.apply(cmd); got != want {
				t.Fatalf("step %d, %#v: got %+v, want %+v", step, cmd, got, want)
			}
			stored := m.sequences()
			for name, want := range g.model.sequences {
				if s := stored[name]; s.Definition != want.def || s.Mark != want.mark || s.deleted != want.deleted || s.keys != len(want.keys) {
					t.Fatalf("step %d, %#v: stored %+v, want %+v", step, cmd, s, want)
				}
				if s, a := stored[name], m.Archive(); a.On() && s.HasCeiling() &&
					(uint64(a.Ceiling(&s)) != want.limit.inForce || uint64(s.PlannedCeiling()) != want.limit.planned) {
					t.Fatalf("step %d, %#v: %q has the ceiling %+v under %+v, want %+v", step, cmd, name, s.ceiling, a, want.limit)
				}
			}
			meta, records := m.Meta(), len(m.records())
			if meta.Sequences != len(g.model.sequences) || meta.keys != g.model.keys() || records != meta.Sequences+2*meta.keys+meta.workers+2*len(g.model.tokens) {
				t.Fatalf("step %d, %#v: %d records with %+v", step, cmd, records, meta)
			}
		}
	})
}

// The invariants are checked apart from the model, which could share a mistake.
func TestInvariantsHold(t *testing.T) {
	forEachSeed(t, func(t *testing.T, g generator) {
		m := newSmallMachine(t)
		granted := make(map[[2]string]outcome)
		for step := range 250 {
			g.tick(m)
			cmd := g.command()
			g.model.apply(cmd) // steers the generator
			before, records, archive := m.sequences(), m.records(), m.Archive()
			r := m.try(cmd)
			require := func(holds bool, invariant string) {
				t.Helper()
				if !holds {
					t.Fatalf("step %d breaks %q: %#v gave %+v", step, invariant, cmd, r)
				}
			}
			unchanged := maps.Equal(records, m.records())
			require(r.Err == nil || unchanged && m.Archive() == archive, "a refused command changes nothing")

			after := m.sequences()
			raised := cmd.opcode() == opRaise || cmd.opcode() == opImport
			for name, old := range before {
				s := after[name]
				require(s.Mark >= old.Mark, "a mark never falls")
				require(sameFixedFields(s.Definition, old.Definition), "fixed fields never change")
				require(s.Mark == old.Mark || raised || r.From == old.Mark && r.To == s.Mark, "only a raise leaves a hole")
				if now := m.Archive(); archive.On() && now.On() && s.HasCeiling() {
					require(s.PlannedCeiling() >= old.PlannedCeiling() && now.Ceiling(&s) >= archive.Ceiling(&old), "a ceiling never falls")
					require(s.Mark == old.Mark || raised || s.Mark <= archive.Ceiling(&old), "only a raise passes a ceiling")
					require(now.Ceiling(&s) == archive.Ceiling(&old) || cmd.opcode() == opConfirmRecord || archive.applied > archive.plans,
						"after the first plan, only a stored record lifts a ceiling")
				}
			}
			if r.From == r.To {
				continue
			}
			s := r.Sequence
			values := s.Range(r.From, r.To)
			require(s.Start <= values.First && values.First <= values.Last() && values.Last() <= s.Max, "values never wrap")
			if cmd, ok := cmd.(*Grant); ok {
				key := [2]string{cmd.Name, cmd.Key}
				if unchanged {
					require(granted[key] == outcomeOf(r), "a key gets its own range again")
					continue
				}
				granted[key] = outcomeOf(r)
			}
			require(r.From >= before[s.Name].Mark && r.To <= after[s.Name].Mark, "spans never overlap")
		}
	})
}

// log draws the next entry of m, which may be void or no command at all.
func (g generator) log(m *machine) *raft.Log {
	g.tick(m)
	commands := make([]Command, g.IntN(6))
	for i := range commands {
		commands[i] = g.command()
		g.model.apply(commands[i]) // steers the generator
	}
	log := m.nextLog(commands...)
	switch g.IntN(20) {
	case 0:
		log.Term++
	case 1:
		log.Type, log.Data = raft.LogConfiguration, []byte("members")
	}
	return log
}

func TestSnapshotAndReplayGiveTheSameState(t *testing.T) {
	forEachSeed(t, func(t *testing.T, g generator) {
		original := newSmallMachine(t)
		var logs []*raft.Log
		var responses []any
		hashes := []string{original.hash()}
		snapshots := [][]byte{original.save()}
		for range 80 {
			log := g.log(original)
			logs, responses = append(logs, log), append(responses, original.applyLog(log))
			hashes, snapshots = append(hashes, original.hash()), append(snapshots, original.save())
		}

		// From the second round on, the replica holds a later state than it restores.
		replica := newSmallMachine(t)
		for _, at := range []int{g.IntN(len(logs)), g.IntN(len(logs)), 0} {
			replica.check(replica.restore(snapshots[at]))
			for at < len(logs) {
				end := min(len(logs), at+oneOf(g, 1, 2, 7, 40))
				if got := replica.ApplyBatch(logs[at:end]); !reflect.DeepEqual(got, responses[at:end]) {
					t.Fatalf("entries %d to %d give other results on replay", at+1, end)
				}
				if at = end; replica.hash() != hashes[at] || hashes[at] == hashes[at-1] {
					t.Fatalf("after entry %d the hash is %s; the original went from %s to %s", at, replica.hash(), hashes[at-1], hashes[at])
				}
			}
		}
	})
}
