package receiver

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// A rejection is an error response. Its message never quotes the request's body.
type rejection struct {
	httpStatus int
	message    string
}

func rejectf(httpStatus int, format string, args ...any) *rejection {
	return &rejection{httpStatus, fmt.Sprintf(format, args...)}
}

// grpcCodes has the gRPC code for each HTTP status. An SDK retries only Unavailable.
var grpcCodes = map[int]codes.Code{
	http.StatusBadRequest:            codes.InvalidArgument,
	http.StatusForbidden:             codes.PermissionDenied,
	http.StatusNotFound:              codes.Unimplemented,
	http.StatusMethodNotAllowed:      codes.Unimplemented,
	http.StatusRequestEntityTooLarge: codes.ResourceExhausted,
	http.StatusUnsupportedMediaType:  codes.Unimplemented,
	http.StatusServiceUnavailable:    codes.Unavailable,
}

// writeSuccess writes an empty export response, which is the same for every signal.
// Like writeRejection, it ignores write errors, which mean that the sender is gone.
func writeSuccess(w http.ResponseWriter, r *http.Request) {
	switch detectEncoding(r) {
	case encodingGRPC:
		w.Header().Set("Content-Type", string(encodingGRPC))
		w.Header().Set("Trailer", "Grpc-Status")
		_, _ = w.Write(make([]byte, grpcPrefixBytes))
		// Flushing omits Content-Length, which some gRPC clients reject.
		_ = http.NewResponseController(w).Flush()
		w.Header().Set("Grpc-Status", strconv.Itoa(int(codes.OK)))
	case encodingJSON:
		w.Header().Set("Content-Type", string(encodingJSON))
		_, _ = w.Write([]byte("{}"))
	default:
		w.Header().Set("Content-Type", string(encodingProtobuf))
	}
}

// writeRejection writes a google.rpc.Status in the request's encoding, or plain text if that is unknown.
func writeRejection(w http.ResponseWriter, r *http.Request, rejected *rejection) {
	code, requestEncoding := grpcCodes[rejected.httpStatus], detectEncoding(r)
	marshal := proto.Marshal
	switch requestEncoding {
	case encodingGRPC:
		w.Header().Set("Content-Type", string(encodingGRPC))
		w.Header().Set("Grpc-Status", strconv.Itoa(int(code)))
		w.Header().Set("Grpc-Message", url.PathEscape(rejected.message))
		return
	case encodingJSON:
		marshal = protojson.Marshal
	case encodingProtobuf:
	default:
		http.Error(w, rejected.message, rejected.httpStatus)
		return
	}
	// Marshaling fails only for invalid UTF-8.
	body, _ := marshal(status.New(code, strings.ToValidUTF8(rejected.message, "?")).Proto())
	w.Header().Set("Content-Type", string(requestEncoding))
	w.WriteHeader(rejected.httpStatus)
	_, _ = w.Write(body)
}
