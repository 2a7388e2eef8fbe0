package e2e

import "syscall"

// childAttributes ends a child with the test process, should that skip its cleanups.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
