package rig

import (
	"bytes"
	"fmt"
	"os"
	"syscall"
)

// childAttributes keeps Ctrl-C from the child, and ends it with the harness even
// while it is paused and cannot see its stdin close.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

func isStopped(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return bytes.Contains(status, []byte("State:\tT"))
}
