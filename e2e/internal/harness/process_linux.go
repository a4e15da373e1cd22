package harness

import "syscall"

// A test binary that times out runs no cleanup, so the kernel ends its Collectors.
func init() {
	processAttributes = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
