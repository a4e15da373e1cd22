package e2e

import (
	"fmt"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

func TestInvalidSettingStopsTheCollector(t *testing.T) {
	t.Parallel()
	for setting, expectedWords := range map[string][]string{
		"decision_wiat: 5s":                           {"decision_wiat", "decision_wait", "max_trace_age"},
		"correlation: {enable: false}":                {"correlation::enable", "enabled", "window"},
		"rules: {orphan_tool: {level: info}}":         {"rules", "orphan_tool", "orphaned_tool", "usage_ordering"},
		"rules: {orphaned_tool: {level: fatal}}":      {"rules::orphaned_tool::level", "fatal", "violation", "warning", "off"},
		"rules: {orphaned_tool: {action: delete}}":    {"rules::orphaned_tool::action", "delete", "annotate", "quarantine", "drop"},
		"action: delete":                              {"action", "delete", "annotate", "quarantine", "drop"},
		"decision_wait: -5s":                          {"decision_wait", "-5s", "positive"},
		"decision_wait: 30":                           {"decision_wait", "unit", "30s"},
		"exempt: [{rule: orphan_tool, service: web}]": {"exempt::0::rule", "orphan_tool", "orphaned_tool"},
		"storage: file_storage/absent":                {"storage", "file_storage/absent"},
	} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			assertStartFails(t, expectedWords, newValidatorOverlay(setting))
		})
	}
}

func TestOneStorageInTwoPipelinesStopsTheCollector(t *testing.T) {
	t.Parallel()
	assertStartFails(t, []string{"gen_ai_validator", "storage", "more than one pipeline"}, fileStorage,
		"service::pipelines::traces/second: {receivers: [otlp], processors: [gen_ai_validator], exporters: [otlp_grpc/backend]}")
}

func TestStorageThatCannotBeWalkedStopsTheCollector(t *testing.T) {
	t.Parallel()
	redis := harness.FindFreeAddress(t)
	listenWithoutResponding(t, redis)
	assertStartFails(t, []string{"redis_storage", "file_storage"}, newValidatorOverlay("storage: redis_storage"),
		fmt.Sprintf("{extensions::redis_storage::endpoint: %q, service::extensions: [redis_storage]}", redis))
}

func assertStartFails(t *testing.T, expectedWords []string, overlays ...string) {
	t.Helper()
	backend := harness.StartBackend(t)
	log := harness.NewCollector(t, newPipelineOptions(backend.Address, overlays...)).FailToStart()
	for _, word := range expectedWords {
		assert.Regexp(t, `(?ms)^Error: .*\Q`+word+`\E`, log)
	}
}

// listenWithoutResponding listens at address, and never responds.
func listenWithoutResponding(t *testing.T, address string) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() }) // The test may have closed it.
	return listener
}
