package match

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlspan"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/ottlfuncs"
	"go.opentelemetry.io/collector/component"
	"go.uber.org/zap"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/setting"
)

type spanContext = *ottlspan.TransformContext

// A condition is an OTTL condition that can only read a span. It is safe for concurrent use.
type condition struct{ parsed *ottl.Condition[spanContext] }

// A condition must give the same result in the processor, after a restart and in the command. So
// nondeterministic functions are excluded, as are otelcol paths, which read the request's metadata.
var (
	nondeterministicFunctions = []string{"Now", "UUID", "UUIDv7"}
	pathContexts              = []string{"span", "resource", "scope", "instrumentation_scope"}
)

// Check adds a problem for each rule whose condition doesn't parse.
func Check(rules map[string]policy.CustomRuleConfig, problems *setting.Problems) {
	for _, id := range slices.Sorted(maps.Keys(rules)) {
		if _, err := parseCondition(rules[id].Condition); err != nil {
			problems.Addf("custom_rules::"+id+"::condition", "%v", err)
		}
	}
}

func parseCondition(text string) (condition, error) {
	if strings.TrimSpace(text) == "" {
		return condition{}, errors.New(`is missing; use an OTTL condition, such as span.attributes["key"] == nil`)
	}
	functions := ottlfuncs.StandardConverters[spanContext]()
	// StandardConverters also includes editors, such as append. Their names start in lower case.
	maps.DeleteFunc(functions, func(name string, _ ottl.Factory[spanContext]) bool {
		return unicode.IsLower(rune(name[0])) || slices.Contains(nondeterministicFunctions, name)
	})
	isRoot := ottlfuncs.NewIsRootSpanFactory()
	functions[isRoot.Name()] = isRoot
	// OTTL's log messages can contain a span's attributes, so they are discarded.
	parser, err := ottlspan.NewParser(functions, component.TelemetrySettings{Logger: zap.NewNop()}, ottl.WithPathContextNames[spanContext](pathContexts))
	if err != nil {
		return condition{}, err
	}
	parsed, err := parser.ParseCondition(text)
	return condition{parsed}, err
}

// eval returns no error value, since OTTL's errors quote attribute values.
func (c condition) eval(span spanContext) (matched, failed bool) {
	defer func() {
		if recover() != nil {
			matched, failed = false, true
		}
	}()
	matched, err := c.parsed.Eval(context.Background(), span)
	return matched && err == nil, err != nil
}
