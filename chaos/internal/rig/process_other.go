//go:build !linux

package rig

import (
	"bytes"
	"os/exec"
	"strconv"
	"syscall"
)

// childAttributes keeps Ctrl-C from the child. If the harness dies, a running
// child sees its stdin close, and a paused one gets SIGHUP as an orphaned group.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func isStopped(pid int) bool {
	state, _ := exec.Command("ps", "-o", "state=", "-p", strconv.Itoa(pid)).Output()
	return bytes.HasPrefix(bytes.TrimSpace(state), []byte("T"))
}
