// Package child runs the command that the run command wraps: its environment, its signals and its exit status.
package child

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// The exit statuses that a shell uses.
const (
	statusNotExecutable = 126
	statusNotFound      = 127
	// statusSignalBase is added to the number of the signal that ended a process.
	statusSignalBase = 128
)

// Run runs command, and returns its exit status as a shell would. The error is set if that is not zero.
//
// The command stays in this process group, so that it can read the terminal and job control works. Signals are
// forwarded to it. They remain caught until afterExit has returned, since a Ctrl-C must not end both processes.
func Run(command *exec.Cmd, afterExit func()) (exitStatus int, err error) {
	signals := make(chan os.Signal, len(caughtSignals))
	for _, caught := range caughtSignals {
		// Catching a signal that is ignored, as under nohup, would restore its default action in the command.
		if !signal.Ignored(caught) {
			signal.Notify(signals, caught)
		}
	}
	defer signal.Stop(signals)
	defer afterExit()
	if err := command.Start(); err != nil {
		return GetStartStatus(err), err
	}
	exited := make(chan error, 1)
	go func() { exited <- command.Wait() }()
	for {
		select {
		case received := <-signals:
			if !isFromTerminal(received) {
				// This fails only if the command has exited.
				_ = command.Process.Signal(received)
			}
		case err := <-exited:
			return getExitStatus(command.ProcessState), err
		}
	}
}

// GetStartStatus returns the exit status for a command that could not be started because of err.
func GetStartStatus(err error) int {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return statusNotFound
	}
	return statusNotExecutable
}

func getExitStatus(state *os.ProcessState) int {
	if status, hasStatus := state.Sys().(syscall.WaitStatus); hasStatus && status.Signaled() {
		return statusSignalBase + int(status.Signal())
	}
	return state.ExitCode()
}
