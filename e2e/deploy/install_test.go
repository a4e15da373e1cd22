package deploy

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

const module = "github.com/genaivalidator/genaivalidatorprocessor"

var install = flag.Bool("install", false, "run the slow tests that install the product outside the checkout")

func TestInstallWithOCBFromAGitURL(t *testing.T) {
	env, commit := publish(t)
	config := string(readFile(t, harness.Path("builder-config.yaml")))
	builder := regexp.MustCompile(`go.opentelemetry.io/collector/cmd/builder@\S+`).Find(readFile(t, harness.Path("Makefile")))
	config = regexp.MustCompile(module+` \S+\s+path: \S+`).ReplaceAllString(config, module+" "+commit)
	dir := filepath.Dir(writeFile(t, "builder-config.yaml", []byte(config)))
	require.NoError(t, os.Mkdir(filepath.Join(dir, "build"), 0o700))
	runCommand(t, dir, env, "go", "run", string(builder), "--config", "builder-config.yaml")

	binary := filepath.Join(dir, "build/otelcol-genai/otelcol-genai")
	modules := runCommand(t, dir, nil, "go", "version", "-m", binary)
	assert.Regexp(t, module+`\s+v\S+-`+commit[:12]+`\s+h1:`, modules)
	assert.NotContains(t, modules, "=>", "a replace")
	requireCollectorFindsAFault(t, binary, harness.Path("deploy/collector/sidecar.yaml"))
}

// minimalBuilderConfig takes the module's directory and the Collector's version.
const minimalBuilderConfig = `
dist: {name: otelcol-minimal, output_path: ./build}
receivers:
  - gomod: go.opentelemetry.io/collector/receiver/otlpreceiver %[2]s
processors:
  - {gomod: ` + module + ` v0.0.0, path: %[1]q}
exporters:
  - gomod: go.opentelemetry.io/collector/exporter/otlpexporter %[2]s
`

const minimalCollectorConfig = `
receivers:
  otlp: {protocols: {grpc: {endpoint: "${env:OTLP_GRPC_LISTEN}"}}}
processors:
  gen_ai_validator:
exporters:
  otlp_grpc: {endpoint: "${env:BACKEND_ENDPOINT}", tls: {insecure: true}}
service:
  pipelines:
    traces: {receivers: [otlp], processors: [gen_ai_validator], exporters: [otlp_grpc]}
`

// go.mod may require an older Collector than builder-config.yaml uses.
func TestInstallIntoTheOldestSupportedCollector(t *testing.T) {
	source := copyCheckout(t)
	// This module is not yet v1, so its version is that of the Collector's release.
	const versionedModule = "go.opentelemetry.io/collector/consumer/consumererror"
	version := runCommand(t, source, nil, "go", "list", "-m", "-f", "{{.Version}}", versionedModule)
	dir := filepath.Dir(writeFile(t, "builder-config.yaml", fmt.Appendf(nil, minimalBuilderConfig, source, version)))
	runCommand(t, dir, nil, "go", "run", "go.opentelemetry.io/collector/cmd/builder@"+version, "--config", "builder-config.yaml")

	binary := filepath.Join(dir, "build/otelcol-minimal")
	modules := runCommand(t, dir, nil, "go", "version", "-m", binary)
	for _, name := range []string{versionedModule, "go.opentelemetry.io/collector/otelcol"} {
		assert.Contains(t, modules, name+"\t"+version+"\t", "no dependency may upgrade the Collector")
	}
	requireCollectorFindsAFault(t, binary, writeFile(t, "collector.yaml", []byte(minimalCollectorConfig)))
}

func TestInstallWithGoInstallFromAGitURL(t *testing.T) {
	env, commit := publish(t)
	dir := t.TempDir()
	// The same flags as ocb's, to share the build cache with it.
	runCommand(t, dir, append(env, "GOBIN="+dir, "CGO_ENABLED=0"), "go", "install", "-trimpath", module+"/cmd/genai-validator@"+commit)
	requireCommandFindsAFault(t, filepath.Join(dir, "genai-validator"))
}

