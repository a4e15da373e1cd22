package input

import (
	"cmp"
	"encoding/json/jsontext"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/traceformat"
)

const (
	// maxKeys bounds the keys that are stored to detect an object's format.
	maxKeys = 256
	// maxKeyBytes exceeds the length of any key that detection uses.
	maxKeyBytes = 32
	// maxWrappers bounds the arrays and objects around a span or a request.
	maxWrappers = 8
)

// A walker descends to the spans of one JSON document, so that no document has
// to fit in memory.
type walker struct {
	tokens *tokenizer
	batch  *batcher
	// start is the offset of the document.
	start int64
	contents
	// deferredSpans collects Langfuse's observations while a "trace" is read.
	deferredSpans *[]bufferedSpan
	// inEvents is set within the log events that the AWS CLI gets from CloudWatch.
	inEvents bool
	// pages has the objects that are responses of a paginated API.
	pages []*page
}

// contents is what a document holds.
type contents struct {
	// hasTraces is set by a request or a span in any format, and hasRecords by a span record.
	hasTraces, hasRecords bool
	// hasLogs is set by an OTLP logs request.
	hasLogs bool
	// signals lists the other kinds of telemetry.
	signals []string
	// partialLine is the line at which Tempo marks the trace as partial, or zero.
	partialLine int
}

func (c *contents) addSignal(signal string) {
	if !slices.Contains(c.signals, signal) {
		c.signals = append(c.signals, signal)
	}
}

// walkStats describes how much of a value was recognized.
type walkStats struct {
	// recognized is set if any part was recognized.
	recognized bool
	// unknownCount counts the parts that were not, and line is that of the first.
	unknownCount, line int
}

func (t *walkStats) add(other walkStats) {
	if t.unknownCount == 0 {
		t.line = other.line
	}
	t.recognized = t.recognized || other.recognized
	t.unknownCount += other.unknownCount
}

// readValue reads spans, requests, and the arrays and objects that hold them.
// parent is the header of the enclosing object, if there is one.
func (w *walker) readValue(parent *header) (t walkStats, err error) {
	kind := w.tokens.PeekKind()
	if (kind != '{' && kind != '[') || w.tokens.StackDepth() > maxWrappers {
		err = w.tokens.SkipValue()
		return walkStats{unknownCount: 1, line: w.tokens.line()}, err
	}
	if _, err := w.tokens.ReadToken(); err != nil {
		return t, err
	}
	if kind == '{' {
		return w.readObject(parent)
	}
	err = w.tokens.readUntil(']', func() error {
		element, err := w.readValue(parent)
		t.add(element)
		return err
	})
	t.recognized = t.recognized || t.unknownCount == 0
	return t, err
}

// An object is the state of a JSON object that is being read.
type object struct {
	header
	keys traceformat.Keys
	// camelCase is set by "traceId". Other files than traces often have a "trace_id".
	camelCase bool
	walkStats
	// Langfuse's export lists its observations twice: as summaries within "trace", and in full as its sibling.
	summarySpans []bufferedSpan
	hasFullSpans bool
	// page is set by a member that only a response of a paginated API has.
	page *page
}

func (w *walker) readObject(parent *header) (walkStats, error) {
	start := w.tokens.offset() - 1
	o := &object{header: header{line: w.tokens.line()}, keys: make(traceformat.Keys, 0, 16)}
	if err := w.tokens.readMembers(func(key string) error { return w.readMember(o, key) }); err != nil {
		return o.walkStats, err
	}
	if !o.hasFullSpans {
		for _, span := range o.summarySpans {
			if err := w.add(span); err != nil {
				return o.walkStats, err
			}
		}
	}
	if o.used {
		if err := w.batch.endResource(); err != nil {
			return o.walkStats, err
		}
	}
	switch f, unsupportedErr := traceformat.Detect(o.keys), detectUnsupportedJSON(o); {
	case unsupportedErr != nil && !o.recognized:
		return o.walkStats, unsupportedErr
	case f != traceformat.Unknown:
		o.recognized = true
		text := w.tokens.text.slice(start, w.tokens.offset())
		if text == nil {
			return o.walkStats, newSizeError(o.header.line, "a span", maxValueBytes)
		}
		return o.walkStats, w.addSavedSpan(f, text, o.header.line, parent)
	case o.recognized || len(o.keys) == 0:
		o.recognized = true
		if o.page != nil {
			w.pages = append(w.pages, o.page)
		}
		return o.walkStats, nil
	case o.keys.Has("severitynumber", "severitytext", "observedtimeunixnano", "rawoteljson"):
		w.addSignal("logs that are not in OTLP requests")
		return walkStats{recognized: true}, nil
	}
	return walkStats{unknownCount: 1, line: o.header.line}, nil
}

