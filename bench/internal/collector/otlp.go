package collector

import (
	"context"
	"errors"
	"math"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/genaivalidator/genaivalidatorprocessor/bench/internal/wire"
)

const (
	exportMethod  = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
	retryInterval = 10 * time.Millisecond
	startTimeout  = 30 * time.Second
)

// rawCodec sends bytes unchanged, and passes received bytes to a callback. The sender and the backend
// share the Collector's cores, so they decode nothing.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(message any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(message.([]byte))}, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, callback any) error {
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	return callback.(func([]byte) error)(buffer.ReadOnlyData())
}

// A backend accepts every request, and counts its spans.
type backend struct {
	*grpc.Server
	endpoint  string
	delivered wire.SpanCounter
}

func startBackend() (*backend, error) {
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return nil, err
	}
	b := &backend{endpoint: listener.Addr().String()}
	b.Server = grpc.NewServer(grpc.ForceServerCodecV2(rawCodec{}), grpc.MaxRecvMsgSize(math.MaxInt32),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			return errors.Join(stream.RecvMsg(b.delivered.Add), stream.SendMsg([]byte{}))
		}))
	// If Serve fails, the span count reveals it.
	go func() { _ = b.Serve(listener) }()
	return b, nil
}

func newGRPCClient(endpoint string) (*grpc.ClientConn, error) {
	return grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.ForceCodecV2(rawCodec{})))
}

// exportWithRetry sends request, and retries while the Collector answers Unavailable.
func exportWithRetry(ctx context.Context, connection *grpc.ClientConn, request []byte) error {
	for {
		err := connection.Invoke(ctx, exportMethod, request, func([]byte) error { return nil })
		if status.Code(err) != codes.Unavailable {
			return err
		}
		time.Sleep(retryInterval)
	}
}
