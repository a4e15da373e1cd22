// Package receiver serves OTLP over gRPC, HTTP/protobuf and HTTP/JSON. Every port accepts all three, because an SDK
// chooses its protocol, and an environment variable can name only one endpoint.
//
// An export is a unary gRPC call, which is an HTTP/2 request with a message prefix and trailers. One net/http handler
// therefore serves all protocols, with the same limits, host validation and error reporting.
package receiver

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

const (
	// maxConcurrentExports bounds the request bodies in memory. Further requests wait.
	maxConcurrentExports = 4
	// A connection's flow-control window covers all of its streams, so that waiting requests can't block one that is being read.
	maxStreams        = 8
	streamWindowBytes = 256 << 10

	readTimeout = 30 * time.Second
	// Drain returns once no export has been active for drainIdleTime, or after drainTimeout.
	drainIdleTime     = 50 * time.Millisecond
	drainTimeout      = 3 * time.Second
	drainPollInterval = 10 * time.Millisecond

	// maxNotices bounds the distinct notices, which a sender can vary.
	maxNotices = 20
)

// Config has a server's callbacks and options. Traces, Logs and Notice are never called concurrently, or after [Server.Close].
type Config struct {
	// Traces and Logs consume an export before it is answered.
	Traces func(ptrace.Traces)
	Logs   func(plog.Logs)
	// Notice is called once for each distinct cause of a rejected request.
	Notice func(string)
	// Page serves GET /, unless it is nil.
	Page http.Handler
	// AllowedHosts are accepted in the Host header, in addition to localhost and the server's own IP addresses.
	AllowedHosts []string
}

// Server is an OTLP receiver.
type Server struct {
	config      Config
	http        *http.Server
	exportSlots chan struct{}

	// mu guards the fields below, and serializes the callbacks.
	mu            sync.Mutex
	isClosed      bool
	activeExports int
	lastExportEnd time.Time
	lostExports   int
	notices       map[string]bool
}

// Start serves on listeners until [Server.Close], which closes them.
func Start(config Config, listeners ...net.Listener) *Server {
	s := &Server{config: config, exportSlots: make(chan struct{}, maxConcurrentExports), notices: map[string]bool{}}
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	s.http = &http.Server{
		Handler: http.HandlerFunc(s.serveRequest), Protocols: &protocols,
		ReadHeaderTimeout: readTimeout, ErrorLog: log.New(io.Discard, "", 0),
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, MaxReceiveBufferPerStream: streamWindowBytes, MaxReceiveBufferPerConnection: (maxStreams + 1) * streamWindowBytes,
		},
	}
	for _, listener := range listeners {
		go func() {
			if err := s.http.Serve(tlsDetectingListener{listener, s.reportTLS}); !errors.Is(err, http.ErrServerClosed) {
				s.sendNotice(fmt.Sprintf("stopped receiving on %s: %v", listener.Addr(), err))
			}
		}()
	}
	return s
}

// Drain waits briefly for the exports that are in flight, including those whose connection is not accepted yet.
func (s *Server) Drain() {
	start := time.Now()
	for time.Since(start) < drainTimeout {
		time.Sleep(drainPollInterval)
		if time.Since(start) >= drainIdleTime && s.isIdle() {
			return
		}
	}
}

func (s *Server) isIdle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.activeExports == 0 && time.Since(s.lastExportEnd) >= drainIdleTime
}

// Close closes all connections. It returns the number of exports of traces or logs that were rejected or are unfinished.
func (s *Server) Close() (lostExports int) {
	s.mu.Lock()
	s.isClosed = true
	lostExports = s.lostExports + s.activeExports
	s.mu.Unlock()
	// The only error is that of closing a listener.
	_ = s.http.Close()
	return lostExports
}

func (s *Server) serveRequest(w http.ResponseWriter, r *http.Request) {
	if rejected := validateHost(r, s.config.AllowedHosts); rejected != nil {
		s.rejectMisdirected(w, r, rejected)
		return
	}
	signal, isExport := signalsByPath[r.URL.Path]
	switch {
	case isExport && r.Method == http.MethodPost:
		s.serveExport(w, r, signal)
	case isExport:
		w.Header().Set("Allow", http.MethodPost)
		writeRejection(w, r, rejectf(http.StatusMethodNotAllowed, "an export must use POST"))
	case r.Method == http.MethodPost:
		s.rejectMisdirected(w, r, rejectf(http.StatusNotFound, "unknown path %.60q; use /v1/traces, /v1/logs or gRPC", r.URL.Path))
	case r.URL.Path == "/" && s.config.Page != nil && (r.Method == http.MethodGet || r.Method == http.MethodHead):
		s.config.Page.ServeHTTP(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (s *Server) serveExport(w http.ResponseWriter, r *http.Request, signal signal) {
	if signal == signalMetrics {
		setReadDeadline(w)
		// A sender reports an error if the response precedes the end of its request.
		_, _ = io.Copy(io.Discard, r.Body)
		writeSuccess(w, r)
		return
	}
	s.beginExport()
	defer s.endExport()
	if rejected := s.receiveExport(w, r, signal); rejected != nil {
		s.countLostExport()
		rejected.message = fmt.Sprintf("%s: %s", signal, rejected.message)
		s.reject(w, r, rejected)
		return
	}
	writeSuccess(w, r)
}

func (s *Server) beginExport() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.activeExports++
}

func (s *Server) endExport() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.activeExports--
	s.lastExportEnd = time.Now()
}

func (s *Server) receiveExport(w http.ResponseWriter, r *http.Request, signal signal) *rejection {
	s.exportSlots <- struct{}{}
	defer func() { <-s.exportSlots }()
	setReadDeadline(w)
	message, rejected := readMessage(r)
	if rejected != nil {
		return rejected
	}
	consume, rejected := decodeMessage(message, signal, detectEncoding(r) == encodingJSON)
	if rejected != nil {
		return rejected
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed {
		return rejectf(http.StatusServiceUnavailable, "the receiver has stopped")
	}
	consume(&s.config)
	return nil
}

// setReadDeadline keeps a stalled sender from occupying an export slot. Both HTTP versions support the deadline.
func setReadDeadline(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readTimeout))
}

func (s *Server) reject(w http.ResponseWriter, r *http.Request, rejected *rejection) {
	s.sendNotice("rejected a request: " + rejected.message)
	writeRejection(w, r, rejected)
}

// rejectMisdirected rejects a request for its host or its path.
func (s *Server) rejectMisdirected(w http.ResponseWriter, r *http.Request, rejected *rejection) {
	if mayExportSpans(r) {
		s.countLostExport()
	}
	s.reject(w, r, rejected)
}

func (s *Server) countLostExport() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lostExports++
}

func (s *Server) reportTLS() {
	s.countLostExport()
	s.sendNotice("rejected a TLS connection: use an endpoint with http://, or the exporter's insecure option")
}

func (s *Server) sendNotice(message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed || s.notices[message] || len(s.notices) == maxNotices {
		return
	}
	s.notices[message] = true
	if len(s.notices) == maxNotices {
		message += "; further causes are not listed"
	}
	s.config.Notice(message)
}
