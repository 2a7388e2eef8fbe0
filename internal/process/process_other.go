//go:build !linux

package process

import (
	"bytes"
	"os/exec"
	"strconv"
	"syscall"
)

// dieWithParent can do nothing here. A paused child with its own group still gets
// SIGHUP when its parent dies, but a running one must notice by itself, for example
// by the end of its stdin.
func dieWithParent(*syscall.SysProcAttr) {}

func isPaused(pid int) bool {
	state, _ := exec.Command("ps", "-o", "state=", "-p", strconv.Itoa(pid)).Output()
	return bytes.HasPrefix(bytes.TrimSpace(state), []byte("T"))
}
