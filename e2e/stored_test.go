package e2e

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Each folder of testdata/stored holds what one format version wrote. Its files
// never change: every later release must open them whole.
const (
	storedRoot   = "testdata/stored"
	storedData   = "data.zip"
	storedBackup = "backup"
	storedFacts  = "facts.json"
	// storedArchive holds the records of the cluster's archive. The first format has none.
	storedArchive = "archive.zip"

	importedNext, importedSkip = 5000, 700
)

// facts is what clients were told before the files were stored. Each folder has two:
// one for the state in the nodes' snapshots, and one for the entries after it in their logs.
type facts struct {
	// Prefix begins the names of all its sequences and tokens.
	Prefix string
	// Definitions has the stored fields of `sequence show -o json`, by name.
	Definitions map[string]object
	// Highest is the highest ID of each counter, deleted ones included.
	Highest map[string]int64
	// Keyed is what the request key "order-42" was given.
	Keyed ids.Range
	// LongKeys has what was given to keys that are stored as digests. The first format has none.
	LongKeys map[string]ids.Range `json:",omitempty"`
	// Scrambled is the first ID of the scrambled sequence.
	Scrambled string
	// Lease was never released.
	Lease ids.Lease
	// Tokens is what `token list -o json` said.
	Tokens []object
	// Archive has the settings from `archive status -o json`, if there was an archive.
	Archive object `json:",omitempty"`
	// Series is nil in the first format, which has no series, formats, shards or ledgers.
	Series *seriesFacts `json:",omitempty"`
}

// object is JSON whose fields the test need not know.
type object map[string]any

func eachStoredFormat(t *testing.T, test func(t *testing.T, dir string, all []facts)) {
	t.Parallel()
	formats, err := os.ReadDir(storedRoot)
	if err != nil || len(formats) == 0 {
		t.Fatalf("nothing is stored in %s: %v", storedRoot, err)
	}
	for _, format := range formats {
		t.Run(format.Name(), func(t *testing.T) {
			t.Parallel()
			dir := filepath.Join(storedRoot, format.Name())
			text, err := os.ReadFile(filepath.Join(dir, storedFacts))
			must.Succeed(t, err)
			var all []facts
			must.Succeed(t, json.Unmarshal(text, &all))
			if len(all) == 0 {
				t.Fatal("there are no facts to check")
			}
			test(t, dir, all)
		})
	}
}

func TestStoredDataDirectoriesOpenWhole(t *testing.T) { eachStoredFormat(t, openStoredData) }

func openStoredData(t *testing.T, dir string, all []facts) {
	c := newCluster(t, 3)
	unpack(t, filepath.Join(dir, storedData), c.dir)
	peers := c.nodes[0].peer + "," + c.nodes[1].peer + "," + c.nodes[2].peer
	for _, n := range c.nodes {
		n.flags = []string{"--peers", peers}
		n.start()
	}
	c.awaitReady()
	c.awaitSameState()
	if all[0].Archive != nil {
		for _, f := range all {
			f.checkArchive(c)
		}
		// The records are no longer where the nodes remember them.
		c.cli("archive", "disable", "--force", "--yes").succeeds()
	}
	for _, f := range all {
		f.checkLease(c)
		f.check(c, 0)
	}
}

func TestStoredBackupsRestoreWhole(t *testing.T) {
	const skip = 1000
	eachStoredFormat(t, func(t *testing.T, dir string, all []facts) {
		c := startEmptyNodes(t, 3)
		restore := c.cli("snapshot", "restore", filepath.Join(dir, storedBackup), "--skip", strconv.Itoa(skip))
		restore.succeeds()
		wantText(t, restore.stderr, "leaves a gap in 2 of the gapless")
		c.cli("snapshot", "lift-guard").succeeds()
		for _, f := range all {
			f.releaseSeries(c)
			f.check(c, skip)
		}
	})
}

func TestStoredArchivesRestoreWhole(t *testing.T) {
	eachStoredFormat(t, func(t *testing.T, dir string, all []facts) {
		if all[0].Archive == nil {
			t.Skip("this format has no archive")
		}
		restoreStoredArchive(t, dir, all)
	})
}

