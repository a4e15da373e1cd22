package receiver

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	grpcgzip "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/input"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/sample"
)

// A testServer records what it receives. Its fields may be read after Close.
type testServer struct {
	*Server
	address                   string
	spanCount, logRecordCount int
	notices                   []string
}

func startTestServer(t *testing.T) *testServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s := &testServer{address: listener.Addr().String()}
	s.Server = Start(Config{
		Traces:       func(traces ptrace.Traces) { s.spanCount += traces.SpanCount() },
		Logs:         func(logs plog.Logs) { s.logRecordCount += logs.LogRecordCount() },
		Notice:       func(message string) { s.notices = append(s.notices, message) },
		Page:         http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "report") }),
		AllowedHosts: []string{"allowed.test"},
	}, listener)
	t.Cleanup(func() { s.Close() })
	return s
}

func (s *testServer) drainAndClose() int {
	s.Drain()
	return s.Close()
}

// sendRequest returns the response's status and body. headers alternates names and values.
func (s *testServer) sendRequest(t *testing.T, method, path string, body []byte, headers ...string) (int, []byte) {
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+s.address+path, bytes.NewReader(body))
	require.NoError(t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer func() { require.NoError(t, response.Body.Close()) }()
	responseBody, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, responseBody
}

func (s *testServer) dialGRPC(t *testing.T, options ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient(s.address, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	return conn
}

func newTracesRequest() ptraceotlp.ExportRequest {
	return ptraceotlp.NewExportRequestFromTraces(sample.NewTraces(sample.Run{Number: 1, Service: "shop"}))
}

func newLogsRequest() plogotlp.ExportRequest {
	request := plogotlp.NewExportRequest()
	request.Logs().ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords().AppendEmpty().Body().SetStr("text")
	return request
}

func compressBody(t *testing.T, compression string, body []byte) []byte {
	var buffer bytes.Buffer
	var writer io.WriteCloser
	var err error
	switch compression {
	case "":
		return body
	case "gzip":
		writer, err = gzip.NewWriterLevel(&buffer, gzip.BestSpeed)
	case "deflate":
		writer = zlib.NewWriter(&buffer)
	case "zstd":
		writer, err = zstd.NewWriter(&buffer)
	}
	require.NoError(t, err)
	_, err = writer.Write(body)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return buffer.Bytes()
}

func TestHTTPAcceptsEverySignalEncodingAndCompression(t *testing.T) {
	type exportRequest interface {
		MarshalProto() ([]byte, error)
		MarshalJSON() ([]byte, error)
	}
	s := startTestServer(t)
	for path, request := range map[string]exportRequest{"/v1/traces": newTracesRequest(), "/v1/logs": newLogsRequest(), "/v1/metrics": pmetricotlp.NewExportRequest()} {
		for _, compression := range []string{"", "gzip", "deflate", "zstd"} {
			for _, c := range []struct {
				contentType, response string
				marshal               func() ([]byte, error)
			}{{"application/x-protobuf", "", request.MarshalProto}, {"application/json; charset=utf-8", "{}", request.MarshalJSON}} {
				body, err := c.marshal()
				require.NoError(t, err)
				code, response := s.sendRequest(t, http.MethodPost, path, compressBody(t, compression, body), "Content-Type", c.contentType, "Content-Encoding", compression)
				assert.Equal(t, http.StatusOK, code, "%s %s %s", path, compression, c.contentType)
				assert.Equal(t, c.response, string(response))
			}
		}
	}
	assert.Zero(t, s.drainAndClose())
	assert.Equal(t, 8*5, s.spanCount)
	assert.Equal(t, 8, s.logRecordCount)
	assert.Empty(t, s.notices)
}

func TestGRPCAcceptsEverySignal(t *testing.T) {
	s := startTestServer(t)
	conn := s.dialGRPC(t)
	for _, options := range [][]grpc.CallOption{nil, {grpc.UseCompressor(grpcgzip.Name)}} {
		_, err := ptraceotlp.NewGRPCClient(conn).Export(t.Context(), newTracesRequest(), options...)
		require.NoError(t, err)
		_, err = plogotlp.NewGRPCClient(conn).Export(t.Context(), newLogsRequest(), options...)
		require.NoError(t, err)
		_, err = pmetricotlp.NewGRPCClient(conn).Export(t.Context(), pmetricotlp.NewExportRequest(), options...)
		require.NoError(t, err)
	}
	assert.Zero(t, s.drainAndClose())
	assert.Equal(t, 10, s.spanCount)
	assert.Equal(t, 2, s.logRecordCount)
}

func TestLargeConcurrentExportsShareOneConnection(t *testing.T) {
	s := startTestServer(t)
	client, request := ptraceotlp.NewGRPCClient(s.dialGRPC(t)), newTracesRequest()
	request.Traces().ResourceSpans().At(0).Resource().Attributes().PutStr("prompt", strings.Repeat("x", 5<<20))
	var exports sync.WaitGroup
	for range 2 * maxStreams {
		exports.Go(func() {
			_, err := client.Export(t.Context(), request)
			assert.NoError(t, err)
		})
	}
	exports.Wait()
	assert.Zero(t, s.drainAndClose())
	assert.Equal(t, 2*maxStreams*5, s.spanCount)
}

func TestInvalidExportIsRejectedAndReported(t *testing.T) {
	const protobuf, json = string(encodingProtobuf), string(encodingJSON)
	oversized := make([]byte, input.MaxRequestBytes+1)
	emptyResources := bytes.Repeat(protowire.AppendBytes([]byte{0x0a}, nil), 6_000_000)
	for name, c := range map[string]struct {
		contentType, compression string
		body                     []byte
		status                   int
		message                  string
	}{
		"protobuf":        {protobuf, "", []byte(sample.Secret), http.StatusBadRequest, "not OTLP in protobuf"},
		"truncated JSON":  {json, "", []byte(`{"resourceSpans":[`), http.StatusBadRequest, "not exactly one JSON value"},
		"two JSON values": {json, "", []byte("{}\n{}"), http.StatusBadRequest, "not exactly one JSON value"},
		"trace id":        {json, "", []byte(`{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"` + sample.Secret + `"}]}]}]}`), http.StatusBadRequest, "ids must be hex"},
		"content type":    {"text/plain", "", nil, http.StatusUnsupportedMediaType, `Content-Type "text/plain"`},
		"compression":     {json, "br", nil, http.StatusUnsupportedMediaType, `compression "br"`},
		"gzip header":     {json, "gzip", []byte("{}"), http.StatusBadRequest, "not valid gzip"},
		"truncated gzip":  {json, "gzip", compressBody(t, "gzip", []byte("{}"))[:15], http.StatusBadRequest, "truncated or corrupt"},
		"gzip size":       {protobuf, "gzip", compressBody(t, "gzip", oversized), http.StatusRequestEntityTooLarge, "exceeds 64 MiB"},
		"zstd size":       {protobuf, "zstd", compressBody(t, "zstd", oversized), http.StatusRequestEntityTooLarge, "exceeds 64 MiB"},
		"value count":     {protobuf, "", emptyResources, http.StatusRequestEntityTooLarge, "5 million values"},
	} {
		t.Run(name, func(t *testing.T) {
			s := startTestServer(t)
			for range 2 {
				code, body := s.sendRequest(t, http.MethodPost, "/v1/traces", c.body, "Content-Type", c.contentType, "Content-Encoding", c.compression)
				assert.Equal(t, c.status, code)
				response := statuspb.Status{Message: string(body)}
				if unmarshal := map[string]func([]byte, proto.Message) error{protobuf: proto.Unmarshal, json: protojson.Unmarshal}[c.contentType]; unmarshal != nil {
					require.NoError(t, unmarshal(body, &response))
				}
				assert.Contains(t, response.GetMessage(), c.message)
			}
			assert.Equal(t, 2, s.drainAndClose())
			require.Len(t, s.notices, 1)
			assert.Contains(t, s.notices[0], c.message)
			assert.NotContains(t, s.notices[0], sample.Secret)
		})
	}
}

func TestGRPCErrorsHaveACodeAndAMessage(t *testing.T) {
	s := startTestServer(t)
	conn := s.dialGRPC(t)
	// Field 1 is a number here, and a message in OTLP.
	invalid := &statuspb.Status{Code: 1}
	err := conn.Invoke(t.Context(), "/opentelemetry.proto.collector.trace.v1.TraceService/Export", invalid, new(statuspb.Status))
	assert.Equal(t, codes.InvalidArgument, status.Code(err))
	assert.Equal(t, "traces: the body is not OTLP in protobuf", status.Convert(err).Message())

	err = conn.Invoke(t.Context(), "/other.Service/Export", invalid, new(statuspb.Status))
	assert.Equal(t, codes.Unimplemented, status.Code(err))

	_, err = ptraceotlp.NewGRPCClient(s.dialGRPC(t, grpc.WithAuthority("foreign.test"))).Export(t.Context(), newTracesRequest())
	assert.Equal(t, codes.PermissionDenied, status.Code(err))
	assert.Equal(t, 2, s.drainAndClose())
	assert.Zero(t, s.spanCount)
}

func TestForeignHostOrOriginIsRejected(t *testing.T) {
	s := startTestServer(t)
	for _, c := range []struct {
		header, value string
		status        int
	}{
		{"Host", "localhost:4318", http.StatusOK},
		{"Host", "LOCALHOST", http.StatusOK},
		{"Host", "[::1]:4318", http.StatusOK},
		{"Host", "0.0.0.0:4318", http.StatusOK},
		{"Host", "allowed.test:4318", http.StatusOK},
		{"Origin", "http://" + s.address, http.StatusOK},
		{"Host", "foreign.test:4318", http.StatusForbidden},
		{"Host", "localhost.foreign.test", http.StatusForbidden},
		{"Host", "127.0.0.1.foreign.test", http.StatusForbidden},
		{"Host", "192.0.2.1:4318", http.StatusForbidden},
		{"Origin", "http://foreign.test", http.StatusForbidden},
		{"Origin", "http://127.0.0.1:1", http.StatusForbidden},
		{"Origin", "null", http.StatusForbidden},
	} {
		code, body := s.sendRequest(t, http.MethodGet, "/", nil, c.header, c.value)
		assert.Equal(t, c.status, code, c.value)
		assert.Equal(t, c.status == http.StatusOK, string(body) == "report", c.value)
		code, _ = s.sendRequest(t, http.MethodPost, "/v1/traces", []byte("{}"), c.header, c.value, "Content-Type", "application/json")
		assert.Equal(t, c.status, code, c.value)
	}
}

func TestMisdirectedExportIsCountedAsLost(t *testing.T) {
	for _, c := range []struct {
		path, host, origin string
		lostExports        int
	}{
		{"/", "localhost", "", 1},
		{"/v1/traces/v1/traces", "localhost", "", 1},
		{"/v1/logs", "foreign.test", "", 1},
		{"/v1/metrics", "foreign.test", "", 0},
		{"/otlp/v1/metrics", "localhost", "", 0},
		{"/v1/traces", "localhost", "http://foreign.test", 0},
	} {
		s := startTestServer(t)
		headers := []string{"Content-Type", string(encodingProtobuf), "Host", c.host}
		if c.origin != "" {
			headers = append(headers, "Origin", c.origin)
		}
		code, _ := s.sendRequest(t, http.MethodPost, c.path, nil, headers...)
		assert.NotEqual(t, http.StatusOK, code, c)
		assert.Equal(t, c.lostExports, s.Close(), c)
	}
}

func TestMisconfiguredExporterIsReported(t *testing.T) {
	s := startTestServer(t)
	_, err := tls.Dial("tcp", s.address, nil)
	require.Error(t, err)
	code, _ := s.sendRequest(t, http.MethodGet, "/v1/traces", nil)
	assert.Equal(t, http.StatusMethodNotAllowed, code)
	for i := range 2 * maxNotices {
		code, _ = s.sendRequest(t, http.MethodPost, "/"+strings.Repeat("x", i), nil)
		assert.Equal(t, http.StatusNotFound, code)
	}
	assert.Equal(t, 1, s.Close())
	require.Len(t, s.notices, maxNotices)
	assert.Contains(t, s.notices[0], "TLS")
	assert.Contains(t, s.notices[1], `unknown path "/"`)
}

func TestDrainWaitsForAnExportInFlight(t *testing.T) {
	for _, isCompleted := range []bool{true, false} {
		s := startTestServer(t)
		body, err := newTracesRequest().MarshalProto()
		require.NoError(t, err)
		reader, writer := io.Pipe()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+s.address+"/v1/traces", reader)
		require.NoError(t, err)
		request.Header.Set("Content-Type", string(encodingProtobuf))
		// The client reads the body only after the handler has started to.
		request.Header.Set("Expect", "100-continue")
		go func() {
			if response, err := http.DefaultClient.Do(request); err == nil {
				assert.NoError(t, response.Body.Close())
			}
		}()
		_, err = writer.Write(body[:1])
		require.NoError(t, err)
		if !isCompleted {
			assert.Equal(t, 1, s.Close())
			require.NoError(t, writer.Close())
			continue
		}
		lostExports := make(chan int)
		go func() { lostExports <- s.drainAndClose() }()
		_, err = writer.Write(body[1:])
		require.NoError(t, err)
		require.NoError(t, writer.Close())
		assert.Zero(t, <-lostExports)
		assert.Equal(t, 5, s.spanCount)
	}
}
