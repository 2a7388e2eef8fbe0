package fsm

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/ids"
)

// BenchmarkGrants applies entries of 64 grants, with keys that rise as the Go client's do, or with
// random ones. Give it -benchtime 10000x, so that most keys have left the buffer.
func BenchmarkGrants(b *testing.B) {
	rising := func(n int) string { return fmt.Sprintf("ABCDEFGHIJKLMNOPQRSTUVWXYZ-%016x", n) }
	b.Run("plain", func(b *testing.B) { benchmarkGrants(b, rising, false) })
	b.Run("archived", func(b *testing.B) { benchmarkGrants(b, rising, true) })
	b.Run("random", func(b *testing.B) { benchmarkGrants(b, func(int) string { return rand.Text() }, false) })
}

// benchmarkGrants exports a record after every 300 entries if archived is set.
func benchmarkGrants(b *testing.B, makeKey func(n int) string, archived bool) {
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
			commands[i] = &Grant{Name: name, Key: makeKey(key), Count: 1}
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