func (w *walker) readMember(o *object, key string) error {
	normalized := traceformat.NormalizeKey(key[:min(len(key), maxKeyBytes)])
	if len(o.keys) < maxKeys {
		o.keys = append(o.keys, normalized)
	}
	o.camelCase = o.camelCase || key == "traceId"
	switch normalized {
	case "resourcespans", "batches":
		if normalized == "batches" && w.tokens.PeekKind() != '[' {
			break
		}
		w.hasTraces, o.recognized = true, true
		return w.tokens.readObjects(key, w.readResource)
	case "resourcelogs":
		w.hasLogs, o.recognized = true, true
		return w.readLogs(key)
	case "resourcemetrics", "resourceprofiles":
		w.addSignal(normalized[len("resource"):])
		o.recognized = true
	case "trace":
		outer := w.deferredSpans
		w.deferredSpans = &o.summarySpans
		defer func() { w.deferredSpans = outer }()
		return w.readNested(o)
	case "observations":
		previousCount := w.batch.spanCount
		defer func() { o.hasFullSpans = w.batch.spanCount > previousCount }()
		return w.readNested(o)
	case "result", "data", "traces", "spans", "rawoteljson", "@message":
		return w.readNested(o)
	case "events":
		// A span has events too, but not first.
		if len(o.keys) > 1 || w.inEvents {
			break
		}
		o.page = &page{api: cloudWatchAPI, line: o.header.line}
		w.inEvents = true
		defer func() { w.inEvents = false }()
		return w.readNested(o)
	case "message":
		if w.inEvents && w.tokens.PeekKind() == '"' {
			return w.readLogMessage(o)
		}
	case "meta", "nextcursor", "nexttoken", "nextpagetoken":
		value, err := w.tokens.ReadValue()
		o.page = cmp.Or(parsePage(normalized, value, o.header.line), o.page)
		return err
	case "processes":
		o.identified = true
		return w.readHeaderMember(&o.header, key)
	case "status":
		if w.tokens.PeekKind() != '"' {
			break
		}
		status, err := w.tokens.ReadValue()
		if string(status) == `"PARTIAL"` {
			w.partialLine = w.tokens.line()
		}
		return err
	}
	return w.tokens.SkipValue()
}

// readNested reads a member that may hold spans. If it holds none, it is just a member.
func (w *walker) readNested(o *object) error {
	inner, err := w.readValue(&o.header)
	if inner.recognized {
		o.walkStats.add(inner)
	}
	return err
}

// readLogMessage reads a string that may hold a span record. If it holds none, it is just a member.
func (w *walker) readLogMessage(o *object) error {
	message, err := w.tokens.ReadToken()
	if err != nil {
		return err
	}
	text := jsontext.Value(message.String())
	if text.Kind() != '{' || !text.IsValid(lenient) || traceformat.Detect(traceformat.ParseKeys(string(text))) != traceformat.Record {
		return nil
	}
	o.recognized = true
	return w.addSavedSpan(traceformat.Record, text, w.tokens.line(), nil)
}

// addSavedSpan adds the span object that has just been read.
func (w *walker) addSavedSpan(f traceformat.Format, text []byte, line int, parent *header) error {
	if err := checkJSON(text, line, "a span"); err != nil {
		return err
	}
	w.hasTraces = true
	w.hasRecords = w.hasRecords || f == traceformat.Record
	span := bufferedSpan{Format: f, Text: string(text), Line: line}
	switch {
	case f == traceformat.Jaeger && parent != nil:
		span.resource = parent
		parent.used = true
	case f == traceformat.Langfuse && w.deferredSpans != nil:
		*w.deferredSpans = append(*w.deferredSpans, span)
		w.discardReadText()
		return w.batch.addBytes(span.size(), line)
	}
	return w.add(span)
}

func (w *walker) add(span bufferedSpan) error {
	w.discardReadText()
	return w.batch.add(span)
}

// discardReadText frees the text of a document that is too long for backtracking.
func (w *walker) discardReadText() {
	if offset := w.tokens.offset(); offset-w.start > maxBufferedBytes {
		w.tokens.text.discardBefore(offset)
	}
}

// readResource reads one resource of an OTLP request.
func (w *walker) readResource() error {
	resource := &header{line: w.tokens.line()}
	err := w.tokens.readMembers(func(key string) error {
		switch key {
		case "scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans":
			return w.tokens.readObjects(key, func() error { return w.readScope(resource) })
		case "resource":
			resource.identified = true
		}
		return w.readHeaderMember(resource, key)
	})
	if err != nil {
		return err
	}
	return w.batch.endResource()
}

func (w *walker) readScope(resource *header) error {
	scope := &header{line: w.tokens.line()}
	return w.tokens.readMembers(func(key string) error {
		switch key {
		case "spans":
			return w.tokens.readElements(key, func() error { return w.readOTLPSpan(resource, scope) })
		case "scope", "instrumentationLibrary", "instrumentation_library":
			key = "scope"
			scope.identified = true
		}
		return w.readHeaderMember(scope, key)
	})
}

func (w *walker) readOTLPSpan(resource, scope *header) error {
	value, err := w.tokens.ReadValue()
	if err != nil {
		return err
	}
	line := w.tokens.text.lineAt(w.tokens.offset() - int64(len(value)))
	if value.Kind() != '{' {
		return parseErrorf(kindInvalid, line, `"spans" must hold objects`)
	}
	if err := checkJSON(value, line, "a span"); err != nil {
		return err
	}
	return w.add(bufferedSpan{traceformat.Span{Format: traceformat.OTLP, Text: string(value), Line: line}, resource, scope})
}

func (w *walker) readHeaderMember(h *header, key string) error {
	value, err := w.tokens.ReadValue()
	if err != nil {
		return err
	}
	h.add(key, value)
	if len(h.members) > maxValueBytes {
		return newSizeError(h.line, "a resource or a scope", maxValueBytes)
	}
	if err := checkJSON(value, h.line, "a resource or a scope"); err != nil {
		return err
	}
	return w.batch.addBytes(len(key)+len(value), h.line)
}