func restoreStoredArchive(t *testing.T, dir string, all []facts) {
	s := newDirectory(t)
	unpack(t, filepath.Join(dir, storedArchive), s.dir)
	c := s.startEmptyNodes(1)
	c.cli("archive", "restore", s.url).succeeds()
	for _, f := range all {
		f.checkArchive(c)
		gapless := f.Prefix + "gapless"
		c.cli("next", gapless).fails("held")
		c.cli("sequence", "advance", gapless, "--to", fmt.Sprint(f.Highest[gapless]+f.Keyed.Increment)).succeeds()
		f.releaseSeries(c)
		f.check(c, 0)
	}
}

// checkArchive verifies that the cluster has the stored settings, and keeps ceilings.
func (f facts) checkArchive(c *cluster) {
	c.t.Helper()
	if got := c.archiveSettings(); !reflect.DeepEqual(got, f.Archive) {
		c.t.Errorf("the archive's settings are %v, want %v", got, f.Archive)
	}
	if shown := c.show(f.Prefix + "unique"); shown["ceiling"] == nil {
		c.t.Errorf("there is no ceiling in %v", shown)
	}
}

func (c *cluster) archiveSettings() object {
	c.t.Helper()
	a := c.archiveStatus()
	return object{"headroom_seconds": float64(a.Headroom), "interval_seconds": float64(a.Interval), "keep_seconds": float64(a.Keep)}
}

// check verifies f against a cluster whose counters a restore has moved on by skip IDs.
func (f facts) check(c *cluster, skip int64) {
	t, cl := c.t, c.client(client.Config{Unbuffered: true})
	t.Helper()
	for name, want := range f.Definitions {
		got := c.show(name)
		for field, value := range want {
			if !reflect.DeepEqual(got[field], value) {
				t.Errorf("%s: %s is %v, want %v", name, field, got[field], value)
			}
		}
	}

	if f.Series != nil {
		f.Series.check(c, f.Prefix, skip)
	}

	c.cli("next", f.Prefix+"deleted").fails()
	c.cli("sequence", "create", f.Prefix+"deleted", "--start", "2").fails("deleted")
	c.cli("sequence", "create", f.Prefix+"deleted").succeeds()

	if got, err := cl.Sequence(f.Prefix+"gapless").RangeWithKey(t.Context(), "order-42", f.Keyed.Count); err != nil || got != f.Keyed {
		t.Errorf("the request key got %+v, %v; want %+v", got, err, f.Keyed)
	}
	for key, want := range f.LongKeys {
		if got, err := cl.Sequence(f.Prefix+"gapless").RangeWithKey(t.Context(), key, want.Count); err != nil || got != want {
			t.Errorf("a long request key got %+v, %v; want %+v", got, err, want)
		}
	}
	for name, highest := range f.Highest {
		r, err := cl.Sequence(name).Range(t.Context(), 1)
		must.Succeed(t, err)
		if lowest := highest + (skip+1)*r.Increment; r.First < lowest || strings.HasSuffix(name, "gapless") && r.First != lowest {
			t.Errorf("%s goes on at %d after %d and a skip of %d", name, r.First, highest, skip)
		}
	}

	// Only the stored key maps the ID back to the first position.
	var decoded struct{ Position string }
	must.Succeed(t, json.Unmarshal([]byte(c.cli("decode", f.Prefix+"scrambled", f.Scrambled, "-o", "json").succeeds()), &decoded))
	if decoded.Position != "0" {
		t.Errorf("the first scrambled ID is at position %q", decoded.Position)
	}

	if refusal := c.importCounter(f.Prefix+"imported", importedNext+importedSkip+1); !errors.Is(refusal, ids.ErrConflict) {
		t.Errorf("an import that crosses the stored ceiling got %v", refusal)
	}

	if got := c.tokens(f.Prefix); !reflect.DeepEqual(got, f.Tokens) {
		t.Errorf("the tokens are %v, want %v", got, f.Tokens)
	}
	wantStatus(t, c.putToken("other", f.Prefix+"kept"), codes.AlreadyExists, "same secret")
}

