package workload

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// epoch is when the first trace starts.
var epoch = time.Date(2026, time.June, 1, 12, 0, 0, 0, time.UTC)

// senders describes services that export round-robin. Each has several open traces, so a request holds
// spans of many traces, and a trace arrives in several requests.
type senders struct {
	services, openTraces, requestSpans int
	// hasMinimalResource leaves service.name as the only resource attribute.
	hasMinimalResource bool
}

type service struct {
	resource pcommon.Resource
	open     []*trace
}

func newRandom() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func (s senders) newGenerator(build func(*trace)) func(int) iter.Seq2[ptrace.Traces, error] {
	return func(spans int) iter.Seq2[ptrace.Traces, error] {
		return func(yield func(ptrace.Traces, error) bool) {
			random := newRandom()
			services := make([]service, s.services)
			for i := range services {
				services[i].resource = newResource(i, random)
				if s.hasMinimalResource {
					services[i].resource.Attributes().RemoveIf(func(key string, _ pcommon.Value) bool { return key != "service.name" })
				}
			}
			for turn, built, sent := 0, 0, 0; sent < max(built, spans); turn++ {
				sender := &services[turn%len(services)]
				request := newRequest(sender.resource)
				for range s.requestSpans {
					for len(sender.open) < s.openTraces && built < spans {
						t := newTrace(random, turn%len(services), epoch.Add(time.Duration(built)*30*time.Microsecond))
						build(t)
						built += len(t.ended)
						sender.open = append(sender.open, t)
					}
					if len(sender.open) == 0 {
						break
					}
					sender.exportOne(random, request)
					sent++
				}
				if request.SpanCount() > 0 && !yield(request, nil) {
					return
				}
			}
		}
	}
}

// exportOne moves the next span of any open trace to the request.
func (s *service) exportOne(random *rand.Rand, request ptrace.Traces) {
	i := random.IntN(len(s.open))
	t := s.open[i]
	t.ended[0].MoveTo(getOrAddScope(request, t.scope).Spans().AppendEmpty())
	t.ended = t.ended[1:]
	if len(t.ended) == 0 {
		s.open = slices.Delete(s.open, i, i+1)
	}
}

func newRequest(resource pcommon.Resource) ptrace.Traces {
	request := ptrace.NewTraces()
	resource.CopyTo(request.ResourceSpans().AppendEmpty().Resource())
	return request
}

func getOrAddScope(request ptrace.Traces, name string) ptrace.ScopeSpans {
	scopes := request.ResourceSpans().At(0).ScopeSpans()
	for _, scope := range scopes.All() {
		if scope.Scope().Name() == name {
			return scope
		}
	}
	scope := scopes.AppendEmpty()
	scope.Scope().SetName(name)
	scope.Scope().SetVersion("1.4.0")
	return scope
}

func newResource(number int, random *rand.Rand) pcommon.Resource {
	resource := pcommon.NewResource()
	attributes := resource.Attributes()
	attributes.PutStr("service.name", fmt.Sprintf("assistant-%d", number))
	attributes.PutStr("service.version", "2.17.0")
	attributes.PutStr("service.instance.id", generateID(random, "", 32))
	attributes.PutStr("deployment.environment.name", "production")
	attributes.PutStr("k8s.pod.name", generateID(random, "assistant-", 15))
	attributes.PutStr("telemetry.sdk.name", "opentelemetry")
	attributes.PutStr("telemetry.sdk.language", "python")
	attributes.PutStr("telemetry.sdk.version", "1.39.0")
	return resource
}
