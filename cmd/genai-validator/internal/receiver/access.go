package receiver

import (
	"bytes"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// validateHost rejects the requests that a web page can cause: those with another site's Origin, and those whose
// Host is another site's name, which DNS rebinding has resolved to this server. For gRPC, r.Host is the authority.
func validateHost(r *http.Request, allowedHosts []string) *rejection {
	host := (&url.URL{Host: r.Host}).Hostname()
	isAllowed := func(allowed string) bool { return strings.EqualFold(allowed, host) }
	if !isAllowed("localhost") && !isOwnAddress(r, net.ParseIP(host)) && !slices.ContainsFunc(allowedHosts, isAllowed) {
		return rejectf(http.StatusForbidden, "Host %.60q is not this machine; listen accepts other names with --allow-host", host)
	}
	for _, origin := range r.Header.Values("Origin") {
		if !strings.EqualFold(origin, "http://"+r.Host) {
			return rejectf(http.StatusForbidden, "Origin %.60q is another site", origin)
		}
	}
	return nil
}

func isOwnAddress(r *http.Request, ip net.IP) bool {
	local, isTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	// Exporters are often configured with 0.0.0.0, which reaches the loopback interface.
	return ip.IsLoopback() || ip.IsUnspecified() || (isTCP && ip.Equal(local.IP))
}

// tlsHandshakePrefix starts a TLS ClientHello record.
var tlsHandshakePrefix = []byte{0x16, 0x03}

// A tlsDetectingListener calls onTLS for each connection that starts a TLS handshake. Several
// exporters do so by default, and then retry in silence.
type tlsDetectingListener struct {
	net.Listener
	onTLS func()
}

func (l tlsDetectingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if tcp, isTCP := conn.(*net.TCPConn); isTCP {
		return &tlsDetectingConn{TCPConn: tcp, onTLS: l.onTLS}, nil
	}
	return conn, err
}

type tlsDetectingConn struct {
	*net.TCPConn
	onTLS   func()
	hasRead bool
}

func (c *tlsDetectingConn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if !c.hasRead && n > 0 {
		c.hasRead = true
		if bytes.HasPrefix(p[:n], tlsHandshakePrefix) {
			c.onTLS()
		}
	}
	return n, err
}
