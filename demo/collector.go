package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

const (
	pollInterval = 100 * time.Millisecond
	stopTimeout  = 30 * time.Second
)

type collector struct {
	endpoint, logFile string
	terminate         context.CancelFunc
	// exited is closed once state is set.
	exited chan struct{}
	state  *os.ProcessState
}

// startCollector starts a Collector that writes its output to dir, and waits until it listens.
func startCollector(ctx context.Context, dir string) (*collector, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	endpoint, err := findFreeEndpoint()
	if err != nil {
		return nil, err
	}
	c := &collector{endpoint: endpoint, logFile: filepath.Join(dir, "collector.log"), exited: make(chan struct{})}
	log, err := os.Create(c.logFile)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()

	processCtx, terminate := context.WithCancel(ctx)
	c.terminate = terminate
	process := exec.CommandContext(processCtx, collectorBinary, "--config", configFile)
	process.Env = append(os.Environ(), "DEMO_ENDPOINT="+endpoint, "DEMO_OUTPUT="+dir)
	process.Stdout, process.Stderr = log, log
	process.WaitDelay = stopTimeout
	process.Cancel = func() error { return process.Process.Signal(syscall.SIGTERM) }
	if err := process.Start(); err != nil {
		terminate()
		return nil, fmt.Errorf("%w; run `make demo` in the repository's root", err)
	}
	go func() {
		// After a signal, Wait returns an error even for exit code 0, so use ProcessState instead.
		_ = process.Wait()
		c.state = process.ProcessState
		close(c.exited)
	}()

	err = c.waitUntil(ctx, func() error {
		connection, err := net.Dial("tcp", endpoint)
		if err != nil {
			return err
		}
		return connection.Close()
	})
	if err != nil {
		return nil, errors.Join(err, c.stop())
	}
	return c, nil
}

func findFreeEndpoint() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// waitUntil calls try until it returns nil or the Collector exits.
func (c *collector) waitUntil(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-c.exited:
			return errors.Join(err, context.Cause(ctx))
		case <-time.After(pollInterval):
		}
	}
}

// stop shuts the Collector down. If its exit code is not 0, the error includes its log.
func (c *collector) stop() error {
	c.terminate()
	<-c.exited
	if c.state.Success() {
		return nil
	}
	log, err := os.ReadFile(c.logFile)
	return errors.Join(fmt.Errorf("the Collector ended with %s:\n%s", c.state, log), err)
}
