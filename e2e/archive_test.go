package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func writeBooks(t *testing.T, rows string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "books.csv")
	must.Succeed(t, os.WriteFile(path, []byte("name,next\n"+rows), 0o600))
	return path
}

func TestARestoreFromTheArchiveHaltsTheOldClusterAndRepeatsNoID(t *testing.T) {
	eachStorage(t, func(t *testing.T, s storage) {
		old, h := s.startCluster(3), newHarvest(t)
		old.create("receipts", ids.Gapless)
		old.cli("next", "invoices", "--count", "5").succeeds()
		old.cli("next", "receipts", "--key", "sale-1").prints("1")
		old.cli("next", "receipts").prints("2")
		h.from(old)
		old.awaitRecord()

		c := s.startEmptyNodes(3)
		c.cli("archive", "restore", s.url, "--next-file", writeBooks(t, "invoices,5\n")).fails("books.csv, line 2", "up to 5 as issued")
		c.wantAllEmpty()
		old.awaitRecord()

		restore := c.cli("archive", "restore", s.url, "--next-file", writeBooks(t, "invoices,8\n"), "-o", "json")
		var result struct {
			Record int
			Held   []string
		}
		must.Succeed(t, json.Unmarshal([]byte(restore.succeeds()), &result))
		if result.Record == 0 || !slices.Equal(result.Held, []string{"receipts"}) {
			t.Errorf("the restore printed %s", restore.stdout)
		}
		wantText(t, restore.stderr, "the takeover will halt it", "sequence advance")
		h.from(c)

		old.awaitHalt()
		wantText(t, old.cli("status").succeeds(), "HALTED", "idraft archive adopt")
		old.cli("cluster", "resume", "--skip", "1", "--yes").fails("archive adopt")

		c.cli("next", "invoices").prints("8")
		c.cli("next", "receipts").fails("held")
		c.cli("next", "receipts", "--key", "sale-1").prints("1")
		_, page := c.nodes[0].get("/")
		wantText(t, page, "1 of the gapless sequences are held", ">held</b>", "Ceiling")
		c.cli("sequence", "advance", "receipts", "--to", "2").fails()
		c.cli("sequence", "advance", "receipts", "--to", "3").succeeds()
		c.cli("next", "receipts").prints("3")

		// Nothing is lost that a guard would have to stand in for.
		c.create("refunds", ids.Unique)
		c.awaitRecord()
		c.wantNoFalseAlarm()
	})
}

func TestAClusterWhoseDisksWereAllPutBackHaltsUntilItAdoptsItsArchive(t *testing.T) {
	eachStorage(t, func(t *testing.T, s storage) {
		c, h := s.startCluster(3), newHarvest(t)
		images := map[*node]string{}
		each(c.nodes, (*node).kill)
		for _, n := range c.nodes {
			images[n] = n.copyDir()
		}
		each(c.nodes, (*node).start)
		stop := h.from(c)
		c.create("later", ids.Unique)
		later := c.next("later")
		c.cli("next", "invoices", "--count", "5").succeeds()
		c.awaitRecord()
		stop()

		each(c.nodes, (*node).kill)
		for _, n := range c.nodes {
			n.dir = images[n]
			n.start()
		}
		c.awaitHalt()
		records := len(s.records())
		c.cli("archive", "adopt", "--next", "invoices=5", "--yes").fails("up to 5 as issued")
		if o := c.cli("archive", "adopt"); o.code != 2 || len(s.records()) != records {
			t.Fatalf("an adoption that was not confirmed exited with %d, or stored a record: %s", o.code, o.stderr)
		}
		adopt := c.cli("archive", "adopt", "--yes")
		adopt.succeeds()
		wantText(t, adopt.stderr, "as of record", `are held, and issue nothing: "invoices"`)

		h.from(c)
		if id := c.next("later"); id <= later {
			t.Errorf("a sequence that only the archive knew goes on with %d after %d", id, later)
		}
		c.cli("sequence", "advance", "invoices", "--to", "6").succeeds()
		c.cli("next", "invoices").prints("6")
	})
}

