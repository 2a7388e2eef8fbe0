package e2e

import (
	"archive/zip"
	"encoding/json"
	"errors"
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

	importedNext, importedSkip = 5000, 700
)

// facts is what clients were told before the files were stored. There is one for
// the state in the nodes' snapshots, and one for what follows in their logs.
type facts struct {
	// Prefix leads the names of all its sequences and tokens.
	Prefix string
	// Definitions has the stored fields of `sequence show -o json`, by name.
	Definitions map[string]object
	// Highest is the highest ID of each counter, deleted ones included.
	Highest map[string]int64
	// Keyed is what the request key "order-42" was given.
	Keyed ids.Range
	// Scrambled is the first ID of the scrambled sequence.
	Scrambled string
	// Lease was never released.
	Lease ids.Lease
	// Tokens is what `token list -o json` said.
	Tokens []object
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
	archive, err := zip.OpenReader(filepath.Join(dir, storedData))
	must.Succeed(t, err)
	defer archive.Close()
	must.Succeed(t, os.CopyFS(c.dir, archive))
	peers := c.nodes[0].peer + "," + c.nodes[1].peer + "," + c.nodes[2].peer
	for _, n := range c.nodes {
		n.flags = []string{"--peers", peers}
		n.start()
	}
	c.awaitReady()
	c.awaitSameState()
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
			f.check(c, skip)
		}
	})
}

// check wants all of f in a cluster whose counters have skipped that many IDs.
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

	c.cli("next", f.Prefix+"deleted").fails()
	c.cli("sequence", "create", f.Prefix+"deleted", "--start", "2").fails("deleted")
	c.cli("sequence", "create", f.Prefix+"deleted").succeeds()

	if got, err := cl.Sequence(f.Prefix+"gapless").RangeWithKey(t.Context(), "order-42", f.Keyed.Count); err != nil || got != f.Keyed {
		t.Errorf("the request key got %+v, %v; want %+v", got, err, f.Keyed)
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

// checkLease wants the cluster to know the lease by its ID.
func (f facts) checkLease(c *cluster) {
	c.t.Helper()
	reply, err := c.leader().stub().RenewLease(within(c.t), &idraftv1.RenewLeaseRequest{
		Sequence: f.Prefix + "snowflake", Worker: int64(f.Lease.Worker), LeaseId: f.Lease.ID,
	})
	if status.Code(err) == codes.FailedPrecondition && strings.Contains(err.Error(), "ahead of cluster time") {
		return // it is known, and this machine's clock is set to before it was stored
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
	_, err := c.leader().admin().CreateToken(within(c.t), &idraftv1.CreateTokenRequest{
		Token:  &idraftv1.Token{Name: name, Role: idraftv1.TokenRole_TOKEN_ROLE_ALLOCATE, Sequences: []string{"shop.*", "订单"}, Rate: 250},
		Secret: secret,
	})
	return err
}

// importCounter returns why the counter is refused, or nil.
func (c *cluster) importCounter(name string, next int64) error {
	c.t.Helper()
	reply, err := c.leader().admin().Import(within(c.t), &idraftv1.ImportRequest{
		Counters: []*idraftv1.ImportedCounter{{Definition: &idraftv1.Definition{Name: name}, Next: next, Skip: importedSkip}},
	})
	must.Succeed(c.t, err)
	return reply.GetResults()[0].GetError().AsError()
}
