package alloc

import (
	"bytes"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

func TestANewClusterBeginsDigestsWithItsFirstLongKey(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		short := Request{Sequence: "gapless", Count: 1, Key: strings.Repeat("k", 64)}
		long := Request{Sequence: "gapless", Count: 1, Key: strings.Repeat("k", ids.MaxKeyBytes)}
		if l.ask(short); l.leadership.State().Meta().KeepsDigests() {
			t.Error("a short key has raised the command version")
		}
		for range 2 {
			if got := l.ask(long, short); got[0].Range.First != 2 || got[1].Range.First != 1 {
				t.Errorf("got %+v", got)
			}
			if !l.leadership.State().Meta().KeepsDigests() {
				t.Error("a long key has not raised the command version")
			}
		}
	})
}

func TestANewClusterLimitsAnExpiryThatWouldNotFitAnEntry(t *testing.T) {
	lead(t, func(t *testing.T, l testLeader) {
		l.keepKeys(maxChoreCost, maxChoreCost+7)
		l.leapt.Add(int64(2 * day))
		state := l.leadership.State()
		for _, want := range []struct {
			name    string
			left    int
			version fsm.Version
		}{{"k0000", 0, fsm.FirstVersion}, {"k0001", 7, fsm.ExpiryLimitFeature.Since}, {"k0001", 0, fsm.ExpiryLimitFeature.Since}} {
			must.Succeed(t, l.Apply(t.Context(), l.expiryOf(want.name)))
			left, version := state.Drops(&fsm.ExpireKeys{Name: want.name}, l.leadership.Uptime()), state.Meta().Version
			if left != want.left || version != want.version {
				t.Errorf("%d expired keys are left at version %d, want %+v", left, version, want)
			}
		}
	})
}

// Restoring a backup of the first release is an upgrade too, which must keep its way back.
func TestARestoredClusterUsesNoFeatureUnasked(t *testing.T) {
	old, err := fsm.New(filepath.Join(t.TempDir(), "state.db"), func(err error) { t.Error(err) })
	must.Succeed(t, err)
	def := ids.DefineCounter("gapless")
	def.Mode = ids.Gapless
	entry := fsm.Entry{Commands: []fsm.Command{new(fsm.Open), &fsm.Create{Definition: def}}}
	old.Apply(&raft.Log{Index: 1, Term: 1, Data: entry.Encode()})
	var backup, state bytes.Buffer
	must.Succeed(t, old.WriteBackup(&backup, fsm.Backup{Cluster: "old"}))
	must.Succeed(t, old.Close())
	must.Succeed(t, fsm.Recover(&backup, &state, fsm.Recovery{Time: time.Now(), Skip: func(fsm.Sequence) ids.Position { return 0 }}))

	leadRestored(t, &state, func(t *testing.T, l testLeader) {
		must.Succeed(t, l.ask(Request{Sequence: "gapless", Count: 1, Key: strings.Repeat("k", ids.MaxKeyBytes)})[0].Err)
		var requests []Request
		for key := range maxChoreCost {
			requests = append(requests, Request{Sequence: "gapless", Count: 1, Key: strconv.Itoa(key)})
		}
		must.Succeed(t, l.ask(requests...)[maxChoreCost-1].Err)
		l.leapt.Add(int64(2 * day))
		l.dropExpiredKeys(t.Context(), l.leadership.Uptime())
		if version := l.leadership.State().Meta().Version; version != fsm.FirstVersion {
			t.Errorf("a long key or an expiry has raised the command version to %d", version)
		}
	})
}
