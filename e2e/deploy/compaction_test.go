package deploy

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

// scanStorage returns how many of a request's prompts can be read in the storage
// directory, and the directory's size.
func scanStorage(t *testing.T, collector *shippedCollector, request ptrace.Traces) (prompts, size int) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(collector.Dir, "storage", "*"))
	require.NoError(t, err)
	var stored []byte
	for _, path := range paths {
		if filepath.Base(path) == "quarantine" {
			continue
		}
		content, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) { // A compaction has just ended.
			return scanStorage(t, collector, request)
		}
		require.NoError(t, err)
		stored = append(stored, content...)
	}
	for span := range corpus.Spans(request) {
		if prompt, has := span.Attributes().Get("gen_ai.input.messages"); has && bytes.Contains(stored, []byte(prompt.Str())) {
			prompts++
		}
	}
	return prompts, len(stored)
}

// deliverFromStorage starts a Collector, and has it deliver a request that has been on its disk.
func deliverFromStorage(t *testing.T, name string, overlays ...string) (*shippedCollector, *harness.Backend, ptrace.Traces) {
	t.Helper()
	backend, load := harness.StartBackend(t), harness.NewLoad(1)
	backend.Refuse(harness.Unavailable)
	overlays = append(overlays, shortWaits, overlayInstances(t, name, shortRetries))
	if name == "tail-sampling" {
		overlays = append(overlays, shortSamplerWait)
	}
	collector := startShippedCollector(t, name, newBackendVariables(backend, variables{"SECOND_BACKEND_ENDPOINT": harness.StartBackend(t).Address, "SAMPLING_PERCENTAGE": "100"}), overlays...)
	load.PromptBytes = 16 << 10
	request := load.Request(20)
	collector.sendByGRPC(t, request)
	harness.WaitUntil(t, "the prompts to be stored", func() bool {
		prompts, _ := scanStorage(t, collector, request)
		return prompts > 0
	})
	backend.Refuse(nil)
	backend.WaitForSpans(harness.CountSpans(request))
	return collector, backend, request
}

func TestDeliveredPromptsLeaveTheDisk(t *testing.T) {
	for _, name := range processorConfigs {
		t.Run(name, func(t *testing.T) {
			collector, _, request := deliverFromStorage(t, name, "extensions::file_storage::compaction::check_interval: 200ms")
			harness.WaitUntil(t, "small files without prompts", func() bool {
				prompts, size := scanStorage(t, collector, request)
				return prompts == 0 && size < 256<<10
			})
			assert.NotContains(t, collector.Log(), "compaction failure")
		})
	}
}

func TestStartRemovesDeliveredPromptsAndKeepsHeldSpans(t *testing.T) {
	collector, backend, delivered := deliverFromStorage(t, "sidecar", "extensions::file_storage::compaction::check_interval: 1h")
	collector.Stop()
	collector.Start()
	prompts, _ := scanStorage(t, collector, delivered)
	require.Zero(t, prompts)

	backend.Refuse(harness.Unavailable)
	held := harness.NewLoad(2).Request(20)
	collector.sendByGRPC(t, held)
	collector.Kill()
	leftover := filepath.Join(collector.Dir, "storage", "tempdb1")
	require.NoError(t, os.WriteFile(leftover, nil, 0o600))
	backend.Refuse(nil)
	collector.Start()
	backend.WaitForSpans(harness.CountSpans(held))
	assert.NoFileExists(t, leftover, "the copy that a crash during a compaction leaves")
}