// checkLease renews the stored lease, which shows that the cluster still knows its ID.
func (f facts) checkLease(c *cluster) {
	c.t.Helper()
	reply, err := c.leader().stub().RenewLease(callContext(c.t), &idraftv1.RenewLeaseRequest{
		Sequence: f.Prefix + "snowflake", Worker: int64(f.Lease.Worker), LeaseId: f.Lease.ID,
	})
	if status.Code(err) == codes.FailedPrecondition && strings.Contains(err.Error(), "ahead of cluster time") {
		return // the lease is known, but this machine's clock is earlier than the stored files
	}
	must.Succeed(c.t, err)
	if got := reply.GetLease().AsLease(); got.From != f.Lease.From || got.Until < f.Lease.Until {
		c.t.Errorf("the lease %+v became %+v", f.Lease, got)
	}
}

func (c *cluster) show(name string) (shown object) {
	c.t.Helper()
	must.Succeed(c.t, json.Unmarshal([]byte(c.cli("sequence", "show", name, "-o", "json").succeeds()), &shown))
	return shown
}

func (c *cluster) tokens(prefix string) []object {
	c.t.Helper()
	var list struct{ Tokens []object }
	must.Succeed(c.t, json.Unmarshal([]byte(c.cli("token", "list", "-o", "json").succeeds()), &list))
	return slices.DeleteFunc(list.Tokens, func(token object) bool { return !strings.HasPrefix(token["name"].(string), prefix) })
}

func (c *cluster) putToken(name, secret string) error {
	_, err := c.leader().admin().CreateToken(callContext(c.t), &idraftv1.CreateTokenRequest{
		Token:  &idraftv1.Token{Name: name, Role: idraftv1.TokenRole_TOKEN_ROLE_ALLOCATE, Sequences: []string{"shop.*", "订单"}, Rate: 250},
		Secret: secret,
	})
	return err
}

// importCounter returns why the counter is refused, or nil.
func (c *cluster) importCounter(name string, next int64) error {
	c.t.Helper()
	reply, err := c.leader().admin().Import(callContext(c.t), &idraftv1.ImportRequest{
		Counters: []*idraftv1.ImportedCounter{{Definition: &idraftv1.Definition{Name: name}, Next: next, Skip: importedSkip}},
	})
	must.Succeed(c.t, err)
	return reply.GetResults()[0].GetError().AsError()
}

var storeAs = flag.String("store", "", "write this version's files to a new folder of "+storedRoot)