func TestAResumeKeepsTheArchiveAndHoldsGaplessSequences(t *testing.T) {
	onlyInCI(t)
	t.Parallel()
	s := newDirectory(t)
	c := s.startCluster(3)
	n1, n2, n3 := c.nodes[0], c.nodes[1], c.nodes[2]
	// With no record after the image, the members notice the rewind and the archive does not.
	c.cli("archive", "enable", s.url, "--interval", "1h").succeeds()
	order := c.next("orders")
	bringBack := s.takeDown()
	n3.stop()
	old := c.image(n2)
	c.cli("member", "transfer-leader", n1.name).succeeds()
	c.cli("next", "invoices", "--count", "5").succeeds()
	n1.kill()
	n2.kill()
	n2.dir = old
	n2.start()
	n3.start()
	n2.cli("next", "invoices").prints("1")
	n1.start()
	c.awaitHalt()
	bringBack()

	resume := c.cli("cluster", "resume", "--skip", "1000", "--yes")
	resume.succeeds()
	wantText(t, resume.stderr, "highest ceiling", `will be held, and issue nothing: "invoices"`)
	if id := c.next("orders"); id <= order+1000 {
		t.Errorf("orders goes on with %d after %d and a skip of 1000", id, order)
	}
	c.cli("next", "invoices").fails("held")
	c.cli("sequence", "advance", "invoices", "--to", "6").succeeds()
	c.cli("next", "invoices").prints("6")
}

func TestARestoreFromADisabledArchiveDemandsASkip(t *testing.T) {
	eachStorage(t, func(t *testing.T, s storage) {
		old := s.startCluster(1)
		old.cli("archive", "disable", "--yes").succeeds()
		old.cli("sequence", "advance", "orders", "--to", "500000000").succeeds()
		last := old.next("orders")

		c := s.startEmptyNodes(1)
		refused := c.cli("archive", "restore", s.url)
		if refused.code != 2 {
			t.Fatalf("a restore with no skip exited with %d: %s", refused.code, refused.stderr)
		}
		wantText(t, refused.stderr, "--skip is required", "disabled", "--skip 'orders=")
		c.wantAllEmpty()

		restore := c.cli("archive", "restore", s.url, "--skip", "1000000000")
		restore.succeeds()
		wantText(t, restore.stderr, "Stop all its nodes for good", "lift-guard")
		if id := c.next("orders"); id <= last {
			t.Errorf("orders goes on with %d after %d", id, last)
		}
		c.cli("sequence", "create", "refunds").fails("lift-guard")
	})
}

func TestARestoreFromABackupDetachesTheArchive(t *testing.T) {
	t.Parallel()
	s := newDirectory(t)
	production := s.startCluster(1)
	staging := s.startEmptyNodes(1)
	restore := staging.cli("snapshot", "restore", production.saveBackup(), "--skip", "0")
	restore.succeeds()
	wantText(t, restore.stderr, "The archive "+s.url+" is detached")
	wantText(t, staging.cli("archive", "status").succeeds(), "has no archive")
	staging.cli("next", "invoices").prints("1")
	staging.cli("archive", "enable", s.url).fails()
	production.awaitRecord()
	production.wantNoFalseAlarm()
}

func TestOnlyTheSameRestoreFromTheArchiveResumesOneThatWasCutOff(t *testing.T) {
	onlyInCI(t)
	t.Parallel()
	s := newDirectory(t)
	s.startCluster(1).nodes[0].wipe()

	c := s.startEmptyNodes(3)
	listener, err := net.Listen("tcp", c.nodes[2].spare[0])
	must.Succeed(t, err)
	server := grpc.NewServer()
	idraftv1.RegisterAdminServiceServer(server, cutOffNode{node: c.nodes[2].admin()})
	go func() { _ = server.Serve(listener) }() // ends with Stop
	defer server.Stop()
	endpoints := strings.Join([]string{listener.Addr().String(), c.nodes[1].endpoint, c.nodes[0].endpoint}, ",")
	restore := []string{"archive", "restore", s.url, "--next", "invoices=7"}
	runCLI(t, append(restore, "--endpoints", endpoints)...).fails("unfinished", "cut off")

	c.cli("archive", "restore", s.url).fails("needs empty nodes")
	c.cli(restore...).succeeds()
	c.cli("next", "invoices").prints("7")
	c.awaitRecord()
	wantText(t, c.cli(append(restore, "-o", "json")...).succeeds(), `"already": true`)
	c.cli("next", "invoices").prints("8")
	c.awaitRecord()
	c.wantNoFalseAlarm()
}

