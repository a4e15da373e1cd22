package replay

import (
	"context"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/sample"
)

func sendTo(t *testing.T, config Config, traces ptrace.Traces) (sender *Sender, notices []string, err error) {
	sender, err = NewSender(&config, func(notice string) { notices = append(notices, notice) })
	require.NoError(t, err)
	defer func() { require.NoError(t, sender.Close()) }()
	err = sender.Send(t.Context(), traces)
	return sender, notices, err
}

func acceptRequest(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", protobufType)
}

func sendToHTTPHandler(t *testing.T, config Config, handle func(attempt int32, w http.ResponseWriter, r *http.Request)) (int32, error) {
	var attempts atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(attempts.Add(1), w, r) }))
	defer server.Close()
	config.Endpoint = server.URL
	_, _, err := sendTo(t, config, sample.NewTraces(sample.Run{}))
	return attempts.Load(), err
}

func TestUnavailableReceiverIsRetried(t *testing.T) {
	busyOnce := func(attempt int32, w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer a:b", r.Header.Get("Authorization"))
		assert.Equal(t, "tenant.example", r.Host)
		acceptRequest(w, r)
		if attempt == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}
	config := Config{Headers: []string{"Authorization: Bearer a:b", "host: tenant.example"}, RetryFor: time.Minute}
	attempts, err := sendToHTTPHandler(t, config, busyOnce)
	require.NoError(t, err)
	assert.EqualValues(t, 2, attempts)

	config.RetryFor = 0
	_, err = sendToHTTPHandler(t, config, busyOnce)
	require.ErrorContains(t, err, "503 Service Unavailable")
}

func TestRetryAfterIsSecondsOrADate(t *testing.T) {
	for value, expected := range map[string]time.Duration{
		"7": 7 * time.Second, "Mon, 04 Jan 2027 10:00:30 GMT": 30 * time.Second, "Mon, 04 Jan 2027 09:59:00 GMT": -time.Minute,
		"": 0, "-1": 0, "soon": 0, "99999999999999999999": (1<<32 - 1) * time.Second,
	} {
		assert.Equal(t, expected, parseRetryAfter(http.Header{"Retry-After": {value}, "Date": {"Mon, 04 Jan 2027 10:00:00 GMT"}}), value)
	}
}

func newPartialSuccess(spans int64) ptraceotlp.ExportResponse {
	response := ptraceotlp.NewExportResponse()
	response.PartialSuccess().SetRejectedSpans(spans)
	response.PartialSuccess().SetErrorMessage("too old")
	return response
}

func TestOnlyOTLPResponseIsSuccess(t *testing.T) {
	errorBody, err := proto.Marshal(status.New(codes.InvalidArgument, "unknown tenant").Proto())
	require.NoError(t, err)
	partial, err := newPartialSuccess(2).MarshalProto()
	require.NoError(t, err)
	const notOTLP, kind = "but not in OTLP", "Content-Type"
	inAnHour := time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)

	for _, c := range []struct {
		code                         int
		header, text, body, expected string
	}{
		{http.StatusOK, kind, protobufType, "", ""},
		{http.StatusAccepted, kind, protobufType + "; charset=utf-8", "\x0a\x00", ""},
		{http.StatusOK, kind, "application/json", `{"partialSuccess":{}}`, ""},
		{http.StatusOK, kind, "application/json", `{"status":"Server available"}`, notOTLP},
		{http.StatusOK, kind, "application/json", `{}`, notOTLP},
		{http.StatusOK, kind, "text/html", "Sign in", notOTLP},
		{http.StatusOK, kind, protobufType, "OK", notOTLP},
		{http.StatusOK, "Server", "health", "", notOTLP},
		{http.StatusNoContent, "Server", "health", "", notOTLP},
		{http.StatusOK, kind, protobufType, string(partial), "rejected 2 of a request's spans: too old"},
		{http.StatusOK, kind, "application/json", `{"partialSuccess":{"rejectedSpans":"1"}}`, "rejected 1 of"},
		{http.StatusBadRequest, kind, protobufType, string(errorBody), "400 Bad Request: unknown tenant"},
		{http.StatusBadRequest, "Content-Length", "100", "use TLS", "400 Bad Request: use TLS"},
		{http.StatusFound, "Location", "/login", "", "302 Found"},
		{http.StatusTooManyRequests, "Retry-After", "3600", "later", "429 Too Many Requests: later"},
		{http.StatusServiceUnavailable, "Retry-After", inAnHour, "", "503 Service Unavailable"},
	} {
		for _, tlsConfig := range []bool{false, true} {
			attempts, err := sendToHTTPHandler(t, Config{RetryFor: time.Minute, TrustStatus: tlsConfig}, func(_ int32, w http.ResponseWriter, _ *http.Request) {
				w.Header().Set(c.header, c.text)
				w.WriteHeader(c.code)
				_, _ = io.WriteString(w, c.body)
			})
			if c.expected == "" || tlsConfig && c.expected == notOTLP {
				require.NoError(t, err, c)
			} else {
				require.ErrorContains(t, err, c.expected, c)
			}
			assert.EqualValues(t, 1, attempts, c)
		}
	}
}

