// Package replay sends traces to an OTLP receiver, over HTTP or gRPC.
package replay

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"golang.org/x/net/http/httpguts"
)

const (
	requestTimeout = 30 * time.Second
	// maxRequestBytes is below the default limits of gRPC and of common proxies.
	maxRequestBytes = 1000 << 10
)

// Protocols are the values of [Config.Protocol], the default first.
var Protocols = []string{"http", "grpc"}

// Config has the flags of replay that configure the connection.
type Config struct {
	Endpoint, Protocol, CAFile string
	// Headers have the form "Name: value".
	Headers []string
	// RetryFor bounds the retries of one request.
	RetryFor time.Duration
	// TrustStatus treats any 2xx status as success.
	TrustStatus bool
}

// A transport makes one attempt at a request. A non-retryable error
// is a [backoff.Permanent].
type transport interface {
	export(context.Context, ptraceotlp.ExportRequest) (ptraceotlp.ExportResponse, error)
	Close() error
	// String returns the endpoint without its password.
	String() string
}

// errTooLarge is wrapped by the error for a request that the receiver rejects because of its size.
var errTooLarge = errors.New("the request is too large")

// Sender sends one request at a time.
type Sender struct {
	transport
	retryFor time.Duration
	notice   func(string)

	// Sent counts the spans that the receiver has accepted, and TooLarge those
	// that it rejected as too large in a request of their own.
	Sent, TooLarge int
}

// NewSender doesn't connect yet. notice is called for each span that is too large to send.
func NewSender(config *Config, notice func(string)) (*Sender, error) {
	if config.RetryFor < 0 {
		return nil, errors.New("--retry-for must be 0s or a positive duration")
	}
	target, err := config.parseEndpoint()
	if err != nil {
		return nil, err
	}
	headers, err := config.parseHeaders()
	if err != nil {
		return nil, err
	}
	tlsConfig, err := config.loadTLSConfig(target)
	if err != nil {
		return nil, err
	}
	s := &Sender{retryFor: config.RetryFor, notice: notice}
	if config.Protocol == "grpc" {
		s.transport, err = newGRPCTransport(target, headers, tlsConfig)
	} else {
		s.transport = newHTTPTransport(target, headers, tlsConfig, config.TrustStatus)
	}
	return s, err
}

func (c *Config) parseEndpoint() (*url.URL, error) {
	endpoint, isGRPC := c.Endpoint, c.Protocol == "grpc"
	// As with the Collector's exporter, a bare address of gRPC means TLS.
	if isGRPC && !strings.Contains(endpoint, "://") {
		endpoint = "https://" + endpoint
	}
	target, err := url.Parse(endpoint)
	valid := err == nil && (target.Scheme == "http" || target.Scheme == "https") && target.Host != ""
	switch {
	case isGRPC && (!valid || target.User != nil || strings.Trim(target.Path, "/") != ""):
		return nil, errors.New("--endpoint must be the address of an OTLP/gRPC receiver: host:4317 with TLS, or http://host:4317 without")
	case !valid:
		return nil, errors.New("--endpoint must be the URL of an OTLP/HTTP receiver, such as http://localhost:4318; for gRPC, add --protocol grpc")
	}
	return target, nil
}

func (c *Config) parseHeaders() (http.Header, error) {
	headers := http.Header{}
	for _, header := range c.Headers {
		name, value, ok := strings.Cut(header, ":")
		value = strings.TrimSpace(value)
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, errors.New("--header must have the form 'Name: value'")
		}
		headers.Add(name, value)
	}
	if !httpguts.ValidHostHeader(headers.Get("Host")) {
		return nil, errors.New("--header Host must be a host name, with or without a port")
	}
	return headers, nil
}

// loadTLSConfig accepts only certificates that a CA in the CA file has signed, if there is one.
func (c *Config) loadTLSConfig(target *url.URL) (*tls.Config, error) {
	if c.CAFile == "" {
		return &tls.Config{}, nil
	}
	if target.Scheme != "https" {
		return nil, errors.New("--ca-file needs an --endpoint that starts with https://")
	}
	certificates, err := os.ReadFile(c.CAFile)
	if err != nil {
		return nil, fmt.Errorf("--ca-file: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("--ca-file: %s holds no certificate in PEM", c.CAFile)
	}
	return &tls.Config{RootCAs: roots}, nil
}

// Send sends traces, which [FilterSpans] has left without empty resources and scopes. It bisects a request that is
// too large, which modifies traces. A single span that is too large is counted and skipped, so that it blocks no other.
func (s *Sender) Send(ctx context.Context, traces ptrace.Traces) error {
	count := traces.SpanCount()
	if count == 0 {
		return nil
	}
	err := errTooLarge
	if count == 1 || new(ptrace.ProtoMarshaler).TracesSize(traces) <= maxRequestBytes {
		err = s.sendWithRetry(ctx, traces)
	}
	if !errors.Is(err, errTooLarge) {
		return err
	}
	if count == 1 {
		span := traces.ResourceSpans().At(0).ScopeSpans().At(0).Spans().At(0)
		s.TooLarge++
		s.notice(fmt.Sprintf("span %s of trace %s was not sent: %v", span.SpanID(), span.TraceID(), err))
		return nil
	}
	if err := s.Send(ctx, takeSpans(traces, count/2)); err != nil {
		return err
	}
	return s.Send(ctx, traces)
}

// sendWithRetry sends one request, and retries the errors that OTLP defines as retryable.
func (s *Sender) sendWithRetry(ctx context.Context, traces ptrace.Traces) error {
	request := ptraceotlp.NewExportRequestFromTraces(traces)
	// To backoff, zero means forever.
	limit := backoff.WithMaxElapsedTime(max(s.retryFor, time.Nanosecond))
	response, err := backoff.Retry(ctx, func() (ptraceotlp.ExportResponse, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return s.export(ctx, request)
	}, limit)
	if stopped := backoff.AsRetryError(err); stopped != nil && stopped.LastErr != nil {
		return stopped.LastErr
	}
	if err != nil {
		return err
	}
	partial := response.PartialSuccess()
	rejected := int(min(max(partial.RejectedSpans(), 0), int64(traces.SpanCount())))
	s.Sent += traces.SpanCount() - rejected
	if rejected > 0 {
		return fmt.Errorf("the endpoint rejected %d of a request's spans: %.200s", rejected, cmp.Or(partial.ErrorMessage(), "it gave no reason"))
	}
	return nil
}
