package replay

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

type grpcTransport struct {
	*grpc.ClientConn
	address   string
	headers   metadata.MD
	connected bool
}

func newGRPCTransport(target *url.URL, headers http.Header, tlsConfig *tls.Config) (*grpcTransport, error) {
	security, port := insecure.NewCredentials(), "80"
	if target.Scheme == "https" {
		security, port = credentials.NewTLS(tlsConfig), "443"
	}
	g := &grpcTransport{address: net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), port)), headers: metadata.MD{}}
	options := []grpc.DialOption{grpc.WithTransportCredentials(security), grpc.WithDisableServiceConfig()}
	for name, values := range headers {
		if name == "Host" {
			options = append(options, grpc.WithAuthority(values[0]))
		} else {
			g.headers.Append(name, values...)
		}
	}
	var err error
	g.ClientConn, err = grpc.NewClient("dns:///"+g.address, options...)
	return g, err
}

func (g *grpcTransport) String() string { return g.address + " over gRPC" }

func (g *grpcTransport) export(ctx context.Context, request ptraceotlp.ExportRequest) (ptraceotlp.ExportResponse, error) {
	var server peer.Peer
	response, err := ptraceotlp.NewGRPCClient(g.ClientConn).Export(metadata.NewOutgoingContext(ctx, g.headers), request, grpc.Peer(&server))
	g.connected = g.connected || server.Addr != nil
	if err == nil {
		return response, nil
	}
	reply := status.Convert(err)
	// If the endpoint has never responded, a wrong address is more likely than a restart.
	if !g.connected {
		return response, backoff.Permanent(fmt.Errorf("%s: %s; is this an OTLP/gRPC receiver (usually port 4317)? "+
			"Without TLS, start --endpoint with http://, and with a private CA, add --ca-file", g, reply.Message()))
	}
	err = fmt.Errorf("%s returned %s: %.200s", g, reply.Code(), reply.Message())
	wait, throttled := findRetryDelay(reply)
	switch reply.Code() {
	case codes.Canceled, codes.DeadlineExceeded, codes.Aborted, codes.OutOfRange, codes.Unavailable, codes.DataLoss:
	case codes.ResourceExhausted:
		if strings.Contains(reply.Message(), "larger than max") {
			return response, backoff.Permanent(fmt.Errorf("%w: %w", errTooLarge, err))
		}
		// OTLP allows a retry of ResourceExhausted only if the status has RetryInfo.
		if !throttled {
			return response, backoff.Permanent(err)
		}
	default:
		return response, backoff.Permanent(err)
	}
	if wait > 0 {
		return response, backoff.RetryAfter(wait, err)
	}
	// The connection's own backoff would be longer than the retry interval.
	g.ResetConnectBackoff()
	return response, err
}

func findRetryDelay(reply *status.Status) (wait time.Duration, found bool) {
	for _, detail := range reply.Details() {
		if retry, ok := detail.(*errdetails.RetryInfo); ok {
			return retry.GetRetryDelay().AsDuration(), true
		}
	}
	return 0, false
}