func TestEndpointThatNeverRespondedIsNotRetried(t *testing.T) {
	attempts, err := sendToHTTPHandler(t, Config{RetryFor: time.Minute}, func(int32, http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	require.ErrorContains(t, err, "is this an OTLP/HTTP receiver")
	assert.EqualValues(t, 1, attempts)

	server := httptest.NewServer(http.HandlerFunc(acceptRequest))
	defer server.Close()
	_, _, err = sendTo(t, Config{Endpoint: server.URL, Protocol: "grpc", RetryFor: time.Hour}, sample.NewTraces(sample.Run{}))
	require.ErrorContains(t, err, "is this an OTLP/gRPC receiver")
}

type grpcReceiver struct {
	ptraceotlp.UnimplementedGRPCServer
	handle func(context.Context, ptrace.Traces) (ptraceotlp.ExportResponse, error)
}

func (r *grpcReceiver) Export(ctx context.Context, request ptraceotlp.ExportRequest) (ptraceotlp.ExportResponse, error) {
	return r.handle(ctx, request.Traces())
}

// serveGRPC returns the receiver's address.
func serveGRPC(t *testing.T, handle func(context.Context, ptrace.Traces) (ptraceotlp.ExportResponse, error), options ...grpc.ServerOption) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer(options...)
	ptraceotlp.RegisterGRPCServer(server, &grpcReceiver{handle: handle})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func TestGRPCRetriesOnlyWhatOTLPAllows(t *testing.T) {
	after := func(code codes.Code, wait time.Duration) error {
		reply, err := status.New(code, "busy").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(wait)})
		require.NoError(t, err)
		return reply.Err()
	}
	for _, c := range []struct {
		first    error
		rejected int64
		expected string
	}{
		{first: status.Error(codes.Unavailable, "busy")},
		{first: after(codes.ResourceExhausted, time.Millisecond)},
		{first: after(codes.Unavailable, time.Hour), expected: "returned Unavailable: busy"},
		{first: status.Error(codes.ResourceExhausted, "over quota"), expected: "returned ResourceExhausted: over quota"},
		{first: status.Error(codes.Unauthenticated, "no token"), expected: "returned Unauthenticated: no token"},
		{rejected: 2, expected: "rejected 2 of a request's spans: too old"},
	} {
		var attempts atomic.Int32
		address := serveGRPC(t, func(ctx context.Context, _ ptrace.Traces) (ptraceotlp.ExportResponse, error) {
			assert.Equal(t, []string{"Bearer a"}, metadata.ValueFromIncomingContext(ctx, "authorization"))
			assert.Equal(t, []string{"tenant.example"}, metadata.ValueFromIncomingContext(ctx, ":authority"))
			if attempts.Add(1) == 1 {
				return newPartialSuccess(c.rejected), c.first
			}
			return ptraceotlp.NewExportResponse(), nil
		})
		config := Config{Endpoint: "http://" + address, Protocol: "grpc", Headers: []string{"Authorization: Bearer a", "Host: tenant.example"}, RetryFor: time.Minute}
		sender, _, err := sendTo(t, config, sample.NewTraces(sample.Run{}))
		if c.expected == "" {
			require.NoError(t, err)
			assert.Equal(t, 5, sender.Sent)
		} else {
			require.ErrorContains(t, err, c.expected)
			assert.EqualValues(t, 1, attempts.Load(), c.expected)
		}
	}
}

