package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

// asRoot returns a command line that runs script with root's programs in its PATH.
// Only CI may use sudo.
func asRoot(script string) string {
	shell := fmt.Sprintf(`sh -ec 'PATH=$PATH:/usr/sbin:/sbin; %s' "$0"`, script)
	if os.Geteuid() != 0 && os.Getenv("CI") == "true" {
		return "sudo -n " + shell
	}
	return shell
}

// A node exits when its disk has been stalled for 10 s. The frozen leader still runs at
// the end, which shows that the commit waited neither for its disk nor for its exit.
func TestALeaderOnAFrozenFileSystemGivesWay(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	frozen := c.nodes[0]
	run := func(script string) error {
		if out, err := exec.CommandContext(callContext(t), "sh", "-c", asRoot(script), frozen.dir).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	}
	must.Succeed(t, os.Mkdir(frozen.dir, 0o700))
	unmount, err := atExit(asRoot(`mountpoint -q "$0"; fsfreeze -u "$0" || true; umount -l "$0"`), frozen.dir)
	must.Succeed(t, err)
	defer unmount()
	err = run(fmt.Sprintf(`truncate -s 64M "$0.img"; mkfs.ext4 -q "$0.img"; mount -o loop "$0.img" "$0"; chown %d "$0"`, os.Geteuid()))
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("this test needs root, loop devices and mkfs.ext4: %v", err)
	}
	must.Succeed(t, err)
	c.form()
	c.create("invoices", ids.Gapless)
	c.cli("member", "transfer-leader", frozen.name).succeeds()

	// Given a plain directory, fsfreeze would freeze the file system that holds it.
	must.Succeed(t, run(`mountpoint -q "$0"; fsfreeze -f "$0"`))
	c.cli("next", "invoices").prints("1")
	must.Succeed(t, run(`fsfreeze -u "$0"`))
	c.awaitReady()
	c.awaitSameState()
}
