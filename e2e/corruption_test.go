package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

// getStoragePath is where fileStorage keeps the validator's records.
func getStoragePath(collector *harness.Collector) string {
	return filepath.Join(collector.Dir, "processor_gen_ai_validator_")
}

// newCorruptCopies returns copies of original that are truncated at several lengths, or zeroed in several ranges.
func newCorruptCopies(original []byte) map[string][]byte {
	const page = 4096
	used := len(bytes.TrimRight(original, "\x00"))
	copies := map[string][]byte{}
	zero := func(from, size int) {
		content := slices.Clone(original)
		clear(content[from:min(from+size, len(content))])
		copies[fmt.Sprintf("%d zeros at %d", size, from)] = content
	}
	for _, size := range []int{100, page, 2 * page, 3*page + 1, used / 3, used / 2, used - 2*page, used - 100} {
		copies[fmt.Sprintf("cut at %d", size)] = original[:size]
	}
	zero(0, 2*page)
	zero(2*page, len(original))
	for eighth := 1; eighth < 8; eighth++ {
		from := used * eighth / 8
		zero(from, 512)
		zero(from-from%page, 16*page)
	}
	return copies
}

// Corruption of the file's structure must fail the start with an error. Corruption inside records may
// instead lose those records, which is counted.
func TestCorruptStorageFileNeverCrashesTheCollector(t *testing.T) {
	t.Parallel()
	sender, collector, _ := startPipeline(t, holdUntilStop, fileStorage)
	load := harness.NewLoad(1)
	for range 60 {
		sender.Send(load.Request(5))
	}
	collector.Kill()
	original, err := os.ReadFile(getStoragePath(collector))
	require.NoError(t, err)

	for name, overlay := range map[string]string{
		"plain":     "{}",
		"compacted": "extensions::file_storage::compaction: {directory: ., on_start: true, on_rebound: true, rebound_needed_threshold_mib: 0}",
	} {
		refused := 0
		for corruption, content := range newCorruptCopies(original) {
			t.Run(name+", "+corruption, func(t *testing.T) {
				backend := harness.StartBackend(t)
				collector := harness.NewCollector(t, newPipelineOptions(backend.Address, shortDecisionWait, fileStorage, overlay))
				require.NoError(t, os.WriteFile(getStoragePath(collector), content, 0o600))
				if collector.TryToStart() {
					harness.WaitUntil(t, "every span, or a count of corrupt records", func() bool {
						return len(backend.Spans()) == len(sender.Acknowledged()) || collector.Metrics().SumValidator("damaged_records") > 0
					})
					collector.Stop()
					return
				}
				refused++
				assert.Regexp(t, `(?m)^Error: .*"file_storage".*processor_gen_ai_validator_ is corrupt.*move it elsewhere`, collector.Log())
				after, err := os.ReadFile(getStoragePath(collector))
				require.NoError(t, err)
				assert.True(t, bytes.Equal(content, after), "the file is unchanged")

				require.NoError(t, os.Rename(getStoragePath(collector), getStoragePath(collector)+".damaged"))
				collector.Start()
			})
		}
		t.Logf("%s: %d files stopped the start", name, refused)
	}
}
