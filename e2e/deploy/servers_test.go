package deploy

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

// requireProgram skips the test if a program is missing, except in CI.
func requireProgram(t *testing.T, name string) {
	t.Helper()
	_, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("%s is not installed", name)
	}
	require.NoError(t, err)
}

// runCommand requires that a command succeeds, and returns its output.
func runCommand(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), name, args...)
	command.Dir = dir
	command.Env = append(os.Environ(), env...)
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s:\n%s", command, output)
	return strings.TrimSpace(string(output))
}

// startServer runs a program until stop or the end of the test, and waits until
// it listens on the address.
func startServer(t *testing.T, address, name string, args ...string) (stop func()) {
	t.Helper()
	requireProgram(t, name)
	var log bytes.Buffer
	command := exec.Command(name, args...)
	command.Dir = t.TempDir()
	command.Stdout, command.Stderr = &log, &log
	require.NoError(t, command.Start())
	stop = sync.OnceFunc(func() {
		_ = command.Process.Kill() // It may have ended already.
		_ = command.Wait()         // It reports the kill.
	})
	t.Cleanup(func() {
		stop()
		if t.Failed() {
			t.Logf("log of %s:\n%s", name, &log)
		}
	})
	harness.WaitUntil(t, name+" to listen", func() bool {
		connection, err := net.Dial("tcp", address)
		return err == nil && connection.Close() == nil
	})
	return stop
}

// redis is a server that requires TLS and a password.
type redis struct {
	// env has the variables that connect replica.yaml to it.
	env  variables
	stop func()
	// client holds the arguments that connect redis-cli to it.
	client []string
}

func startRedis(t *testing.T) redis {
	t.Helper()
	const password = "password-of-redis"
	address, cert := harness.FindFreeAddress(t), newCertificate(t, loopback)
	_, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	return redis{
		env:    variables{"REDIS_ENDPOINT": address, "REDIS_PASSWORD": password, "REDIS_CA_FILE": cert.file},
		client: []string{"-h", loopback, "-p", port, "--tls", "--cacert", cert.file, "--no-auth-warning", "-a", password},
		stop: startServer(t, address, "redis-server", "--bind", loopback, "--port", "0", "--tls-port", port, "--save", "",
			"--tls-cert-file", cert.file, "--tls-key-file", cert.keyFile, "--tls-auth-clients", "no", "--requirepass", password),
	}
}

func (r redis) runCommand(t *testing.T, arguments ...string) string {
	t.Helper()
	return runCommand(t, "", nil, "redis-cli", append(r.client, arguments...)...)
}
