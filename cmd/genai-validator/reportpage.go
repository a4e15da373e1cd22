package main

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/htmlreport"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/report"
	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/session"
)

// pageWriteTimeout keeps a client that does not read from blocking the others.
const pageWriteTimeout = time.Minute

// emptyPage takes the number of spans that were evaluated.
const emptyPage = `<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark"><meta http-equiv="refresh" content="2">
<title>GenAI trace report</title>
<h1>Waiting for the first run</h1>
<p>No agent, model call or tool has ended yet (%s of other kinds). This page reloads until one has.</p>
</html>
`

// A reportPage serves the HTML report of a session's current traces.
type reportPage struct {
	checker *checker
	session *session.Session
	// mu lets one report be in memory at a time.
	mu sync.Mutex
}

// ServeHTTP ignores write errors, which mean that the browser has disconnected.
func (p *reportPage) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if request.Context().Err() != nil {
		return
	}
	spans, omittedTraces := p.session.SnapshotEnded(p.checker.getRetention(htmlreport.Format))
	result := spans.Finish()
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Security-Policy", "frame-ancestors 'none'")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(pageWriteTimeout))
	if !result.HasGenAI() {
		_, _ = fmt.Fprintf(w, emptyPage, report.FormatCount(result.Spans, "span"))
		return
	}
	r := p.checker.newReport(result, "Received by listen until "+time.Now().Format(time.TimeOnly))
	if omittedTraces > 0 {
		r.Notices = append(r.Notices, "the report omits "+report.FormatCount(omittedTraces, "trace")+" in progress; reload it later")
	}
	if count := p.session.EvictedTraces(); count > 0 {
		r.Notices = append(r.Notices, describeEviction(count))
	}
	_ = r.Write(w, htmlreport.Format)
}
