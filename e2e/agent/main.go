// Command agent is the sample agent of docs/getting-started.md. It calls no model:
// it exports the spans of one run over OTLP, as an instrumented agent would.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

func main() {
	endpoint := flag.String("endpoint", "", "the host and port for OTLP/gRPC; by default, the OTEL_ variables apply")
	fixed := flag.Bool("fixed", false, "wait for the tool before ending the run")
	flag.BoolVar(fixed, "mended", false, "an alias of -fixed")
	flag.Parse()
	log.SetFlags(0)
	if err := exportRun(context.Background(), *endpoint, *fixed); err != nil {
		log.Fatal("agent: ", err)
	}
}

// newExporter returns a gRPC exporter, unless OTEL_EXPORTER_OTLP_PROTOCOL selects HTTP.
func newExporter(ctx context.Context, endpoint string) (sdktrace.SpanExporter, error) {
	if endpoint != "" {
		return otlptracegrpc.New(ctx, otlptracegrpc.WithEndpoint(endpoint), otlptracegrpc.WithInsecure())
	}
	if strings.HasPrefix(os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL"), "http/") {
		return otlptracehttp.New(ctx, otlptracehttp.WithInsecure())
	}
	return otlptracegrpc.New(ctx, otlptracegrpc.WithInsecure())
}

func exportRun(ctx context.Context, endpoint string, fixed bool) error {
	exporter, err := newExporter(ctx, endpoint)
	if err != nil {
		return err
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter),
		sdktrace.WithResource(resource.NewSchemaless(attribute.String("service.name", "shop"))))
	id := runAgent(ctx, provider.Tracer("shop"), fixed)
	if err := errors.Join(provider.ForceFlush(ctx), provider.Shutdown(ctx)); err != nil {
		return err
	}
	fmt.Println("Sent trace", id)
	return nil
}

// runAgent handles one request, and returns once all of its spans have ended.
func runAgent(ctx context.Context, tracer trace.Tracer, fixed bool) trace.TraceID {
	ctx, agent := startSpan(ctx, tracer, "invoke_agent", "support", attribute.String("gen_ai.agent.name", "support"))

	_, chat := startSpan(ctx, tracer, "chat", "gpt-4o-mini",
		attribute.String("gen_ai.request.model", "gpt-4o-mini"),
		attribute.Int("gen_ai.usage.input_tokens", 1000),
		attribute.Int("gen_ai.usage.output_tokens", 100))
	time.Sleep(100 * time.Millisecond)
	chat.End()

	_, tool := startSpan(ctx, tracer, "execute_tool", "send_receipt", attribute.String("gen_ai.tool.name", "send_receipt"))
	var tools sync.WaitGroup
	defer tools.Wait()
	tools.Go(func() {
		time.Sleep(500 * time.Millisecond)
		tool.End()
	})

	if fixed {
		tools.Wait()
	}
	agent.End()
	return agent.SpanContext().TraceID()
}

func startSpan(ctx context.Context, tracer trace.Tracer, operation, name string, attributes ...attribute.KeyValue) (context.Context, trace.Span) {
	attributes = append(attributes, attribute.String("gen_ai.operation.name", operation))
	return tracer.Start(ctx, operation+" "+name, trace.WithAttributes(attributes...))
}
