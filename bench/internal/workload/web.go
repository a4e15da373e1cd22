package workload

import (
	"strconv"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// buildWebRequest builds a trace of 8 spans that has nothing to do with GenAI.
func buildWebRequest(t *trace) {
	t.scope = "opentelemetry.instrumentation.web"
	root := t.startHTTP(ptrace.SpanKindServer, pcommon.SpanID{})
	t.addQuery(root.SpanID())
	for range 2 {
		client := t.startHTTP(ptrace.SpanKindClient, root.SpanID())
		server := t.startHTTP(ptrace.SpanKindServer, client.SpanID())
		t.addQuery(server.SpanID())
		t.endSpan(server, 5*time.Millisecond)
		t.endSpan(client, time.Millisecond)
	}
	t.endSpan(root, 5*time.Millisecond)
}

func (t *trace) startHTTP(kind ptrace.SpanKind, parent pcommon.SpanID) ptrace.Span {
	collection := pickRandom(t.random, "/v1/orders/", "/v1/accounts/", "/v1/tickets/", "/v1/shipments/")
	span := t.startSpan("POST "+collection+"{id}", kind, parent)
	attributes := span.Attributes()
	attributes.PutStr("http.request.method", "POST")
	attributes.PutStr("http.route", collection+"{id}")
	attributes.PutStr("url.path", collection+strconv.Itoa(t.random.IntN(1e8)))
	attributes.PutStr("url.scheme", "https")
	attributes.PutStr("server.address", "api.example.com")
	attributes.PutInt("server.port", 443)
	attributes.PutInt("network.peer.port", 1024+t.random.Int64N(60_000))
	attributes.PutStr("network.protocol.version", "1.1")
	attributes.PutInt("http.response.status_code", 200)
	return span
}

func (t *trace) addQuery(parent pcommon.SpanID) {
	table := pickRandom(t.random, "orders", "accounts", "tickets", "shipments")
	span := t.startSpan("SELECT "+table, ptrace.SpanKindClient, parent)
	attributes := span.Attributes()
	attributes.PutStr("db.system.name", "postgresql")
	attributes.PutStr("db.namespace", "shop")
	attributes.PutStr("db.collection.name", table)
	attributes.PutStr("db.query.text", "SELECT id, status, updated_at FROM "+table+" WHERE customer_id = $1 LIMIT $2")
	attributes.PutInt("db.response.returned_rows", t.random.Int64N(50))
	attributes.PutStr("server.address", "db.example.com")
	attributes.PutInt("server.port", 5432)
	t.endSpan(span, 10*time.Millisecond)
}
