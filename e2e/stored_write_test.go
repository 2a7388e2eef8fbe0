package e2e

import (
	"archive/zip"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

var storeAs = flag.String("store", "", "write this version's files to a new folder of "+storedRoot)

// TestWhatThisVersionStoresOpensWhole also makes the folder of a new format:
//
//	go test ./e2e -run ThisVersionStores -store format-2
func TestWhatThisVersionStoresOpensWhole(t *testing.T) {
	t.Parallel()
	dir, c := t.TempDir(), newCluster(t, 3, "--snapshot-every", "1")
	if *storeAs != "" {
		dir = filepath.Join(storedRoot, *storeAs)
		must.Succeed(t, os.Mkdir(dir, 0o755)) // never over a released one
		for i, n := range c.nodes {
			// Nodes that open the files call these first, so no test may have them.
			n.peer = fmt.Sprint("127.0.0.1:", lastPort+1+i)
		}
	}

	c.form()
	all := []facts{c.populate("snapshot.")}
	c.awaitSnapshots()
	for _, n := range c.nodes {
		n.kill()
		n.flags = nil
	}
	each(c.nodes, (*node).start)
	all = append(all, c.populate("log."))
	c.cli("snapshot", "save", filepath.Join(dir, storedBackup)).succeeds()
	each(c.nodes, (*node).kill)

	c.archive(filepath.Join(dir, storedData))
	text, err := json.MarshalIndent(all, "", "  ")
	must.Succeed(t, err)
	must.Succeed(t, os.WriteFile(filepath.Join(dir, storedFacts), append(text, '\n'), 0o644))
	openStoredData(t, dir, all)
}

// populate uses every kind, mode and setting, and the commands that change them.
func (c *cluster) populate(prefix string) facts {
	t, cl := c.t, c.client(client.Config{Unbuffered: true})
	t.Helper()
	f := facts{Prefix: prefix, Definitions: map[string]object{}, Highest: map[string]int64{}}
	for name, flags := range map[string]string{
		"unique":    "--start 2 --increment 3 --max 2147483647 --range-size 50 --max-range 5000",
		"订单:{eu}/a": "--mode ordered --prefix order- --width 9",
		"gapless":   "--mode gapless --start 10 --increment 10 --key-retention 720h",
		"scrambled": "--scramble-bits 53",
		"digits":    "--scramble-digits 12",
		"snowflake": "--snowflake time:41,datacenter:5,worker:5,sequence:12 --epoch 2020-01-01 --workers 3-9 --horizon 1m --clock-policy wait --max-wait 7ms",
		"uuid":      "--uuid v7 --prefix user_",
		"deleted":   "",
	} {
		c.cli(append([]string{"sequence", "create", prefix + name}, strings.Fields(flags)...)...).succeeds()
		f.Definitions[prefix+name] = nil
	}
	c.cli("sequence", "update", prefix+"unique", "--description", "Web shop, 网店").succeeds()
	c.cli("sequence", "advance", prefix+"unique", "--to", "1000000").succeeds()
	must.Succeed(t, c.importCounter(prefix+"imported", importedNext))
	f.Definitions[prefix+"imported"] = nil

	var err error
	f.Keyed, err = cl.Sequence(prefix+"gapless").RangeWithKey(t.Context(), "order-42", 3)
	must.Succeed(t, err)
	for _, name := range []string{"unique", "订单:{eu}/a", "gapless", "imported", "deleted"} {
		r, err := cl.Sequence(prefix+name).Range(t.Context(), 20)
		must.Succeed(t, err)
		f.Highest[prefix+name] = r.Last()
	}
	f.Scrambled = c.cli("next", prefix+"scrambled").succeeds()
	f.Lease = c.leaveALease(prefix + "snowflake").AsLease()
	c.cli("sequence", "delete", prefix+"deleted", "--yes").succeeds()
	delete(f.Definitions, prefix+"deleted")

	must.Succeed(t, c.putToken(prefix+"kept", prefix+"kept"))
	must.Succeed(t, c.putToken(prefix+"revoked", prefix+"revoked"))
	c.cli("token", "revoke", prefix+"revoked").succeeds()
	c.cli("snapshot", "lift-guard").succeeds()
	f.Tokens = c.tokens(prefix)

	for name := range f.Definitions {
		shown := c.show(name)
		for _, changing := range []string{"mark", "last_reserved", "used", "rate", "exhaust_time", "leases"} {
			delete(shown, changing)
		}
		f.Definitions[name] = shown
	}
	return f
}

// leaveALease acquires two, releases one, and renews and returns the other.
func (c *cluster) leaveALease(sequence string) *idraftv1.Lease {
	t, stub := c.t, c.leader().stub()
	t.Helper()
	var leases [2]*idraftv1.Lease
	for i := range leases {
		reply, err := stub.AcquireLease(within(t), &idraftv1.AcquireLeaseRequest{Sequence: sequence, Holder: "shop", RequestId: fmt.Sprint(i)})
		must.Succeed(t, err)
		leases[i] = reply.GetLease()
	}
	released, kept := leases[0], leases[1]
	_, err := stub.ReleaseLease(within(t), &idraftv1.ReleaseLeaseRequest{
		Sequence: sequence, Worker: released.GetWorker(), LeaseId: released.GetId(), LastTick: new(released.GetFromTick()),
	})
	must.Succeed(t, err)
	reply, err := stub.RenewLease(within(t), &idraftv1.RenewLeaseRequest{Sequence: sequence, Worker: kept.GetWorker(), LeaseId: kept.GetId()})
	must.Succeed(t, err)
	return reply.GetLease()
}

// awaitSnapshots waits until each node's snapshot has all that was committed.
func (c *cluster) awaitSnapshots() {
	c.t.Helper()
	index := uint64(c.leader().metrics()["idraft_applied_index"])
	for _, n := range c.nodes {
		eventually(c.t, "a snapshot on "+n.name, func() error {
			found, err := filepath.Glob(filepath.Join(n.dir, "snapshots", "*[0-9]"))
			for _, path := range found {
				var term, reaches uint64
				if _, err = fmt.Sscanf(filepath.Base(path), "%d-%d-", &term, &reaches); err == nil && reaches >= index {
					return nil
				}
			}
			return fmt.Errorf("none of %v reaches entry %d (%w)", found, index, err)
		})
	}
}

// archive packs the data directories of stopped nodes.
func (c *cluster) archive(path string) {
	c.t.Helper()
	for _, n := range c.nodes {
		must.Succeed(c.t, os.Remove(n.logPath()))
	}
	file, err := os.Create(path)
	must.Succeed(c.t, err)
	archive := zip.NewWriter(file)
	must.Succeed(c.t, archive.AddFS(os.DirFS(c.dir)))
	must.Succeed(c.t, archive.Close())
	must.Succeed(c.t, file.Close())
}
