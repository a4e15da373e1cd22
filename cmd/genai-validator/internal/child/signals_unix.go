//go:build unix

package child

import (
	"os"

	"golang.org/x/sys/unix"
)

var caughtSignals = []os.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2}

// isFromTerminal reports whether a key press probably caused received, in which case the terminal has also sent it to the
// command. Go does not expose a signal's sender, so this holds whenever the process group is the terminal's foreground group.
func isFromTerminal(received os.Signal) bool {
	if received != unix.SIGINT && received != unix.SIGQUIT {
		return false
	}
	terminal, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(terminal) }()
	foregroundGroup, foregroundErr := unix.IoctlGetInt(terminal, unix.TIOCGPGRP)
	ownGroup, ownErr := unix.Getpgid(0)
	return foregroundErr == nil && ownErr == nil && foregroundGroup == ownGroup
}
