// Package collector measures a contender inside the ocb-built binary, between a
// sender and a backend that speak OTLP on loopback.
package collector

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	loopback    = "127.0.0.1"
	stopTimeout = 30 * time.Second
)

var peakResident = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// A process is a running Collector.
type process struct {
	pid int
	addresses
	// startupCPUSeconds is the CPU time that it had taken when it began to listen.
	startupCPUSeconds float64
	// ctx is canceled when the Collector exits.
	ctx context.Context
	// stop shuts the Collector down, and waits for it.
	stop func()
}

// startMutex is held from choosing a Collector's ports until it listens, so that no other is given the same ones.
var startMutex sync.Mutex

// startCollector returns once the Collector listens.
func startCollector(ctx context.Context, binary string, components pipelineConfig) (*process, error) {
	startMutex.Lock()
	defer startMutex.Unlock()
	ports, err := findFreePorts(3)
	if err != nil {
		return nil, err
	}
	listening := addresses{
		endpoint: net.JoinHostPort(loopback, strconv.Itoa(ports[0])), httpEndpoint: net.JoinHostPort(loopback, strconv.Itoa(ports[1])), metricsPort: ports[2],
	}
	config, err := json.Marshal(components.buildConfig(listening))
	if err != nil {
		return nil, err
	}
	commandCtx, terminate := context.WithCancel(ctx)
	command := exec.CommandContext(commandCtx, binary, "--config", "yaml:"+string(config))
	command.Stderr = os.Stderr
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.WaitDelay = stopTimeout
	if err := command.Start(); err != nil {
		terminate()
		return nil, fmt.Errorf("starting the Collector, which make collector builds: %w", err)
	}
	processCtx, markExited := context.WithCancelCause(context.WithoutCancel(ctx))
	go func() { markExited(errors.Join(errors.New("the Collector has exited"), command.Wait())) }()
	p := &process{pid: command.Process.Pid, addresses: listening, ctx: processCtx}
	p.stop = func() {
		terminate()
		<-processCtx.Done()
	}
	err = p.waitUntilListening()
	if err == nil {
		err = p.sumMetrics(map[*regexp.Regexp]*float64{cpuSeconds: &p.startupCPUSeconds})
	}
	if err != nil {
		p.stop()
		return nil, err
	}
	return p, nil
}

func (p *process) waitUntilListening() error {
	ctx, cancel := context.WithTimeoutCause(p.ctx, startTimeout, errors.New("the Collector did not start to listen"))
	defer cancel()
	// The receiver opens its HTTP port last.
	for ; ctx.Err() == nil; time.Sleep(retryInterval) {
		if connection, err := net.Dial("tcp", p.httpEndpoint); err == nil {
			return connection.Close()
		}
	}
	return context.Cause(ctx)
}

func findFreePorts(count int) (ports []int, err error) {
	for range count {
		listener, err := net.Listen("tcp", loopback+":0")
		if err != nil {
			return nil, err
		}
		defer func() { _ = listener.Close() }()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}

// peakResidentBytes reads VmHWM from /proc. The value that wait4 returns would include this process's own peak.
func (p *process) peakResidentBytes() (int, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid))
	if err != nil {
		return 0, err
	}
	match := peakResident.FindSubmatch(status)
	if match == nil {
		return 0, errors.New("the Collector's status has no VmHWM")
	}
	kibibytes, err := strconv.Atoi(string(match[1]))
	return kibibytes << 10, err
}

// sumMetrics scrapes the Collector. For each pattern, it adds the series that match it to its sum.
func (p *process) sumMetrics(sumByPattern map[*regexp.Regexp]*float64) error {
	response, err := http.Get(fmt.Sprintf("http://%s:%d/metrics", loopback, p.metricsPort))
	if err != nil {
		return err
	}
	text, err := io.ReadAll(response.Body)
	err = errors.Join(err, response.Body.Close())
	for line := range strings.Lines(string(text)) {
		for pattern, sum := range sumByPattern {
			if pattern.MatchString(line) {
				value, parseErr := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
				*sum += value
				err = errors.Join(err, parseErr)
			}
		}
	}
	return err
}
