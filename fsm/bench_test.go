package fsm

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/ids"
)

// BenchmarkGrants applies entries of 64 grants with keys like the Go client's.
func BenchmarkGrants(b *testing.B) {
	b.Run("plain", func(b *testing.B) { benchmarkGrants(b, false) })
	b.Run("archived", func(b *testing.B) { benchmarkGrants(b, true) })
}

// benchmarkGrants exports a record after every 300 entries if archived is set.
func benchmarkGrants(b *testing.B, archived bool) {
	f, err := New(filepath.Join(b.TempDir(), "state.db"), func(err error) { b.Fatal(err) })
	if err != nil {
		b.Fatal(err)
	}
	defer f.Close()
	apply := func(commands ...Command) {
		entry := Entry{Commands: commands}
		f.Apply(&raft.Log{Index: f.Meta().Index + 1, Type: raft.LogCommand, Data: entry.Encode()})
	}
	name := "bench-abcdefgh/gapless/0"
	if archived {
		apply(enableArchive())
	}
	apply(create(name, ids.Gapless))
	commands, key := make([]Command, 64), 0
	b.ReportAllocs()
	for b.Loop() {
		for i := range commands {
			key++
			commands[i] = &Grant{Name: name, Key: fmt.Sprintf("ABCDEFGHIJKLMNOPQRSTUVWXYZ-%016x", key), Count: 1}
		}
		apply(commands...)
		if archived && key%(300*len(commands)) == 0 {
			apply(&PlanRecord{Number: f.Archive().Stored.Number + 1, Nonce: "n"})
			if err := f.Export(false, func(Archive, bool) error { return nil }, func(_, _ []byte) error { return nil }); err != nil {
				b.Fatal(err)
			}
			apply(&ConfirmRecord{Nonce: "n", Full: true})
		}
	}
}
