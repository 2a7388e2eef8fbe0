package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/idraft/idraft/internal/must"
)

// controlGroup is a real cap on memory, as a container has.
type controlGroup struct {
	dir string
	// program runs idraft inside the group.
	program string
}

func newControlGroup(t testing.TB, megabytes int) controlGroup {
	t.Helper()
	parent, limit := "/sys/fs/cgroup", "memory.max"
	own, err := os.ReadFile("/proc/self/cgroup")
	must.Succeed(t, err)
	if v1 := regexp.MustCompile(`:memory:(.*)`).FindSubmatch(own); v1 != nil {
		parent, limit = filepath.Join(parent, "memory", string(v1[1])), "memory.limit_in_bytes"
	}
	dir, err := os.MkdirTemp(parent, "idraft-")
	if err != nil {
		t.Skipf("a memory cap needs root and control groups: %v", err)
	}
	remove, err := atExit(`rmdir "$0"`, dir)
	must.Succeed(t, err)
	t.Cleanup(remove)
	g := controlGroup{dir: dir, program: filepath.Join(scratch, filepath.Base(dir))}
	must.Succeed(t, os.WriteFile(filepath.Join(dir, limit), fmt.Append(nil, megabytes*megabyte), 0o644))
	must.Succeed(t, os.WriteFile(g.program, fmt.Appendf(nil, "#!/bin/sh\necho $$ >%s/cgroup.procs && exec %s \"$@\"\n", dir, binary()), 0o755))
	return g
}

// peak returns the most memory that the group's process has had, in bytes, with its
// program and its mapped files. It is 0 for an empty group.
func (g controlGroup) peak(t testing.TB) (bytes float64) {
	t.Helper()
	pids, err := os.ReadFile(filepath.Join(g.dir, "cgroup.procs"))
	must.Succeed(t, err)
	for pid := range strings.FieldsSeq(string(pids)) {
		status, err := os.ReadFile("/proc/" + pid + "/status")
		must.Succeed(t, err)
		kilobytes, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
		must.Succeed(t, err)
		bytes += kilobytes * 1024
	}
	return bytes
}
