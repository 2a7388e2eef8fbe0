package operate_test

import (
	"errors"
	"path/filepath"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/simnet"
	"github.com/idraft/idraft/internal/testcluster"
)

// rehearsal is a simulated old cluster of one at n1:1, and its backup.
type rehearsal struct {
	testcluster.Cluster
	t      *testing.T
	admin  *simnet.Process
	backup string
}

func rehearse(t *testing.T, old node.Config) rehearsal {
	t.Helper()
	r := rehearsal{Cluster: testcluster.Simulate(t, 1, old), t: t, backup: filepath.Join(t.TempDir(), "backup")}
	r.admin = r.Network.Start("operator")
	_, err := operate.SaveBackup(t.Context(), client.Config{Endpoints: []string{"n1:1"}, Dial: r.admin.Dial, Token: old.AdminToken}, r.backup, nil)
	must.Succeed(t, err)
	return r
}

// startEmpty starts an empty node whose clock is ahead by offset, and returns how to call it.
func (r rehearsal) startEmpty(name string, offset time.Duration) client.Config {
	r.t.Helper()
	n, err := node.Start(node.Config{
		Name: name, DataDir: r.t.TempDir(), Listen: name + ":1", PeerListen: name + ":2", Network: r.Network.Start(name), Insecure: true,
		Now: func() time.Time { return time.Now().Add(offset) },
	})
	must.Succeed(r.t, err)
	testcluster.Run(r.t, n.Run)
	return client.Config{Endpoints: []string{n.Endpoint()}, Dial: r.admin.Dial}
}

// wantWarnings begins a restore, and declines it if it warns. The warnings must match the
// patterns, and a declined restore must leave the node empty.
func (r rehearsal) wantWarnings(cfg client.Config, oldEndpoints []string, patterns ...string) {
	r.t.Helper()
	var got []string
	declined := errors.New("declined")
	_, err := operate.RestoreWith(r.t.Context(), cfg, r.backup, operate.Skips{All: new(int64(1))}, operate.Precautions{
		OldEndpoints: oldEndpoints,
		Warn:         func(warnings []string) error { got = warnings; return declined },
	})
	if len(got) != len(patterns) {
		r.t.Fatalf("got the warnings %q and %v, want %q", got, err, patterns)
	}
	if got == nil {
		must.Succeed(r.t, err)
		return
	}
	for i, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(got[i]) {
			r.t.Errorf("got the warning %q, want %q", got[i], pattern)
		}
	}
	status, statusErr := operate.Status(r.t.Context(), cfg)
	if !errors.Is(err, declined) || statusErr != nil || status.GetCluster() != "" {
		r.t.Errorf("a declined restore gave %v, and left the cluster %q, %v", err, status.GetCluster(), statusErr)
	}
}

func TestARestoreWarnsOfWhatAnswersAtTheOldAddresses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rehearse(t, node.Config{})
		first, second := r.startEmpty("first", 0), r.startEmpty("second", 0)
		r.wantWarnings(first, nil, `old cluster \S+ still answers at n1:1`)

		// Neither a stopped node nor an empty one can issue IDs, and neither costs a wait.
		r.Nodes[0].Stop()
		r.wantWarnings(first, second.Endpoints)
		began := time.Now()
		r.wantWarnings(second, first.Endpoints, `another cluster, \S+, answers at .* first:1`)
		if waited := time.Since(began); waited > time.Second {
			t.Errorf("a closed port cost %v", waited)
		}
	})
}

func TestARestoreWarnsOfAnOldNodeThatGivesNoStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rehearse(t, node.Config{AdminToken: "the-token-of-the-old-cluster"})
		// A paused node's port takes connections in the same way.
		silent, err := r.Network.Start("paused").Listen("tcp", "paused:1")
		must.Succeed(t, err)
		defer silent.Close()
		cfg, began := r.startEmpty("new", 0), time.Now()
		r.wantWarnings(cfg, []string{"paused:1"}, `n1:1 still accepts connections.*token`, `paused:1 still accepts connections`)
		if waited := time.Since(began); waited > 3*time.Second {
			t.Errorf("a silent node cost %v", waited)
		}
	})
}

func TestARestoreWarnsOfClocksThatDisagree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rehearse(t, node.Config{})
		r.Nodes[0].Stop()
		r.wantWarnings(r.startEmpty("fast", time.Hour), nil, `clock is 1h0m0s behind that of fast\.`)
		r.wantWarnings(r.startEmpty("slow", -time.Minute), nil, `clock is 1m0s ahead of that of slow\.`)
		r.wantWarnings(r.startEmpty("close", time.Second), nil)
	})
}

func TestARestoreWarnsOfABackupFromTheFuture(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rehearse(t, node.Config{Now: func() time.Time { return time.Now().Add(time.Hour) }})
		r.Nodes[0].Stop()
		r.wantWarnings(r.startEmpty("new", 0), nil, `clock is (1h0m0s|59m\d+s) behind the time of the backup\.`)
	})
}
