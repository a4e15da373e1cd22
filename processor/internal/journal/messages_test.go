package journal

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// readFixture returns a journal that was written in a format version.
func readFixture(t testing.TB, version int) map[string][]byte {
	return readFixtureFile(t, fmt.Sprintf("journal-v%d.json", version))
}

func readFixtureFile(t testing.TB, name string) (records map[string][]byte) {
	data, err := os.ReadFile("../../../testdata/" + name)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &records))
	return records
}

func frameContent(version byte, content []byte) []byte {
	return finishValue(append([]byte{frameBytes - 1: version}, content...))
}

// newUnknownFields returns a protobuf field of each wire type, with numbers that no message has.
func newUnknownFields() []byte {
	b := appendNumber(appendBytes(nil, 900, "later"), 901, 1)
	b = protowire.AppendFixed32(protowire.AppendTag(b, 902, protowire.Fixed32Type), 1)
	return protowire.AppendFixed64(protowire.AppendTag(b, 903, protowire.Fixed64Type), 1)
}

// The fixture is the storage of a crash with spans at every stage, from the first release with format
// version 3. It must never be rewritten.
func TestJournalVersion3Opens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reopened := openJournal(t, readFixture(t, 3))
		assert.Empty(t, reopened.corruptKeys)
		assert.ElementsMatch(t, []string{"agent", "chat", "child", "quick", "slow"}, reopened.listUndelivered(t))
		var spans []string
		for _, part := range reopened.parts {
			spans = append(spans, describeSpans(part.Log, rule.Builtin())...)
		}
		assert.Len(t, spans, 9)
		assert.Contains(t, fmt.Sprint(spans), "tool_outlives_agent")
		reopened.requireEmptied(t)
	})
}

// The index can derive some of these fields again, so a test through the processor could miss their loss.
func TestJournalVersion3HasUsageJoinsResourcesAndLosses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records := readFixtureFile(t, "journal-v3-joins.json")
		stored, err := decodeState(records[stateKey])
		require.NoError(t, err)
		assert.True(t, stored.isBusy)
		assert.Equal(t, time.Now().UnixNano(), stored.lastLoss, "the first crash was at the start of the fake clock")

		reopened := openJournal(t, records)
		assert.Empty(t, reopened.corruptKeys)
		var state record.TraceState
		var repairedCounts []genai.Correction
		resourceCount := 0
		for _, part := range reopened.parts {
			resourceCount = max(resourceCount, len(part.Resources))
			for r := range record.ReadLog(string(part.Log), rule.Builtin()) {
				if r.Kind == record.KindUpdate {
					state.Apply(&r.Update)
				} else if r.Span.Metadata.HasAny(genai.Repaired) {
					repairedCounts = append(repairedCounts, r.Span.Metadata.RepairedCounts)
				}
			}
		}
		getKey := func(name string, start float64) uint64 {
			return record.GetSpanKey(&genai.SpanMetadata{ID: tracetest.SpanID(name), Start: int64(tracetest.Time(start))})
		}
		assert.ElementsMatch(t, []record.UsageJoin{
			{Span: getKey("chat", 2000), IsOutsideTotal: true},
			{Span: getKey("chat", 11), CountedElsewhere: usage.Counts{200, 20}},
			{Span: getKey("agent", 0), CountedForOtherTraces: usage.Counts{200, 20}},
			{Span: getKey("chat", 6300), IsDistinct: true},
			{Span: getKey("outer", 6000), IsDistinct: true},
		}, slices.Collect(maps.Values(state.UsageJoins)))
		assert.Equal(t, []genai.Correction{{40, 4}}, repairedCounts)
		assert.Equal(t, 1, resourceCount)
		assert.Len(t, state.Resources, 1)
	})
}

func TestUnknownFieldsAreSkipped(t *testing.T) {
	unknown := newUnknownFields()
	synctest.Test(t, func(t *testing.T) {
		records := readFixture(t, 2)
		expected := openJournal(t, records)
		for key, value := range records {
			content := value[frameBytes:]
			if strings.HasPrefix(key, string(stateLogsKind)) || strings.HasPrefix(key, string(checkpointKind)) {
				content = nil
				for _, f := range parseMessage(value[frameBytes:]) {
					content = appendBytes(content, f.number, slices.Concat(unknown, f.bytes, unknown))
				}
			}
			records[key] = frameContent(2, slices.Concat(unknown, content, unknown))
		}
		<-time.After(time.Hour)
		reopened := openJournal(t, records)
		assert.Empty(t, reopened.corruptKeys)
		assert.Equal(t, expected.listUndelivered(t), reopened.listUndelivered(t))
		assert.Equal(t, expected.parts, reopened.parts)
		assert.Equal(t, expected.Since, reopened.Since)
	})
}

