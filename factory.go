package genaivalidatorprocessor

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/processor"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/metadata"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/setting"
	validator "github.com/genaivalidator/genaivalidatorprocessor/processor"
)

// NewFactory returns the factory of the gen_ai_validator processor.
func NewFactory() processor.Factory {
	claims := new(validator.StorageClaims)
	instances := new(validator.Instances)
	createTraces := func(_ context.Context, set processor.Settings, cfg component.Config, next consumer.Traces) (processor.Traces, error) {
		config := cfg.(*Config)
		if err := config.Validate(); err != nil {
			return nil, err
		}
		return validator.New(set, config.options(claims, instances), next)
	}
	createLogs := func(_ context.Context, set processor.Settings, _ component.Config, next consumer.Logs) (processor.Logs, error) {
		return validator.NewLogs(set, instances, next), nil
	}
	return processor.NewFactory(metadata.Type, createDefaultConfig,
		processor.WithTraces(createTraces, metadata.TracesStability), processor.WithLogs(createLogs, metadata.LogsStability))
}

// queueOnlyWait is how long spans are held under queue_only, so that small requests share a batch.
const queueOnlyWait = 100 * time.Millisecond

func (c *Config) options(claims *validator.StorageClaims, instances *validator.Instances) *validator.Options {
	options := &validator.Options{
		Wait:            c.DecisionWait,
		ShortWait:       min(c.DecisionWaitAfterRootReceived, c.DecisionWait),
		MaxAge:          c.MaxTraceAge,
		LateWindow:      c.LateSpanWindow,
		RunTimeout:      c.RunTimeout,
		Shards:          c.NumShards,
		Retry:           c.RetryOnFailure,
		MemoryLimit:     c.MemoryLimitMiB << 20,
		ShutdownTimeout: c.ShutdownTimeout,
		Hold:            c.Hold,
		Evaluation:      c.Evaluation,
		Repairs:         policy.ParseRepairs("repair", c.Repair, new(setting.Problems)),
		Dimensions:      c.Metrics.Dimensions,
		Records:         c.Records.resolve(),
		FlushAtShutdown: c.Records.FlushAtShutdown,
		SharedIndex:     c.Correlation.Storage,
		Storage:         c.Storage,
		StorageClaims:   claims,
		Instances:       instances,
		TenantKeys:      c.MetadataKeys,
		MaxTenants:      c.MetadataCardinalityLimit,
	}
	if c.Correlation.Enabled {
		options.CorrelationWindow = c.Correlation.Window
	}
	if c.QueueOnly {
		options.QueueOnly = true
		options.Wait = queueOnlyWait
		options.ShortWait = queueOnlyWait
		options.MaxAge = queueOnlyWait
		options.LateWindow = 0
		options.CorrelationWindow = 0
		options.SharedIndex = nil
	}
	return options
}
