// Package contender holds the processors that are compared, with the settings
// that they get both in process and in the Collector.
package contender

import (
	"context"
	"runtime"
	"time"

	"github.com/open-telemetry/opentelemetry-collector-contrib/processor/groupbytraceprocessor"
	"github.com/open-telemetry/opentelemetry-collector-contrib/processor/tailsamplingprocessor"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/processor"

	"github.com/genaivalidator/genaivalidatorprocessor"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/workload"
)

// A Kind is a processor's type in a Collector's configuration.
type Kind string

// The contenders. Baseline forwards each request unchanged.
const (
	Baseline     Kind = "floor"
	TailSampling Kind = "tail_sampling"
	GroupByTrace Kind = "groupbytrace"
	Validator    Kind = "gen_ai_validator"
)

// Kinds lists the contenders.
var Kinds = []Kind{Baseline, TailSampling, GroupByTrace, Validator}

// StorageID and RedisID name the storage extensions.
const (
	StorageID = "file_storage"
	RedisID   = "redis_storage"
)

// A Setup is a contender and its settings.
type Setup struct {
	Kind Kind
	// DecisionWait is how long a trace is held, whether or not it looks complete.
	DecisionWait time.Duration
	// NumTraces is the num_traces of tail_sampling and groupbytrace.
	NumTraces int

	// The remaining fields apply to the validator. Zero values keep its defaults.
	MemoryLimitMiB int
	Hold           string
	CustomRules    bool
	// NoHashing turns tool_call_loop off, so that no argument or result is hashed.
	NoHashing bool
	// Records adds a logs pipeline, and attributes to the run records.
	Records bool
	// LogsInput adds a logs pipeline, also to the baseline. Without Records it emits none.
	LogsInput bool
	// Mappings reads the keys of [workload.Mapped].
	Mappings      bool
	QueueOnly     bool
	StorageDir    string
	RedisEndpoint string
}

// Factory returns the contender's public factory.
func (s Setup) Factory() processor.Factory {
	switch s.Kind {
	case TailSampling:
		return tailsamplingprocessor.NewFactory()
	case GroupByTrace:
		return groupbytraceprocessor.NewFactory()
	case Validator:
		return genaivalidatorprocessor.NewFactory()
	default:
		return processor.NewFactory(component.MustNewType(string(Baseline)),
			func() component.Config { return &struct{}{} },
			processor.WithTraces(newPassThrough, component.StabilityLevelDevelopment),
			processor.WithLogs(newLogsPassThrough, component.StabilityLevelDevelopment))
	}
}

// Settings returns what a user would write under the processor's name.
func (s Setup) Settings() map[string]any {
	wait, cores := s.DecisionWait.String(), runtime.GOMAXPROCS(0)
	switch s.Kind {
	case TailSampling:
		return map[string]any{
			"decision_wait": wait,
			"num_traces":    s.NumTraces,
			"num_shards":    cores,
			"policies":      []any{map[string]any{"name": "all", "type": "always_sample"}},
			// Its manual asks for caches ten times the size of num_traces.
			"decision_cache": map[string]any{"sampled_cache_size": 10 * s.NumTraces, "non_sampled_cache_size": 10 * s.NumTraces},
		}
	case GroupByTrace:
		return map[string]any{"wait_duration": wait, "num_traces": s.NumTraces, "num_workers": cores}
	case Validator:
		return s.validatorSettings(wait)
	default:
		return nil
	}
}

func (s Setup) validatorSettings(wait string) map[string]any {
	if s.QueueOnly {
		return map[string]any{"queue_only": true}
	}
	settings := map[string]any{"decision_wait": wait, "decision_wait_after_root_received": wait}
	models := map[string]any{}
	for _, name := range workload.Models {
		models[name] = map[string]any{"input": 3, "output": 15, "cache_read": 0.3}
	}
	settings["prices"] = map[string]any{"models": models}
	if s.MemoryLimitMiB != 0 {
		settings["memory_limit_mib"] = s.MemoryLimitMiB
	}
	if s.CustomRules {
		settings["custom_rules"] = buildCustomRules()
	}
	if s.NoHashing {
		settings["rules"] = map[string]any{"tool_call_loop": map[string]any{"level": "off"}}
	}
	if s.Records {
		// One is on the parent of a run's span, and the other on its resource.
		settings["records"] = map[string]any{"attributes": []any{"http.route", "deployment.environment.name"}}
	} else if s.LogsInput {
		settings["records"] = map[string]any{"runs": false, "findings": false}
	}
	if s.Mappings {
		settings["mappings"] = workload.TargetByKey
		settings["value_mappings"] = map[string]any{"gen_ai.operation.name": workload.OperationByKind}
	}
	if s.Hold != "" {
		settings["hold"] = s.Hold
	}
	if s.StorageDir != "" {
		settings["storage"] = StorageID
	}
	if s.RedisEndpoint != "" {
		settings["correlation"] = map[string]any{"storage": RedisID}
	}
	return settings
}

// StorageSettings returns the settings of the storage extension.
func (s Setup) StorageSettings() map[string]any {
	return map[string]any{"directory": s.StorageDir, "fsync": false, "compaction": map[string]any{"directory": s.StorageDir}}
}

type passThrough struct {
	component.StartFunc
	component.ShutdownFunc
	consumer.Traces
}

func newPassThrough(_ context.Context, _ processor.Settings, _ component.Config, next consumer.Traces) (processor.Traces, error) {
	return passThrough{Traces: next}, nil
}

type logsPassThrough struct {
	component.StartFunc
	component.ShutdownFunc
	consumer.Logs
}

func newLogsPassThrough(_ context.Context, _ processor.Settings, _ component.Config, next consumer.Logs) (processor.Logs, error) {
	return logsPassThrough{Logs: next}, nil
}