func TestCallersDoNotNoticeAStoreThatIsDownThroughAFailover(t *testing.T) {
	onlyInCI(t)
	eachStorage(t, func(t *testing.T, s storage) {
		c := s.startCluster(3)
		l := c.startLoad()
		c.awaitRecord()
		bringBack := s.takeDown()
		c.awaitArchiveProblem("")
		l.progress()

		leader := c.leader()
		leader.kill()
		l.progress()
		newHarvest(t).from(c)()
		leader.start()
		c.awaitReady()
		for _, n := range c.nodes {
			must.Eventually(t, n.name+" to miss the archive", must.Hold(func() bool { return n.metrics()["idraft_archive_usable"] == 0 }))
		}
		wantText(t, c.cli("status").succeeds(), "ARCHIVE: No record is being stored")

		bringBack()
		c.awaitRecord()
		for _, n := range c.nodes {
			must.Eventually(t, n.name+" to find the archive", must.Hold(func() bool { return n.metrics()["idraft_archive_usable"] == 1 }))
		}
		l.finish()
		c.wantNoFalseAlarm()
	})
}

func TestASequenceStopsAtItsCeilingUntilARecordIsStored(t *testing.T) {
	onlyInCI(t)
	eachStorage(t, func(t *testing.T, s storage) {
		c := s.startCluster(1)
		c.create("seats", ids.Ordered, "--max", "6400", "--range-size", "1", "--max-range", "100")
		bringBack := s.takeDown()
		c.awaitArchiveProblem("")
		seats := c.client(client.Config{Timeout: 3 * time.Second}).Sequence("seats")
		var last int64
		for {
			r, err := seats.Range(t.Context(), 10)
			if err != nil {
				if !errors.Is(err, ids.ErrUnavailable) || last == 0 {
					t.Fatalf("after ID %d: %v", last, err)
				}
				break
			}
			last = r.Last()
		}
		if ceiling, err := strconv.ParseInt(fmt.Sprint(c.show("seats")["ceiling"]), 10, 64); err != nil || last > ceiling {
			t.Errorf("ID %d was issued under a ceiling of %d (%v)", last, ceiling, err)
		}
		bringBack()
		c.cli("range", "seats", "10").succeeds()
	})
}