type spanWithContext struct {
	resource pcommon.Resource
	scope    pcommon.InstrumentationScope
	span     ptrace.Span
}

func listSpans(traces ptrace.Traces) (spans []spanWithContext) {
	for _, resource := range traces.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				spans = append(spans, spanWithContext{resource.Resource(), scope.Scope(), span})
			}
		}
	}
	return spans
}

func TestLargeBatchIsSplitWithoutLoss(t *testing.T) {
	const limit = 200 << 10
	var runs []sample.Run
	for number := range 400 {
		runs = append(runs, sample.Run{Number: number, Service: "shop"})
	}
	for _, protocol := range Protocols {
		received := ptrace.NewTraces()
		address := serveGRPC(t, func(_ context.Context, traces ptrace.Traces) (ptraceotlp.ExportResponse, error) {
			traces.ResourceSpans().MoveAndAppendTo(received.ResourceSpans())
			return ptraceotlp.NewExportResponse(), nil
		}, grpc.MaxRecvMsgSize(limit))
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.LessOrEqual(t, r.ContentLength, int64(maxRequestBytes))
			body, _ := io.ReadAll(r.Body)
			acceptRequest(w, r)
			if len(body) > limit {
				w.WriteHeader(http.StatusRequestEntityTooLarge)
			} else if traces, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(body); assert.NoError(t, err) {
				traces.ResourceSpans().MoveAndAppendTo(received.ResourceSpans())
			}
		}))
		endpoint := map[string]string{"http": server.URL, "grpc": "http://" + address}[protocol]
		traces := sample.NewTraces(runs...)
		listSpans(traces)[7].span.SetName(strings.Repeat("x", limit))
		original := ptrace.NewTraces()
		traces.CopyTo(original)
		expected := listSpans(original)

		sender, notices, err := sendTo(t, Config{Endpoint: endpoint, Protocol: protocol}, traces)
		server.Close()
		require.NoError(t, err)
		assert.Equal(t, []int{len(expected) - 1, 1}, []int{sender.Sent, sender.TooLarge})
		require.Len(t, notices, 1)
		assert.Contains(t, notices[0], expected[7].span.TraceID().String())
		actual := listSpans(received)
		require.Len(t, actual, len(expected)-1)
		for i, span := range append(expected[:7:7], expected[8:]...) {
			require.True(t, assert.ObjectsAreEqual(span, actual[i]), "%s, span %d", protocol, i)
		}
	}
}

func TestPrivateCAIsTrustedOnlyWithCAFile(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(acceptRequest))
	defer server.Close()
	address := serveGRPC(t, func(context.Context, ptrace.Traces) (ptraceotlp.ExportResponse, error) {
		return ptraceotlp.NewExportResponse(), nil
	}, grpc.Creds(credentials.NewServerTLSFromCert(&server.TLS.Certificates[0])))
	caFile := filepath.Join(t.TempDir(), "ca.crt")
	require.NoError(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))

	for _, config := range []Config{{Endpoint: server.URL}, {Endpoint: address, Protocol: "grpc"}} {
		config.RetryFor = time.Hour
		_, _, err := sendTo(t, config, sample.NewTraces(sample.Run{}))
		require.ErrorContains(t, err, "--ca-file")
		config.CAFile = caFile
		_, _, err = sendTo(t, config, sample.NewTraces(sample.Run{}))
		require.NoError(t, err)
	}
}

func TestMessagesOmitSecrets(t *testing.T) {
	for _, header := range []string{"secret", "A b: secret", "A: secret\r\nB: c"} {
		_, err := NewSender(&Config{Endpoint: "http://localhost", Headers: []string{header}}, nil)
		require.EqualError(t, err, "--header must have the form 'Name: value'")
	}
	sender, err := NewSender(&Config{Endpoint: "https://user:secret@localhost/otlp"}, nil)
	require.NoError(t, err)
	assert.Equal(t, "https://user:xxxxx@localhost/otlp", sender.String())
}
