package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/s3test"
	"github.com/idraft/idraft/internal/view"
)

// archiveInterval is short, so that tests do not wait long for a record.
const archiveInterval = "100ms"

// storage is where a test keeps an archive: a directory, or a bucket of a real S3 server.
type storage struct {
	t   *testing.T
	url string
	// dir holds the records as files, for either kind.
	dir string
	// s3 is nil for a directory.
	s3 *s3test.Server
}

func newDirectory(t *testing.T) storage {
	dir := filepath.Join(t.TempDir(), "archive")
	return storage{t: t, url: "file://" + dir, dir: dir}
}

func newBucket(t *testing.T) storage {
	server := s3test.Start(t)
	return storage{t: t, url: server.URL("ids"), dir: filepath.Join(server.Dir, "ids"), s3: server}
}

// eachStorage runs a test against a directory and, in CI, against S3.
func eachStorage(t *testing.T, test func(*testing.T, storage)) {
	t.Parallel()
	t.Run("directory", func(t *testing.T) {
		t.Parallel()
		test(t, newDirectory(t))
	})
	t.Run("s3", func(t *testing.T) {
		onlyInCI(t)
		t.Parallel()
		test(t, newBucket(t))
	})
}

// startEmptyNodes returns running nodes that have the storage's credentials.
func (s storage) startEmptyNodes(size int) *cluster {
	s.t.Helper()
	c := newCluster(s.t, size)
	for _, n := range c.nodes {
		if s.s3 != nil {
			n.env = s.s3.Env()
		}
		n.start()
	}
	return c
}

// startCluster returns a cluster that stores records here. It has the sequences of
// harvested, and the gapless one invoices.
func (s storage) startCluster(size int) *cluster {
	s.t.Helper()
	c := s.startEmptyNodes(size)
	c.cli("cluster", "init").succeeds()
	c.create("invoices", ids.Gapless)
	for name, flags := range harvested {
		c.cli(append([]string{"sequence", "create", name}, strings.Fields(flags)...)...).succeeds()
	}
	c.cli("archive", "enable", s.url, "--interval", archiveInterval).succeeds()
	return c
}

// takeDown puts the storage out of reach, and returns what brings it back.
func (s storage) takeDown() (bringBack func()) {
	s.t.Helper()
	if s.s3 != nil {
		s.s3.Stop()
		return func() { s.s3.Restart() }
	}
	must.Succeed(s.t, os.Rename(s.dir, s.dir+".away"))
	return func() { must.Succeed(s.t, os.Rename(s.dir+".away", s.dir)) }
}

// records returns the paths of the records, oldest first.
func (s storage) records() []string {
	s.t.Helper()
	paths, err := filepath.Glob(filepath.Join(s.dir, "record-*"))
	must.Succeed(s.t, err)
	return paths
}

func (s storage) record(number int) string {
	return filepath.Join(s.dir, fmt.Sprintf("record-%020d", number))
}

// archiveStatus returns what `idraft archive status` says.
func (c *cluster) archiveStatus() (status view.Archive) {
	c.t.Helper()
	must.Succeed(c.t, json.Unmarshal([]byte(c.cli("archive", "status", "-o", "json").succeeds()), &status))
	return status
}

// awaitRecord waits for a record that holds all that has been committed until now. That is
// the second from now, since the next may have been planned already.
func (c *cluster) awaitRecord() {
	c.t.Helper()
	leader := c.leader()
	goal := leader.status().GetArchive().GetRecord() + 2
	must.Eventually(c.t, "a new record", func() error {
		if archive := leader.status().GetArchive(); archive.GetRecord() < goal {
			return fmt.Errorf("the goal is record %d: %v", goal, archive)
		}
		return nil
	})
}

// awaitArchiveProblem waits until the leader reports a problem that has each of the parts.
func (c *cluster) awaitArchiveProblem(parts ...string) {
	c.t.Helper()
	must.Eventually(c.t, "a problem with the archive", func() error {
		problem := c.archiveStatus().Problem
		for _, part := range parts {
			if problem == "" || !strings.Contains(problem, part) {
				return fmt.Errorf("%q is missing from %q", part, problem)
			}
		}
		return nil
	})
}

// harvested has a sequence of each kind that an archive keeps from repeating an ID, with the
// flags that create it.
var harvested = map[string]string{
	"users":  "--range-size 5",
	"orders": "--mode ordered",
	"codes":  "--scramble-bits 53 --range-size 5",
	"events": "--snowflake twitter",
}

// harvest takes IDs of the harvested sequences from any number of clusters, and fails the test
// if one repeats. Unlike those of a load, its calls may fail, as they do on a halted cluster.
type harvest struct {
	t  *testing.T
	mu sync.Mutex
	// seen holds each ID with its sequence.
	seen map[string]bool
}

func newHarvest(t *testing.T) *harvest { return &harvest{t: t, seen: map[string]bool{}} }

// from starts callers of c that go on until stop is called or the test ends. It returns once
// each has been served.
func (h *harvest) from(c *cluster) (stop func()) {
	h.t.Helper()
	cl := c.client(client.Config{Runway: loadRunway})
	ctx, cancel := context.WithCancel(h.t.Context())
	var callers sync.WaitGroup
	stop = func() {
		cancel()
		callers.Wait()
	}
	h.t.Cleanup(stop)
	served := map[string]int{}
	for name := range harvested {
		callers.Go(func() {
			for tick := time.Tick(callInterval); ctx.Err() == nil; <-tick {
				if id, err := cl.Sequence(name).Next(ctx); err == nil {
					h.add(name, id, served)
				}
			}
		})
	}
	must.Eventually(h.t, "service", func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		for name := range harvested {
			if served[name] < progressCalls {
				return fmt.Errorf("%s has issued %d IDs", name, served[name])
			}
		}
		return nil
	})
	return stop
}

func (h *harvest) add(name string, id int64, served map[string]int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	key := fmt.Sprint(name, " ", id)
	if h.seen[key] {
		h.t.Errorf("an ID was issued twice: %s", key)
	}
	h.seen[key] = true
	served[name]++
}
