package replay

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"
)

const (
	protobufType     = "application/x-protobuf"
	maxResponseBytes = 64 << 10
)

type httpTransport struct {
	url          *url.URL
	headers      http.Header
	client       http.Client
	trustStatus  bool
	hasResponded bool
}

func newHTTPTransport(target *url.URL, headers http.Header, tlsConfig *tls.Config, trustStatus bool) *httpTransport {
	if strings.Trim(target.Path, "/") == "" {
		target.Path = "/v1/traces"
	}
	headers.Set("Content-Type", protobufType)
	connections := http.DefaultTransport.(*http.Transport).Clone()
	connections.TLSClientConfig = tlsConfig
	return &httpTransport{url: target, headers: headers, trustStatus: trustStatus, client: http.Client{
		Transport: connections,
		// A redirect could turn the POST into a GET, which would seem to succeed.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (h *httpTransport) String() string { return h.url.Redacted() }

func (h *httpTransport) Close() error {
	h.client.CloseIdleConnections()
	return nil
}

func (h *httpTransport) export(ctx context.Context, export ptraceotlp.ExportRequest) (ptraceotlp.ExportResponse, error) {
	decoded := ptraceotlp.NewExportResponse()
	body, err := export.MarshalProto()
	if err != nil {
		return decoded, backoff.Permanent(err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url.String(), bytes.NewReader(body))
	if err != nil {
		return decoded, backoff.Permanent(err)
	}
	request.Header = h.headers.Clone()
	request.Host = cmp.Or(h.headers.Get("Host"), request.Host)
	response, err := h.client.Do(request)
	if err != nil {
		return decoded, h.classifyConnectionError(err)
	}
	defer func() { _ = response.Body.Close() }()
	h.hasResponded = true
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes))
	switch {
	case response.StatusCode/100 != 2:
		// An error status applies even if the body is truncated, as when plain HTTP is sent to a TLS port.
		return decoded, h.newStatusError(response, reply)
	case err != nil:
		return decoded, err
	case decodeResponse(response, reply, decoded) || h.trustStatus:
		return decoded, nil
	}
	return decoded, backoff.Permanent(fmt.Errorf("%s returned %s, but not in OTLP, so the spans may not have arrived; "+
		"is this a health check or a web page? If it does accept OTLP, add --trust-status", h, response.Status))
}

// classifyConnectionError makes err permanent if the endpoint has never responded, because a wrong address is then
// more likely than a restart.
func (h *httpTransport) classifyConnectionError(err error) error {
	if h.hasResponded {
		return err
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return backoff.Permanent(fmt.Errorf("%w; the certificate must name this host, and --ca-file names a private CA", err))
	}
	return backoff.Permanent(fmt.Errorf("%w; is this an OTLP/HTTP receiver (usually port 4318)? For gRPC (4317), add --protocol grpc", err))
}

func (h *httpTransport) newStatusError(response *http.Response, reply []byte) error {
	reason := string(bytes.TrimSpace(reply))
	if details := new(status.Status); isProtobuf(response) && proto.Unmarshal(reply, details) == nil {
		reason = details.GetMessage()
	}
	err := fmt.Errorf("%s returned %s", h, strings.TrimSuffix(fmt.Sprintf("%s: %.200s", response.Status, reason), ": "))
	switch response.StatusCode {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		if wait := parseRetryAfter(response.Header); wait > 0 {
			return backoff.RetryAfter(wait, err)
		}
		return err
	}
	// The Collector's receiver answers 400 to a body that is over its limit.
	if response.StatusCode == http.StatusRequestEntityTooLarge || strings.Contains(reason, "request body too large") {
		err = fmt.Errorf("%w: %w", errTooLarge, err)
	}
	return backoff.Permanent(err)
}

// parseRetryAfter parses seconds or a date. A date is relative to the server's Date header, if there is one.
func parseRetryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); !errors.Is(err, strconv.ErrSyntax) {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if now, err := http.ParseTime(header.Get("Date")); err == nil {
		return until.Sub(now)
	}
	return time.Until(until)
}

func isProtobuf(response *http.Response) bool {
	kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return kind == protobufType || kind == "application/protobuf"
}

// decodeResponse decodes reply, and reports whether only an OTLP receiver could have sent it.
func decodeResponse(response *http.Response, reply []byte, into ptraceotlp.ExportResponse) bool {
	if isProtobuf(response) {
		return into.UnmarshalProto(reply) == nil
	}
	inOTLP := gjson.GetBytes(reply, "partialSuccess").IsObject() || gjson.GetBytes(reply, "partial_success").IsObject()
	return inOTLP && into.UnmarshalJSON(reply) == nil
}
