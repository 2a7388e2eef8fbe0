package process

import (
	"bytes"
	"fmt"
	"os"
	"syscall"
)

func dieWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }

// isPaused looks only at the main thread. The kernel has told every thread to stop
// before any of them shows as stopped, so the others can at most finish a system call.
func isPaused(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return bytes.Contains(status, []byte("State:\tT"))
}
