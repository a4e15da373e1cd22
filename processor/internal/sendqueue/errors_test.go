package sendqueue

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/resourcescope"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/streamtest"
)

const tr tracetest.Trace = 1

var (
	errBusy     = errors.New("busy")
	errRejected = consumererror.NewPermanent(errors.New("rejected"))
)

// packItems packs spans of one trace, with empty decisions.
func packItems(scopes *resourcescope.Table, spans ...tracetest.Span) []*Item {
	held, _ := streamtest.EncodeSpans(scopes, spans...)
	return new(Packer).Pack(nil, &Release{Trace: spans[0].TraceID(), Spans: streamtest.NewSpans(held), Decision: func(int) (*record.Decision, []byte) { return new(record.Decision), pack.Empty(nil) }}, nil)
}

func listSpans(items []*Item) []*span {
	b := batch{items: items}
	b.listSpans()
	return b.spans
}

func newSpans(names ...string) (spans []tracetest.Span) {
	for _, name := range names {
		spans = append(spans, tr.Other(name, "", 0, 9))
	}
	return spans
}

func TestEachSpanGetsItsPartOfAnError(t *testing.T) {
	only := func(err error, names ...string) error {
		return consumererror.NewTraces(err, tracetest.Request(newSpans(names...)...))
	}
	for name, c := range map[string]struct {
		err      error
		expected []result
	}{
		"none":                            {nil, []result{accepted, accepted, accepted}},
		"plain":                           {errBusy, []result{retryable, retryable, retryable}},
		"permanent, wrapped":              {fmt.Errorf("exporter: %w", errRejected), []result{rejected, rejected, rejected}},
		"busy beside permanent":           {fmt.Errorf("fan-out: %w", errors.Join(errRejected, errBusy)), []result{retryable, retryable, retryable}},
		"permanent around a join":         {consumererror.NewPermanent(errors.Join(errBusy, errBusy)), []result{rejected, rejected, rejected}},
		"a part":                          {only(errBusy, "b"), []result{accepted, retryable, accepted}},
		"a part that is permanent":        {only(errRejected, "b"), []result{accepted, rejected, accepted}},
		"permanent around a part":         {consumererror.NewPermanent(only(errBusy, "c")), []result{accepted, accepted, rejected}},
		"parts that overlap":              {errors.Join(only(errBusy, "b"), only(errRejected, "a", "b")), []result{rejected, retryable, accepted}},
		"a part with ids that are others": {only(errBusy, "a", "changed"), []result{retryable, retryable, retryable}},
		"an empty part":                   {only(errBusy), []result{retryable, retryable, retryable}},
		"a part without data":             {consumererror.NewTraces(errBusy, ptrace.Traces{}), []result{retryable, retryable, retryable}},
	} {
		spans := listSpans(packItems(new(resourcescope.Table), newSpans("a", "b", "c")...))
		setResults(spans, c.err)
		assert.Equal(t, c.expected, []result{spans[0].result, spans[1].result, spans[2].result}, name)
		assert.Equal(t, slices.Contains(c.expected, retryable), IsRetryable(c.err), name)
	}
}
