package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
)

// sdkAgent writes an agent's spans with the OpenTelemetry Go SDK.
type sdkAgent struct{ trace.Tracer }

func (a sdkAgent) startOperation(ctx context.Context, operation string, attributes ...attribute.KeyValue) (context.Context, trace.Span) {
	return a.Start(ctx, operation, trace.WithAttributes(append(attributes, attribute.String("gen_ai.operation.name", operation))...))
}

// requestTool records a model call that asks for a tool, and returns the call's context.
func (a sdkAgent) requestTool(ctx context.Context, callID string) context.Context {
	ctx, span := a.startOperation(ctx, "chat",
		attribute.String("gen_ai.output.messages", fmt.Sprintf(`[{"role":"assistant","parts":[{"type":"tool_call","id":%q,"name":"search"}]}]`, callID)),
		attribute.Int("gen_ai.usage.input_tokens", 100), attribute.Int("gen_ai.usage.output_tokens", 20))
	span.End()
	return ctx
}

func (a sdkAgent) startTool(ctx context.Context, callID string) trace.Span {
	_, span := a.startOperation(ctx, "execute_tool", attribute.String("gen_ai.tool.name", "search"), attribute.String("gen_ai.tool.call.id", callID))
	return span
}

func TestGoSDK(t *testing.T) {
	t.Parallel()
	_, collector, backend := startPipeline(t, longDecisionWait)
	exporter, err := otlptracegrpc.New(t.Context(), otlptracegrpc.WithEndpoint(collector.GRPC), otlptracegrpc.WithInsecure())
	require.NoError(t, err)
	provider := sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter), sdktrace.WithSampler(sdktrace.AlwaysSample()))
	agent := sdkAgent{provider.Tracer("agent")}
	id := func(span trace.Span) string { return span.SpanContext().SpanID().String() }

	ctx, healthy := agent.startOperation(t.Context(), "invoke_agent")
	agent.startTool(agent.requestTool(ctx, "call_Hq3vX81mZp0aLw"), "call_Hq3vX81mZp0aLw").End()
	healthy.End()

	ctx, outlivedAgent := agent.startOperation(t.Context(), "invoke_agent")
	outlivingTool := agent.startTool(agent.requestTool(ctx, "call_Tn7cR42kYb9eUs"), "call_Tn7cR42kYb9eUs")
	outlivedAgent.End()
	outlivingTool.End(trace.WithTimestamp(time.Now().Add(time.Second)))

	ctx, orphanIssuer := agent.startOperation(t.Context(), "invoke_agent")
	agent.requestTool(ctx, "call_Gd5jW60fNx2oKi")
	orphan := agent.startTool(t.Context(), "call_Gd5jW60fNx2oKi")
	orphan.End()
	orphanIssuer.End()

	ctx, retrying := agent.startOperation(t.Context(), "invoke_agent")
	firstTurn := agent.requestTool(ctx, "call_Bz8uM13sQe6yVr")
	agent.startTool(firstTurn, "call_Bz8uM13sQe6yVr").End()
	agent.requestTool(ctx, "call_Pf4lC97hDt5gJa")
	misplaced := agent.startTool(firstTurn, "call_Pf4lC97hDt5gJa")
	misplaced.End()
	retrying.End()

	ctx, lateUsageAgent := agent.startOperation(t.Context(), "invoke_agent")
	early := agent.startTool(ctx, "call_Ew2iS58nOv3xAc")
	lateUsageAgent.AddEvent("usage", trace.WithAttributes(attribute.Int("gen_ai.usage.input_tokens", 100), attribute.Int("gen_ai.usage.output_tokens", 20)))
	early.End(trace.WithTimestamp(time.Now().Add(time.Second)))
	lateUsageAgent.End(trace.WithTimestamp(time.Now().Add(2 * time.Second)))

	require.NoError(t, provider.Shutdown(t.Context()))
	waitUntilDrained(t, collector)

	assert.ElementsMatch(t, []corpus.Finding{
		{Rule: "tool_outlives_agent", Level: "violation", Span: id(outlivingTool)},
		{Rule: "orphaned_tool", Level: "violation", Span: id(orphan), IssuerTrace: orphanIssuer.SpanContext().TraceID().String()},
		{Rule: "tool_wrong_parent", Level: "violation", Span: id(misplaced)},
		{Rule: "usage_ordering", Level: "violation", Span: id(early)},
	}, listFindings(backend.Traces()...))
	assert.Equal(t, corpus.Tokens{Input: 600, Output: 120}, corpus.Read(backend.Traces(), nil).Tokens)
	assert.Equal(t, "clean", getAnnotation(findSpan(t, backend, id(healthy)), "verdict"))
	assert.Equal(t, "faulty", getAnnotation(findSpan(t, backend, id(outlivedAgent)), "verdict"))
}