func TestTheFilesOfAnArchiveArePrivate(t *testing.T) {
	t.Parallel()
	s := newDirectory(t)
	s.startCluster(1).nodes[0].stop()
	if len(s.records()) == 0 {
		t.Fatal("there is no record")
	}
	must.Succeed(t, filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestARestoreNeverPassesOverABadRecord(t *testing.T) {
	eachStorage(t, func(t *testing.T, s storage) {
		elsewhere := newDirectory(t)
		other, old := elsewhere.startCluster(1), s.startCluster(1)
		last := old.next("orders")
		old.awaitRecord()
		old.nodes[0].stop()
		newest := len(s.records())
		for len(elsewhere.records()) < newest {
			other.awaitRecord()
		}
		other.nodes[0].stop()
		read := func(path string) []byte {
			content, err := os.ReadFile(path)
			must.Succeed(t, err)
			return content
		}
		damaged := read(s.record(newest))
		damaged[len(damaged)/2] ^= 1

		c := s.startEmptyNodes(1)
		for _, fault := range []struct {
			record int
			// content is nil for a record that is missing.
			content     []byte
			cause, cure string
		}{
			{newest, damaged, "damaged", "--record"},
			{newest, []byte{}, "damaged", "--record"},
			{newest, read(elsewhere.record(newest)), "different archives", "move the foreign record away"},
			{newest - 1, nil, "missing", "--record"},
		} {
			path := s.record(fault.record)
			sound := read(path)
			must.Succeed(t, os.Remove(path))
			if fault.content != nil {
				must.Succeed(t, os.WriteFile(path, fault.content, 0o600))
			}
			c.cli("archive", "restore", s.url).fails(filepath.Base(path), fault.cause, fault.cure)
			c.wantAllEmpty()
			must.Succeed(t, os.WriteFile(path, sound, 0o600))
			if got := len(s.records()); got != newest {
				t.Fatalf("a refused restore has left %d records of %d", got, newest)
			}
		}

		// The operator can go back, but only with a skip.
		must.Succeed(t, os.WriteFile(s.record(newest), damaged, 0o600))
		older := []string{"archive", "restore", s.url, "--record", fmt.Sprint(newest - 1)}
		wantText(t, c.cli(older...).stderr, "--skip is required")
		restore := c.cli(append(older, "--skip", "1000")...)
		restore.succeeds()
		wantText(t, restore.stderr, fmt.Sprint("from record ", newest-1, ","))
		if id := c.next("orders"); id <= last {
			t.Errorf("orders goes on with %d after %d", id, last)
		}
		c.awaitRecord()
	})
}

func TestARunningClusterNamesARecordThatItCannotReadAndServesOn(t *testing.T) {
	onlyInCI(t)
	eachStorage(t, func(t *testing.T, s storage) {
		c := s.startCluster(1)
		const far = 1_000_000
		must.Succeed(t, os.WriteFile(s.record(far), []byte("not a record"), 0o600))
		c.awaitArchiveProblem("damaged", fmt.Sprint(far))
		c.next("orders")
		must.Succeed(t, os.Remove(s.record(far)))
		c.awaitRecord()
		c.wantNoFalseAlarm()
	})
}

func TestABucketThatRefusesSaysWhy(t *testing.T) {
	onlyInCI(t)
	t.Parallel()
	s := newBucket(t)
	c := s.startEmptyNodes(3)
	c.cli("cluster", "init").succeeds()
	n3 := c.nodes[2]
	restartWith := func(env ...string) {
		n3.env = append(s.s3.Env(), env...)
		n3.restart()
		c.awaitReady()
	}
	const wrongSecret = "AWS_SECRET_ACCESS_KEY=not-the-secret"
	enable := []string{"archive", "enable", s.url, "--interval", archiveInterval}

	restartWith(wrongSecret)
	c.cli(enable...).fails("n3", "secret key is wrong", "correct the credentials")
	restartWith()
	s.s3.Restart("--readonly")
	c.cli(enable...).fails("read-only")
	wantText(t, c.cli("archive", "status").succeeds(), "has no archive")

	s.s3.Restart()
	c.cli(enable...).succeeds()
	s.s3.Restart("--readonly")
	c.awaitArchiveProblem("read-only")
	empty := s.startEmptyNodes(1)
	empty.cli("archive", "restore", s.url).fails("read-only", "nothing was changed")

	s.s3.Restart()
	restartWith(wrongSecret)
	must.Eventually(t, "the status to name n3", must.Hold(func() bool {
		return strings.Contains(c.cli("status").succeeds(), "n3 cannot use the archive")
	}))
	if strings.Contains(n3.log()+c.cli("status").succeeds(), "not-the-secret") {
		t.Error("a secret key is shown")
	}
}

func TestUpgradeComesBeforeAnArchive(t *testing.T) {
	t.Parallel()
	first, s := buildRelease(t, releases(t)[0]), newDirectory(t)
	c := first.startCluster(t)
	enable := []string{"archive", "enable", s.url}
	c.cli(enable...).fails("n1, n2, n3", "upgrade")
	c.cli("archive", "adopt", "--yes").fails("upgrade")
	c.cli("archive", "restore", s.url).fails("upgrade")
	wantText(t, c.cli("archive", "disable", "--yes").stderr, "has no archive")
	c.nodes[1].rollTo(binary())
	c.nodes[2].rollTo(binary())
	c.cli("member", "transfer-leader", "n2").succeeds()
	c.cli(enable...).fails("n1", "upgrade")
	// The leader refuses it for other callers too.
	_, err := c.nodes[1].admin().EnableArchive(callContext(t), &idraftv1.EnableArchiveRequest{Settings: &idraftv1.ArchiveSettings{Url: s.url}})
	wantStatus(t, err, codes.FailedPrecondition, "n1", "upgrade")
	c.wantCommandVersion(1)

	c.nodes[0].rollTo(binary())
	must.Eventually(t, "the archive to be accepted", must.Hold(func() bool { return c.cli(enable...).code == 0 }))
	c.wantCommandVersion(2)
	c.awaitSameState()
	c.nodes[0].stop()
	first.run(t, c.nodes[0].args()...).fails("release")
}
