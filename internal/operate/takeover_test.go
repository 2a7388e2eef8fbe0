package operate_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/node"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/store"
	"github.com/idraft/idraft/internal/testcluster"
)

const archiveURL = "file:///archive"

// distantStore takes so long to create an object that a probe outlasts a client's first attempt.
type distantStore struct{ store.Store }

func (s distantStore) Create(ctx context.Context, name string, content *io.SectionReader) error {
	select {
	case <-time.After(1200 * time.Millisecond):
		return s.Store.Create(ctx, name, content)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// archiveInADistantStore returns a simulated cluster of one that has the gapless sequence
// invoices and an archive, and how to call an empty node that shares the store.
func archiveInADistantStore(t *testing.T) (old testcluster.Cluster, empty client.Config) {
	t.Helper()
	distant := distantStore{store.NewMemory(time.Now)}
	open := func(string) (store.Store, error) { return distant, nil }
	invoices := ids.DefineCounter("invoices")
	invoices.Mode = ids.Gapless
	old = testcluster.Simulate(t, 1, node.Config{OpenStore: open}, invoices, ids.DefineCounter("orders"))
	dial := old.Network.Start("operator").Dial
	_, err := operate.EnableArchive(t.Context(), client.Config{Endpoints: []string{"n1:1"}, Dial: dial}, operate.ArchiveSettings{URL: archiveURL})
	must.Succeed(t, err)

	n, err := node.Start(node.Config{
		Name: "m1", DataDir: t.TempDir(), Listen: "m1:1", PeerListen: "m1:2", Network: old.Network.Start("m1"), Insecure: true, OpenStore: open,
	})
	must.Succeed(t, err)
	testcluster.Run(t, n.Run)
	return old, client.Config{Endpoints: []string{n.Endpoint()}, Dial: dial}
}

func TestARestoreFromADistantStoreReturnsOnceARecordIsStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, empty := archiveInADistantStore(t)
		restored, err := operate.RestoreArchive(t.Context(), empty, archiveURL, operate.ArchiveRecovery{})
		must.Succeed(t, err)
		status, err := operate.Status(t.Context(), empty)
		must.Succeed(t, err)
		if record, takeover := status.GetArchive().GetRecord(), restored.Contents.GetTakeover(); takeover == 0 || record <= takeover {
			t.Errorf("the restore returned at record %d, after takeover %d", record, takeover)
		}
	})
}

func TestANextIDThatIsPassedJustBeforeTheTakeoverIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, empty := archiveInADistantStore(t)
		options := operate.ArchiveRecovery{Skips: operate.Skips{Next: map[string]int64{"invoices": 1}}}
		options.Precautions.Warn = func([]string) error {
			_, err := old.Client.Sequence("invoices").Next(t.Context())
			time.Sleep(3 * time.Minute) // for a record
			return err
		}
		_, err := operate.RestoreArchive(t.Context(), empty, archiveURL, options)
		if !errors.Is(err, ids.ErrConflict) || !strings.Contains(err.Error(), "the takeover is stored") || !strings.Contains(err.Error(), "up to 1 as issued") {
			t.Fatalf("got %v", err)
		}

		options = operate.ArchiveRecovery{Skips: operate.Skips{Next: map[string]int64{"invoices": 2}}}
		restored, err := operate.RestoreArchive(t.Context(), empty, archiveURL, options)
		if err != nil || restored.Held != nil {
			t.Errorf("with the right ID, got %+v, %v", restored, err)
		}
	})
}
