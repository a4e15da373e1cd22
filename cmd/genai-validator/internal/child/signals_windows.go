package child

import (
	"os"
	"syscall"
)

var caughtSignals = []os.Signal{os.Interrupt, syscall.SIGTERM}

// isFromTerminal is always true, because Windows sends a console event to every process of the console.
func isFromTerminal(os.Signal) bool { return true }