// The archive is built from what Docker would be given, with the Dockerfile's steps.
func TestInstallFromAnArchive(t *testing.T) {
	const version = "v1.2.3-test"
	source, release := copyCheckout(t), t.TempDir()
	for ignored := range strings.FieldsSeq(string(readFile(t, harness.Path(".dockerignore")))) {
		require.NoError(t, os.RemoveAll(filepath.Join(source, ignored)))
	}
	runCommand(t, source, nil, "make", "dist", "VERSION="+version, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	dist, archive := filepath.Join(source, "dist"), "genai-validator_"+version+"_"+runtime.GOOS+"_"+runtime.GOARCH+".tar.gz"
	assert.Equal(t, archive+": OK", runCommand(t, dist, nil, "shasum", "-a", "256", "-c", "SHA256SUMS"))
	runCommand(t, dist, nil, "tar", "-xzf", archive, "-C", release, "--strip-components=1")
	require.NoError(t, os.RemoveAll(source))

	copied := regexp.MustCompile(`/release/(\S+)`).FindAllStringSubmatch(string(readFile(t, harness.Path("Dockerfile"))), -1)
	require.NotEmpty(t, copied)
	for _, match := range copied {
		_, err := os.Stat(filepath.Join(release, match[1]))
		require.NoError(t, err, "the Dockerfile copies it")
	}
	collector, command := filepath.Join(release, "otelcol-genai"), filepath.Join(release, "genai-validator")
	for _, binary := range []string{collector, command} {
		assert.Contains(t, runCommand(t, release, nil, binary, "--version"), version)
	}
	requireCollectorFindsAFault(t, collector, filepath.Join(release, "deploy/collector/sidecar.yaml"))
	requireCommandFindsAFault(t, command)
}

// copyCheckout copies the files that git tracks or would track.
func copyCheckout(t *testing.T) string {
	t.Helper()
	if !*install {
		t.Skip("it is slow; run it with: cd e2e && go test ./deploy -run TestInstall -install")
	}
	dir := t.TempDir()
	files := runCommand(t, harness.Path("."), nil, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	for name := range strings.SplitSeq(strings.TrimSuffix(files, "\x00"), "\x00") {
		info, err := os.Stat(harness.Path(name))
		if errors.Is(err, fs.ErrNotExist) { // It is deleted, but not yet in git.
			continue
		}
		require.NoError(t, err)
		target := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(target), 0o700))
		require.NoError(t, os.WriteFile(target, readFile(t, harness.Path(name)), info.Mode()))
	}
	return dir
}

// publish commits a copy of the checkout, and returns the environment in which Go
// fetches the module from that repository.
func publish(t *testing.T) (env []string, commit string) {
	t.Helper()
	repository := copyCheckout(t)
	env = []string{"GOPRIVATE=" + module, "GIT_CONFIG_GLOBAL=" + writeFile(t, "gitconfig", nil), "GIT_ALLOW_PROTOCOL=file"}
	git := func(args ...string) string { return runCommand(t, repository, env, "git", args...) }
	git("config", "--global", "url.file://"+repository+".insteadOf", "https://"+module)
	git("init")
	git("add", "--all")
	git("-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Publish")
	return env, git("rev-parse", "HEAD")
}

func requireCollectorFindsAFault(t *testing.T, binary, config string) {
	t.Helper()
	backend := harness.StartBackend(t)
	collector := harness.StartCollector(t, harness.Options{
		Binary: binary, Files: []string{config}, Overlays: []string{shortWaits},
		Env: newBackendVariables(backend, variables{
			"HEALTH_LISTEN": harness.FindFreeAddress(t), "METRICS_HOST": loopback, "METRICS_PORT": "$METRICS_PORT", "STORAGE_DIR": "$DIR",
		}),
	})
	request := newRunRequest(newRunWithLateTool(harness.NewLoad(1)))
	harness.NewSender(t, collector.GRPC).Send(request)
	backend.WaitForSpans(harness.CountSpans(request))
	require.Equal(t, []string{"tool_outlives_agent"}, listViolatedRules(backend.Traces()...))
}

func requireCommandFindsAFault(t *testing.T, binary string) {
	t.Helper()
	traces, err := new(ptrace.JSONMarshaler).MarshalTraces(newRunRequest(newRunWithLateTool(harness.NewLoad(1))))
	require.NoError(t, err)
	command := exec.CommandContext(t.Context(), binary, "check", "--format", "json", writeFile(t, "traces.json", traces))
	command.Dir = t.TempDir()
	output, err := command.Output()
	require.EqualError(t, err, "exit status 1")
	type finding struct{ Rule, Level string }
	var report struct{ Findings []finding }
	require.NoError(t, json.Unmarshal(output, &report))
	require.Contains(t, report.Findings, finding{"tool_outlives_agent", "violation"})
}
