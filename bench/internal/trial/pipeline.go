package trial

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/open-telemetry/opentelemetry-collector-contrib/extension/storage/filestorage"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/extension"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/processor"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.uber.org/zap"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/contender"
	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/wire"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
)

// ballastBytes represents the rest of a Collector's heap. Without it the baseline would collect garbage
// constantly, and make every added cost look smaller.
const ballastBytes = 16 << 20

// A pipeline is a contender between an input that is decoded and a sink that encodes, like a receiver and
// an exporter.
type pipeline struct {
	input     *wire.Reader
	buffer    []byte
	processor processor.Traces
	// logs is the contender in a logs pipeline, or nil. recordCount is the number of records that it has emitted or forwarded.
	logs        processor.Logs
	recordCount atomic.Int64
	host        host
	delivered   wire.SpanCounter
	metrics     *sdkmetric.ManualReader
	ballast     []byte
	// initialHeap is the live heap before the contender was made.
	initialHeap int
	// maxLatency is the longest time from a request's scheduled send time to its response. It includes the
	// time for which the contender has kept its receiver from running.
	maxLatency time.Duration
}

// host provides extensions to a component.
type host map[component.ID]component.Component

func (h host) GetExtensions() map[component.ID]component.Component { return h }

func newPipeline(ctx context.Context, setup contender.Setup, input *wire.Reader) (*pipeline, error) {
	p := &pipeline{input: input, metrics: sdkmetric.NewManualReader(), ballast: make([]byte, ballastBytes)}
	telemetry := componenttest.NewNopTelemetrySettings()
	telemetry.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(p.metrics))
	logger, err := zap.NewProduction(zap.IncreaseLevel(zap.ErrorLevel))
	if err != nil {
		return nil, err
	}
	telemetry.Logger = logger
	if p.host, err = startStorage(ctx, setup, telemetry); err != nil {
		return nil, err
	}
	sink, err := consumer.NewTraces(p.export)
	if err != nil {
		return nil, err
	}
	factory := setup.Factory()
	config, err := buildConfig(factory, setup.Settings())
	if err != nil {
		return nil, err
	}
	p.initialHeap = tracetest.LiveHeap()
	set := processor.Settings{ID: component.NewID(factory.Type()), TelemetrySettings: telemetry}
	p.processor, err = factory.CreateTraces(ctx, set, config, sink)
	if err != nil || (!setup.Records && !setup.LogsInput) {
		return p, err
	}
	logsSink, err := consumer.NewLogs(p.exportLogs)
	if err != nil {
		return nil, err
	}
	p.logs, err = factory.CreateLogs(ctx, set, config, logsSink)
	return p, err
}

func (p *pipeline) start(ctx context.Context) error {
	if p.logs != nil {
		if err := p.logs.Start(ctx, p.host); err != nil {
			return err
		}
	}
	return p.processor.Start(ctx, p.host)
}

func startStorage(ctx context.Context, setup contender.Setup, telemetry component.TelemetrySettings) (host, error) {
	if setup.StorageDir == "" {
		return host{}, nil
	}
	factory, id := filestorage.NewFactory(), component.MustNewID(contender.StorageID)
	config, err := buildConfig(factory, setup.StorageSettings())
	if err != nil {
		return nil, err
	}
	storage, err := factory.Create(ctx, extension.Settings{ID: id, TelemetrySettings: telemetry}, config)
	if err != nil {
		return nil, err
	}
	return host{id: storage}, storage.Start(ctx, host{})
}

func buildConfig(factory component.Factory, settings map[string]any) (component.Config, error) {
	config := factory.CreateDefaultConfig()
	if err := confmap.NewFromStringMap(settings).Unmarshal(config); err != nil {
		return nil, err
	}
	return config, confmap.Validate(config)
}

func (p *pipeline) export(_ context.Context, traces ptrace.Traces) error {
	encoded, err := new(ptrace.ProtoMarshaler).MarshalTraces(traces)
	return errors.Join(err, p.delivered.Add(encoded))
}

func (p *pipeline) exportLogs(_ context.Context, logs plog.Logs) error {
	p.recordCount.Add(int64(logs.LogRecordCount()))
	_, err := new(plog.ProtoMarshaler).MarshalLogs(logs)
	return err
}

// sendUntil sends requests until their total span count reaches spans.
func (p *pipeline) sendUntil(ctx context.Context, spans int) (err error) {
	for p.sentCount() < spans {
		due := time.Now().Add(-p.input.Lag())
		if p.buffer, err = p.input.Next(p.buffer); err != nil {
			return fmt.Errorf("reading the input after %d spans: %w", p.sentCount(), err)
		}
		request, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(p.buffer)
		if err != nil {
			return err
		}
		if err := p.processor.ConsumeTraces(ctx, request); err != nil {
			return fmt.Errorf("a request was refused: %w", err)
		}
		p.maxLatency = max(p.maxLatency, time.Since(due))
		if err := p.sendLogs(ctx); err != nil {
			return err
		}
	}
	return nil
}

// sendLogs sends the log records that accompany the last request, if there are any.
func (p *pipeline) sendLogs(ctx context.Context) error {
	if len(p.input.Logs) == 0 {
		return nil
	}
	logs, err := new(plog.ProtoUnmarshaler).UnmarshalLogs(p.input.Logs)
	if err != nil {
		return err
	}
	return p.logs.ConsumeLogs(ctx, logs)
}

// bufferSpans sends spans, and fails if any of them has been delivered.
func (p *pipeline) bufferSpans(ctx context.Context, spans int) error {
	if err := p.sendUntil(ctx, spans); err != nil {
		return err
	}
	// tail_sampling and groupbytrace ingest spans asynchronously.
	time.Sleep(500 * time.Millisecond)
	if deliveredCount := p.delivered.Spans(); deliveredCount > 0 {
		return fmt.Errorf("%d of %d spans were released early", deliveredCount, p.sentCount())
	}
	return nil
}

func (p *pipeline) sentCount() int { return p.input.Sent.Spans() }

// flush shuts the contender down, and fails unless exactly the spans in sent have been delivered.
func (p *pipeline) flush(ctx context.Context, sent wire.Checksum) error {
	if err := p.processor.Shutdown(ctx); err != nil {
		return err
	}
	if p.logs != nil {
		if err := p.logs.Shutdown(ctx); err != nil {
			return err
		}
	}
	return p.delivered.WaitFor(sent)
}
