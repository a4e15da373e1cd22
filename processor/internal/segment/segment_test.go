package segment_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/resourcescope"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/segment"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/spancodec"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/streamtest"
)

type scopedRecord struct {
	scope *resourcescope.Entry
	span  spancodec.Record
}

func listRecords(spans *segment.Spans) (all []scopedRecord) {
	for scope, span := range spans.All() {
		all = append(all, scopedRecord{scope, span})
	}
	return all
}

func TestCompressionPreservesSpansAndMetadata(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var scopes resourcescope.Table
	var compressor segment.Compressor
	for range 30 {
		var held segment.Spans
		var expected []scopedRecord
		var metadata []byte
		sample := slices.Values([]*segment.List{&held.List})
		for range 1 + random.IntN(6) {
			spans := make([]tracetest.Span, 1+random.IntN(40))
			for i := range spans {
				// Prompts range from none to more than a segment.
				prompt := strings.Repeat(fmt.Sprintf("%08x", random.Uint32()), random.IntN(1<<random.IntN(17)))
				spans[i] = tracetest.Trace(1).Chat(fmt.Sprint(len(expected)+i), "", 0, 9).WithService(fmt.Sprint(random.IntN(30))).Set("prompt", prompt)
			}
			batch, _ := streamtest.EncodeSpans(&scopes, spans...)
			single := streamtest.NewSpans(batch)
			added := listRecords(single)
			require.Len(t, added, len(spans))
			for i := range spans {
				decoded := ptrace.NewSpan()
				new(spancodec.Reader).ReadSpan(added[i].span, decoded, 0)
				require.Equal(t, spans[i].Attributes().AsRaw(), decoded.Attributes().AsRaw())
			}
			expected = append(expected, added...)
			metadata = []byte(single.List.CopyMetadata(metadata))
			held.Append(&batch)
			if random.IntN(2) == 0 {
				before := held.Bytes()
				saved := compressor.Compress(&held.List, sample)
				require.Equal(t, before-saved, held.Bytes())
			}
			require.True(t, reflect.DeepEqual(expected, listRecords(&held)))
			require.Equal(t, string(metadata), held.List.CopyMetadata(nil))
			require.Len(t, expected, held.Count)
		}
	}
}

func TestCopyIsCompressedIfOriginalIs(t *testing.T) {
	const size = 50_000
	var compressor segment.Compressor
	batch, _ := streamtest.EncodeSpans(new(resourcescope.Table), tracetest.Trace(1).Chat("chat", "", 0, 9).Set("prompt", strings.Repeat("a", size)))
	original := streamtest.NewSpans(batch)
	expected := listRecords(original)
	for _, compressed := range []bool{false, true} {
		if compressed {
			compressor.Compress(&original.List, slices.Values([]*segment.List{}))
		}
		var builder segment.Builder
		builder.AddRecord(expected[0].span)
		copied := segment.Spans{List: builder.TakeList(), Scopes: original.Scopes}
		new(segment.Compressor).CompressLike(&copied.List, &original.List)
		assert.Equal(t, compressed, copied.Bytes() < size)
		assert.Equal(t, expected, listRecords(&copied))
	}
}

func TestLargeSpanGetsASegmentOfItsOwn(t *testing.T) {
	var builder segment.Builder
	for _, attributeCount := range []int{0, 0, 1000, 5, 5} {
		span := tracetest.Trace(1).Chat("chat", "", 0, 9)
		for i := range attributeCount {
			span.Set(fmt.Sprint(i), strings.Repeat("a", 200))
		}
		builder.AddSpan(span.Span, nil, nil)
	}
	var batch segment.Batch
	builder.MoveTo(&batch)
	require.Len(t, batch.Segments, 3)
	assert.Less(t, (&segment.Batch{Segments: batch.Segments[:1]}).Bytes(), 1<<10)
	assert.Less(t, (&segment.Batch{Segments: batch.Segments[2:]}).Bytes(), 4<<10)

	var empty segment.Batch
	builder.MoveTo(&empty)
	assert.Zero(t, empty)
}
