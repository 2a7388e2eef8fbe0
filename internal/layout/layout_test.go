// Package layout_test holds the module to its import order.
package layout_test

import (
	"go/build"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	module = "github.com/idraft/idraft/"
	root   = "../.."
)

// order lists the packages from the top down. A package imports only those on
// later rows.
var order = [][]string{
	{"cmd/idraft", "idrafttest"},
	{"chaos"},
	{"internal/devcluster"},
	{"internal/apply", "internal/bench", "internal/migrate"},
	{"internal/node"},
	{"internal/gateway"},
	{"internal/operate", "internal/view", "internal/listen", "internal/attribute"},
	{"client"},
	{"rpc"},
	{"rpc/auth", "internal/budget"},
	{"rpc/idraftv1"},
	{"cluster/alloc"},
	{"cluster"},
	{"internal/archive"},
	{"fsm"},
	{"snapshot", "internal/store", "internal/calendar", "internal/datedkey", "internal/textfile"},
	{"ids"},
	{"internal/overlay", "internal/ports", "internal/process", "internal/redisclient"},
	{"internal/nonblock", "internal/parse", "internal/poll", "internal/release", "internal/throttle", "internal/turn"},
}

// testSupport lists the folders that only tests use. They may import anything.
var testSupport = []string{"chaos/conformance", "chaos/sim", "e2e", "internal/must", "internal/s3test", "internal/simnet", "internal/testcluster"}

// owner returns the package that pkg counts as: a nested internal package is
// part of its parent.
func owner(pkg string) string {
	parent, _, _ := strings.Cut(pkg, "/internal/")
	return parent
}

// row returns the place of pkg in the order, or -1.
func row(pkg string) int {
	return slices.IndexFunc(order, func(row []string) bool { return slices.Contains(row, owner(pkg)) })
}

func mayImport(from, to string) bool {
	return owner(from) == owner(to) || row(from) < row(to)
}

// imports maps each package with code besides tests to what that code imports.
// Reading the files here, and not through go list, lets the test cache see them.
func imports(t *testing.T) map[string][]string {
	t.Helper()
	context := build.Default
	context.UseAllFiles = true // every platform's files
	found := map[string][]string{}
	err := filepath.WalkDir(root, func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || dir == root {
			return err
		}
		name := strings.TrimPrefix(filepath.ToSlash(dir), root+"/")
		if entry.Name() == "testdata" || strings.HasPrefix(entry.Name(), ".") || slices.Contains(testSupport, name) {
			return fs.SkipDir
		}
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return fs.SkipDir // another module
		}
		// A folder without Go files is an error here, and the compiler reports the others.
		if pkg, _ := context.ImportDir(dir, 0); len(pkg.GoFiles) > 0 {
			found[name] = pkg.Imports
		}
		return nil
	})
	if err != nil || len(found["ids"]) == 0 {
		t.Fatalf("cannot read the module's packages: %v", err)
	}
	return found
}

func TestImportsRunDown(t *testing.T) {
	for pkg, paths := range imports(t) {
		if row(pkg) < 0 {
			t.Errorf("%s has no place in the import order: add it here and to the architecture page", pkg)
			continue
		}
		for _, path := range paths {
			if to, ours := strings.CutPrefix(path, module); ours && !mayImport(pkg, to) {
				t.Errorf("%s imports %s, which is not below it", pkg, to)
			}
		}
	}
}

func TestClientLeavesTheServerOut(t *testing.T) {
	imports(t) // so that a changed import is not answered from the test cache
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"client").CombinedOutput()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for path := range strings.FieldsSeq(string(out)) {
		pkg, ours := strings.CutPrefix(path, module)
		if ours && !slices.Contains([]string{"client", "ids", "rpc/idraftv1"}, owner(pkg)) ||
			strings.Contains(path, "hashicorp/raft") || strings.Contains(path, "bolt") || strings.Contains(path, "minio") {
			t.Errorf("client depends on %s", path)
		}
	}
}

func TestTheRule(t *testing.T) {
	for _, c := range []struct {
		from, to string
		allowed  bool
	}{
		{"cluster", "fsm", true},
		{"fsm", "cluster", false},
		{"cluster", "cluster/alloc", false},
		{"cluster", "cluster/internal/store", true},
		{"cluster/internal/store", "rpc", false},
		{"internal/view", "internal/operate", false},
		{"cmd/idraft", "internal/testcluster", false},
	} {
		if got := mayImport(c.from, c.to); got != c.allowed {
			t.Errorf("mayImport(%s, %s) = %v", c.from, c.to, got)
		}
	}
}