// TestWhatThisVersionStoresOpensWhole also makes the folder of a new format:
//
//	go test ./e2e -run ThisVersionStores -store format-3
func TestWhatThisVersionStoresOpensWhole(t *testing.T) {
	if *storeAs == "" {
		onlyInCI(t)
	}
	t.Parallel()
	dir, c := t.TempDir(), newCluster(t, 3, "--snapshot-every", "1")
	s := newDirectory(t)
	if *storeAs != "" {
		dir = filepath.Join(storedRoot, *storeAs)
		must.Succeed(t, os.Mkdir(dir, 0o755)) // fails rather than overwrite a released format
		for i, n := range c.nodes {
			// Nodes and restores that later open the files dial these addresses. They lie above
			// the range of package ports, so that no other test listens there.
			n.peer, n.endpoint = fmt.Sprint("127.0.0.1:", 32001+i), fmt.Sprint("127.0.0.1:", 32011+i)
		}
	}

	c.form()
	c.cli("archive", "enable", s.url, "--headroom", "3d", "--interval", "500ms", "--keep", "30d").succeeds()
	all := []facts{c.populate("snapshot.")}
	c.awaitSnapshots()
	for _, n := range c.nodes {
		n.kill()
		n.flags = nil
	}
	each(c.nodes, (*node).start)
	all = append(all, c.populate("log."))
	c.cli("snapshot", "save", filepath.Join(dir, storedBackup)).succeeds()
	c.awaitRecord()
	each(c.nodes, (*node).kill)

	for _, n := range c.nodes {
		must.Succeed(t, os.Remove(n.logPath()))
	}
	pack(t, c.dir, filepath.Join(dir, storedData))
	pack(t, s.dir, filepath.Join(dir, storedArchive))
	must.Succeed(t, os.RemoveAll(s.dir))
	text, err := json.MarshalIndent(all, "", "  ")
	must.Succeed(t, err)
	must.Succeed(t, os.WriteFile(filepath.Join(dir, storedFacts), append(text, '\n'), 0o644))
	openStoredData(t, dir, all)
	restoreStoredArchive(t, dir, all)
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
		"bills":     "--mode gapless --ledger --max-ledger-rows 5000 --scoped --max-series 50 --reset yearly --zone Asia/Shanghai --format INV-{scope}-{yyyy}-{n:6}",
		"tickets":   "--mode ordered --reset daily --keep-periods 5 --format {yyyy}{mm}{dd}{n:9}",
		"codes":     "--scramble-bits 40 --format {n:base32:8}{check}",
		"sharded":   "--shards 16",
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
	long := randomKey(1, ids.MaxKeyBytes)
	f.LongKeys = make(map[string]ids.Range)
	f.LongKeys[long], err = cl.Sequence(prefix+"gapless").RangeWithKey(t.Context(), long, 2)
	must.Succeed(t, err)
	for _, name := range []string{"unique", "订单:{eu}/a", "gapless", "imported", "deleted"} {
		r, err := cl.Sequence(prefix+name).Range(t.Context(), 20)
		must.Succeed(t, err)
		f.Highest[prefix+name] = r.Last()
	}
	f.Scrambled = c.cli("next", prefix+"scrambled").succeeds()
	f.Series = c.populateSeries(prefix)
	f.Lease = c.leaveALease(prefix + "snowflake").AsLease()
	c.cli("sequence", "delete", prefix+"deleted", "--yes").succeeds()
	delete(f.Definitions, prefix+"deleted")

	must.Succeed(t, c.putToken(prefix+"kept", prefix+"kept"))
	must.Succeed(t, c.putToken(prefix+"revoked", prefix+"revoked"))
	c.cli("token", "revoke", prefix+"revoked").succeeds()
	c.cli("snapshot", "lift-guard").succeeds()
	f.Tokens, f.Archive = c.tokens(prefix), c.archiveSettings()

	for name := range f.Definitions {
		shown := c.show(name)
		for _, changing := range []string{"mark", "ceiling", "last_reserved", "used", "rate", "exhaust_time", "leases", "series", "series_count", "ledger_rows"} {
			delete(shown, changing)
		}
		f.Definitions[name] = shown
	}
	return f
}

// leaveALease acquires two leases, releases one, and renews and returns the other.
func (c *cluster) leaveALease(sequence string) *idraftv1.Lease {
	t, stub := c.t, c.leader().stub()
	t.Helper()
	var leases [2]*idraftv1.Lease
	for i := range leases {
		reply, err := stub.AcquireLease(callContext(t), &idraftv1.AcquireLeaseRequest{Sequence: sequence, Holder: "shop", RequestId: fmt.Sprint(i)})
		must.Succeed(t, err)
		leases[i] = reply.GetLease()
	}
	released, kept := leases[0], leases[1]
	_, err := stub.ReleaseLease(callContext(t), &idraftv1.ReleaseLeaseRequest{
		Sequence: sequence, Worker: released.GetWorker(), LeaseId: released.GetId(), LastTick: new(released.GetFromTick()),
	})
	must.Succeed(t, err)
	reply, err := stub.RenewLease(callContext(t), &idraftv1.RenewLeaseRequest{Sequence: sequence, Worker: kept.GetWorker(), LeaseId: kept.GetId()})
	must.Succeed(t, err)
	return reply.GetLease()
}

// awaitSnapshots waits until each node's snapshot has all that was committed.
func (c *cluster) awaitSnapshots() {
	c.t.Helper()
	index := uint64(c.leader().metrics()["idraft_applied_index"])
	for _, n := range c.nodes {
		must.Eventually(c.t, "a snapshot on "+n.name, func() error {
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

// pack writes the files under dir to a zip file.
func pack(t *testing.T, dir, path string) {
	t.Helper()
	file, err := os.Create(path)
	must.Succeed(t, err)
	packed := zip.NewWriter(file)
	must.Succeed(t, packed.AddFS(os.DirFS(dir)))
	must.Succeed(t, packed.Close())
	must.Succeed(t, file.Close())
}

func unpack(t *testing.T, path, dir string) {
	t.Helper()
	packed, err := zip.OpenReader(path)
	must.Succeed(t, err)
	defer packed.Close()
	must.Succeed(t, os.CopyFS(dir, packed))
}
