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
	f, err := New(filepath.Join(b.TempDir(), "state.db"), func(err error) { b.Fatal(err) })
	if err != nil {
		b.Fatal(err)
	}
	defer f.Close()
	apply := func(commands ...Command) {
		entry := Entry{Commands: commands}
		f.Apply(&raft.Log{Type: raft.LogCommand, Data: entry.Encode()})
	}
	name := "bench-abcdefgh/gapless/0"
	apply(create(name, ids.Gapless))
	commands, key := make([]Command, 64), 0
	b.ReportAllocs()
	for b.Loop() {
		for i := range commands {
			key++
			commands[i] = &Grant{Name: name, Key: fmt.Sprintf("ABCDEFGHIJKLMNOPQRSTUVWXYZ-%016x", key), Count: 1}
		}
		apply(commands...)
	}
}
