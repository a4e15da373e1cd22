package processor_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

func TestManySenders(t *testing.T) {
	const senders, runs = 16, 40
	for _, yaml := range []string{"num_shards: 1", "num_shards: 8, storage: store", "num_shards: 3, memory_limit_mib: 2", "num_shards: 8, hold: gen_ai"} {
		runWithFakeClock(t, yaml, func(t *testing.T) {
			r := startProcessor(t, yaml+", decision_wait: 2s, metadata_keys: [x-tenant]", newFakeStorage())
			var sending sync.WaitGroup
			var mu sync.Mutex
			var spans, tokens int
			for sender := range senders {
				sending.Go(func() {
					random := rand.New(rand.NewPCG(uint64(sender), 9))
					for i := range runs {
						run := tracetest.Generate(random, tracetest.Trace(1+sender*runs+i), i%5 == 0)
						run.Spans[0].Set("prompt", generateRandomText(random, 5000))
						for rest := run.Spans; len(rest) > 0; {
							size := 1 + random.IntN(len(rest))
							if err := r.consumeAs(fmt.Sprint(sender%3), tracetest.Request(rest[:size]...)); err != nil {
								t.Error(err)
								return
							}
							rest = rest[size:]
						}
						mu.Lock()
						spans += len(run.Spans)
						tokens += int(run.Input)
						mu.Unlock()
						<-time.After(time.Duration(random.IntN(3)) * 100 * time.Millisecond)
						r.sumMetric("held_bytes")
					}
				})
			}
			sending.Wait()
			r.stop()
			assert.Len(t, r.listSpanNames(), spans)
			assert.Equal(t, tokens, r.sumMetric("tokens_counted", "type=input"))
			assert.Equal(t, spans, r.sumMetric("spans_received"))
		})
	}
}

func TestResultsDoNotDependOnTheNumberOfShards(t *testing.T) {
	var stream []ptrace.Traces
	for i, c := range corpus.Cases(t, "*") {
		if i%selectSize(1, 4) == 0 {
			stream = append(stream, c.Requests(t)...)
		}
	}
	for name, end := range map[string]func(*testProcessor){"after decision_wait": func(*testProcessor) { advanceClock(pastDecisionWait) }, "at shutdown": (*testProcessor).stop} {
		runWithFakeClock(t, name, func(t *testing.T) {
			var expected []string
			for _, shards := range []int{1, 2, 8} {
				r := startProcessor(t, fmt.Sprint("num_shards: ", shards))
				r.sendAll(stream...)
				end(r)
				if expected == nil {
					expected = encodeSpans(t, r.output()...)
				}
				actual := encodeSpans(t, r.output()...)
				for i := range expected {
					if !assert.Equal(t, expected[i], actual[i], "with %d shards", shards) {
						break
					}
				}
			}
		})
	}
}
