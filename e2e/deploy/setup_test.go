package deploy

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	"github.com/genaivalidator/genaivalidatorprocessor/e2e/internal/harness"
)

const (
	loopback     = "127.0.0.1"
	ingestToken  = "token-of-senders"
	replicaToken = "token-of-balancers"

	// shortWaits and longWaits are overlays, for tests that await a release and
	// for tests that need spans to stay held.
	shortWaits = "processors::gen_ai_validator::decision_wait: 200ms"
	longWaits  = "processors::gen_ai_validator: {decision_wait: 1h, decision_wait_after_root_received: 1h}"
	// shortSamplerWait is an overlay for tail-sampling.yaml.
	shortSamplerWait = "processors::tail_sampling::decision_wait: 1s"
)

// processorConfigs names the configurations that have the validator.
var processorConfigs = []string{"sidecar", "gateway", "multi-tenant", "tail-sampling", "two-backends", "replica"}

// tokenByConfig names the configurations that listen on a network, with the token that each takes.
var tokenByConfig = map[string]string{
	"gateway": ingestToken, "multi-tenant": ingestToken, "tail-sampling": ingestToken, "two-backends": ingestToken,
	"balancer": ingestToken, "replica": replicaToken,
}

type variables = map[string]string

// certificate is self-signed, so its file is also the CA's.
type certificate struct {
	file, keyFile string
	client        *tls.Config
}

func newCertificate(t *testing.T, host string) certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	template.Subject.CommonName = host
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)

	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(certPEM))
	return certificate{
		file:    writeFile(t, "tls.crt", certPEM),
		keyFile: writeFile(t, "tls.key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
		client:  &tls.Config{RootCAs: roots},
	}
}

func writeFile(t *testing.T, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

// shippedCollector is a Collector that runs a file of deploy/collector.
type shippedCollector struct {
	*harness.Collector
	name        string
	health      string
	certificate certificate
	client      *http.Client
}

// newShippedCollector prepares a Collector with a certificate, tokens, and every
// listener on loopback. env adds to these, or replaces them.
func newShippedCollector(t *testing.T, name string, env variables, overlays ...string) *shippedCollector {
	t.Helper()
	s := &shippedCollector{name: name, health: harness.FindFreeAddress(t), certificate: newCertificate(t, loopback)}
	s.client = &http.Client{Timeout: harness.Timeout, Transport: &http.Transport{TLSClientConfig: s.certificate.client}}
	t.Cleanup(s.client.CloseIdleConnections)
	all := variables{
		"TLS_CERT_FILE": s.certificate.file, "TLS_KEY_FILE": s.certificate.keyFile,
		"INGEST_TOKEN": ingestToken, "REPLICA_TOKEN": replicaToken,
		"HEALTH_LISTEN": s.health, "METRICS_HOST": loopback, "METRICS_PORT": "$METRICS_PORT",
		"STORAGE_DIR": "$DIR/storage",
		// Nothing listens here, unless env says otherwise.
		"REDIS_ENDPOINT": harness.FindFreeAddress(t), "SECOND_BACKEND_ENDPOINT": harness.FindFreeAddress(t), "SECOND_BACKEND_INSECURE": "true",
	}
	maps.Copy(all, env)
	s.Collector = harness.NewCollector(t, harness.Options{
		Files: []string{harness.Path("deploy/collector/" + name + ".yaml")}, Env: all, Overlays: overlays,
	})
	return s
}

func startShippedCollector(t *testing.T, name string, env variables, overlays ...string) *shippedCollector {
	t.Helper()
	s := newShippedCollector(t, name, env, overlays...)
	s.Start()
	return s
}

// newBackendVariables returns the variables that name a backend, together with more.
func newBackendVariables(backend *harness.Backend, more variables) variables {
	env := variables{"BACKEND_ENDPOINT": backend.Address, "BACKEND_INSECURE": "true"}
	maps.Copy(env, more)
	return env
}

// post sends one request over HTTPS with the token, and returns the status.
// Headers are pairs of name and value.
func (s *shippedCollector) post(traces ptrace.Traces, headers ...string) (status int, err error) {
	body, err := new(ptrace.ProtoMarshaler).MarshalTraces(traces)
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequest(http.MethodPost, "https://"+s.HTTP+"/v1/traces", bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/x-protobuf")
	request.Header.Set("Authorization", "Bearer "+ingestToken)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := s.client.Do(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

// send requires that a request is acknowledged.
func (s *shippedCollector) send(t *testing.T, traces ptrace.Traces, headers ...string) {
	t.Helper()
	status, err := s.post(traces, headers...)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, status)
}

// sendByGRPC is send for any configuration, also one without HTTPS or with another token.
func (s *shippedCollector) sendByGRPC(t *testing.T, traces ptrace.Traces) {
	t.Helper()
	if token, needed := tokenByConfig[s.name]; needed {
		require.NoError(t, s.export(t, traces, "authorization", "Bearer "+token))
	} else {
		harness.NewSender(t, s.GRPC).Send(traces)
	}
}

func (s *shippedCollector) waitUntilHealthy(t *testing.T) {
	t.Helper()
	harness.WaitUntil(t, "the health check to pass", func() bool {
		response, err := s.client.Get("http://" + s.health)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
}

// export sends one request over gRPC with TLS, and with only the given headers.
func (s *shippedCollector) export(t *testing.T, traces ptrace.Traces, headers ...string) error {
	t.Helper()
	connection, err := grpc.NewClient(s.GRPC, grpc.WithTransportCredentials(credentials.NewTLS(s.certificate.client)))
	require.NoError(t, err)
	defer func() { require.NoError(t, connection.Close()) }()
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(t.Context(), headers...), harness.Timeout)
	defer cancel()
	_, err = ptraceotlp.NewGRPCClient(connection).Export(ctx, ptraceotlp.NewExportRequestFromTraces(traces))
	return err
}
