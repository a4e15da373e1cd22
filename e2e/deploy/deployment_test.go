package deploy

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"sigs.k8s.io/yaml"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

// shortRetries is a setting for overlayInstances.
const shortRetries = "retry_on_failure: {initial_interval: 100ms, max_interval: 200ms}"

// overlayInstances returns an overlay that applies setting, a YAML key with its
// value, to every instance of the processor in the named configuration.
func overlayInstances(t *testing.T, name, setting string) string {
	t.Helper()
	var config struct{ Processors map[string]any }
	require.NoError(t, yaml.Unmarshal(readFile(t, harness.Path("deploy/collector/"+name+".yaml")), &config))
	var overlay strings.Builder
	for id := range config.Processors {
		if strings.HasPrefix(id, "gen_ai_validator") {
			fmt.Fprintf(&overlay, "processors::%s::%s\n", id, setting)
		}
	}
	return overlay.String()
}

// runConcurrently runs one subtest per name, all at once. t.Parallel would run only
// one per core, although these subtests mostly wait.
func runConcurrently(t *testing.T, names []string, test func(t *testing.T, name string)) {
	t.Helper()
	var subtests sync.WaitGroup
	for _, name := range names {
		subtests.Go(func() { t.Run(name, func(t *testing.T) { test(t, name) }) })
	}
	subtests.Wait()
}

// deploymentNames lists the arguments of startDeployment.
var deploymentNames = append(slices.Clone(processorConfigs), "balancer")

// deployment is a shipped configuration with a client for its OTLP/gRPC receiver.
type deployment struct {
	// collector runs the processor. Behind a balancer, it is the replica.
	collector *shippedCollector
	// secondBackend accepts everything. Only two-backends.yaml exports to it.
	secondBackend *harness.Backend

	client ptraceotlp.GRPCClient
	token  string
}

// startDeployment starts the named configuration with short decision waits and a
// sampling rate of 100%, and applies settings to each instance of the processor.
// The name "balancer" starts balancer.yaml in front of replica.yaml.
func startDeployment(t *testing.T, name, backendAddress string, settings ...string) *deployment {
	t.Helper()
	if name == "balancer" {
		d := startDeployment(t, "replica", backendAddress, settings...)
		d.connectTo(t, startBalancer(t, d.collector))
		return d
	}
	overlays := []string{shortWaits}
	if name == "tail-sampling" {
		overlays = append(overlays, shortSamplerWait)
	}
	for _, setting := range settings {
		overlays = append(overlays, overlayInstances(t, name, setting))
	}
	d := &deployment{secondBackend: harness.StartBackend(t)}
	d.collector = startShippedCollector(t, name, variables{
		"BACKEND_ENDPOINT": backendAddress, "BACKEND_INSECURE": "true",
		"SECOND_BACKEND_ENDPOINT": d.secondBackend.Address, "SAMPLING_PERCENTAGE": "100",
	}, overlays...)
	d.connectTo(t, d.collector)
	return d
}

func startBalancer(t *testing.T, replica *shippedCollector) *shippedCollector {
	t.Helper()
	return startShippedCollector(t, "balancer", variables{
		"REPLICA_HOSTNAME": loopback, "REPLICA_PORT": strings.TrimPrefix(replica.GRPC, loopback+":"), "REPLICA_CA_FILE": replica.certificate.file,
	})
}

func (d *deployment) connectTo(t *testing.T, receiver *shippedCollector) {
	t.Helper()
	d.token = tokenByConfig[receiver.name]
	transport := insecure.NewCredentials()
	if d.token != "" {
		transport = credentials.NewTLS(receiver.certificate.client)
	}
	connection, err := grpc.NewClient(receiver.GRPC, grpc.WithTransportCredentials(transport))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, connection.Close()) })
	d.client = ptraceotlp.NewGRPCClient(connection)
}

// exportWithRetries retries request while it fails with Unavailable, as an SDK does,
// for at most harness.Timeout. headers are pairs of name and value.
func (d *deployment) exportWithRetries(ctx context.Context, request ptrace.Traces, headers ...string) error {
	ctx, cancel := context.WithTimeout(ctx, harness.Timeout)
	defer cancel()
	ctx = metadata.AppendToOutgoingContext(ctx, append(headers, "authorization", "Bearer "+d.token)...)
	for {
		_, err := d.client.Export(ctx, ptraceotlp.NewExportRequestFromTraces(request), grpc.WaitForReady(true))
		if status.Code(err) != codes.Unavailable {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// sendRequest requires that exportWithRetries succeeds, and returns request.
func (d *deployment) sendRequest(t *testing.T, request ptrace.Traces, headers ...string) ptrace.Traces {
	t.Helper()
	require.NoError(t, d.exportWithRetries(t.Context(), request, headers...))
	return request
}

// sumMetric sums a metric of the processor over its instances.
func (d *deployment) sumMetric(name string, labels ...string) int {
	return d.collector.Metrics().SumValidator(name, labels...)
}

// waitUntilDrained waits until no instance of the processor holds a span.
func (d *deployment) waitUntilDrained(t *testing.T) {
	t.Helper()
	harness.WaitUntil(t, "held_spans to be 0", func() bool { return d.sumMetric("held_spans") == 0 })
}

// exportHandler handles an OTLP request. It passes it to backend to accept it.
type exportHandler func(ctx context.Context, request ptraceotlp.ExportRequest, backend *harness.Backend) (ptraceotlp.ExportResponse, error)

type backendProxy struct {
	ptraceotlp.UnimplementedGRPCServer
	backend *harness.Backend
	handler exportHandler
}

func (p *backendProxy) Export(ctx context.Context, request ptraceotlp.ExportRequest) (ptraceotlp.ExportResponse, error) {
	return p.handler(ctx, request, p.backend)
}

// startBackendProxy serves handler at address, in front of a new backend. Unlike
// the argument of Backend.Refuse, handler can read headers, block, and set the response.
func startBackendProxy(t *testing.T, handler exportHandler) (backend *harness.Backend, address string) {
	t.Helper()
	backend = harness.StartBackend(t)
	address = harness.FindFreeAddress(t)
	listener, err := net.Listen("tcp", address)
	require.NoError(t, err)
	server := grpc.NewServer()
	ptraceotlp.RegisterGRPCServer(server, &backendProxy{backend: backend, handler: handler})
	go func() { _ = server.Serve(listener) }() // Serve returns when Stop is called.
	t.Cleanup(server.Stop)
	return backend, address
}