func TestANewerRecordIsSkippedUnlessItIsARequest(t *testing.T) {
	newer := func(prefix string) (records map[string][]byte, keys []string) {
		records = readFixture(t, 3)
		for key, value := range records {
			if strings.HasPrefix(key, prefix) {
				records[key] = frameContent(value[frameBytes-1]+1, value[frameBytes:])
				keys = append(keys, key)
			}
		}
		require.NotEmpty(t, keys)
		return records, keys
	}
	synctest.Test(t, func(t *testing.T) {
		expected := openJournal(t, readFixture(t, 3)).listUndelivered(t)
		require.NotEmpty(t, expected)
		<-time.After(time.Hour)

		records, keys := newer(string(stateLogsKind))
		reopened := openJournal(t, records)
		assert.ElementsMatch(t, keys, reopened.corruptKeys)
		assert.Empty(t, reopened.parts)
		assert.Equal(t, expected, reopened.listUndelivered(t))
		assert.WithinDuration(t, time.Now(), reopened.Since, 0, "earlier traces may have been evicted")
		reopened.requireEmptied(t)

		for _, prefix := range []string{string(checkpointKind), stateKey} {
			records, keys = newer(prefix)
			reopened = openJournal(t, records)
			assert.ElementsMatch(t, keys, reopened.corruptKeys)
			assert.Subset(t, reopened.listUndelivered(t), expected)
			reopened.requireEmptied(t)
		}

		records, _ = newer(string(requestKind))
		reopened, err := tryOpenJournal(t, records)
		require.ErrorContains(t, err, "format version 3")
		assert.Equal(t, records, reopened.waitForRecords())
	})
}

func TestCorruptRequestErrorQuotesNoPrompt(t *testing.T) {
	_, err := decodeRequest(frameContent(requestVersion, appendBytes(nil, requestJSONField, `{"resourceSpans":"`+tracetest.Secret)))
	require.ErrorIs(t, err, ErrCorrupt)
	assert.NotContains(t, err.Error(), tracetest.Secret)
}

// FuzzOpen replaces one record of a journal. The checksum is valid, so that the reader of its kind gets the content.
func FuzzOpen(f *testing.F) {
	type target struct {
		records map[string][]byte
		key     string
	}
	var targets []target
	kinds := map[string]bool{}
	for version := 1; version <= 3; version++ {
		records := readFixture(f, version)
		for _, key := range slices.Sorted(maps.Keys(records)) {
			f.Add(uint8(len(targets)), records[key][frameBytes-1], records[key][frameBytes:])
			name, _, _ := strings.Cut(key, "/")
			targets = append(targets, target{records, key})
			kinds[fmt.Sprint(name, records[key][frameBytes-1])] = true
		}
	}
	require.Equal(f, []string{"checkpoint2", "outlines2", "outlines3", "receipt1", "request1", "request2", "state2"}, slices.Sorted(maps.Keys(kinds)))
	settings := newStrictSettings(f)
	f.Fuzz(func(t *testing.T, index uint8, version byte, content []byte) {
		synctest.Test(t, func(t *testing.T) {
			p := targets[int(index)%len(targets)]
			records := maps.Clone(p.records)
			records[p.key] = frameContent(version, content)
			reopened, err := tryOpenJournal(t, records)
			if strings.HasPrefix(p.key, string(requestKind)) && version > requestVersion {
				require.Error(t, err)
				return
			}
			require.NoError(t, err)
			require.Subset(t, []string{p.key}, reopened.corruptKeys)
			for _, part := range reopened.parts {
				useStateLog(t, part.Log, settings)
			}
			for _, record := range reopened.Requests {
				if _, _, err := reopened.ReadRequest(t.Context(), record); err != nil {
					require.ErrorIs(t, err, ErrCorrupt)
					require.Equal(t, p.key, record.Key())
				}
			}
			reopened.requireEmptied(t)
		})
	})
}
