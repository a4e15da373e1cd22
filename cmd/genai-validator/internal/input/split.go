package input

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"io"
	"regexp"
	"strings"
)

// maxTruncationNotices is the maximum number of truncated lines per file that get a notice of their own.
const maxTruncationNotices = 10

var (
	// jsonPrefixPattern distinguishes an invalid document from a line of program output.
	jsonPrefixPattern = regexp.MustCompile(`^[\[\s]*\{\s*["}]`)
	// requestPrefixPattern can't be inside a string, where its quotes would be escaped.
	requestPrefixPattern = regexp.MustCompile(`\{"resource(Spans|Metrics|Logs)"`)
)

// A splitter reads text as a sequence of JSON documents, and handles truncated documents and the text between documents.
type splitter struct {
	text   *window
	tokens *tokenizer
	batch  *batcher
	emit   emitter

	// contents summarizes the complete documents so far.
	contents
	// firstSkipped is the first unrecognized line or value, and skippedCount counts them all.
	firstSkipped   *parseError
	skippedCount   int
	truncatedCount int
	// rereadBytes counts the bytes read again after backtracking. It is bounded to keep reading linear.
	rereadBytes int64
}

func splitJSON(source io.Reader, resourceLimit int, emit emitter) error {
	s := &splitter{text: newWindow(source), batch: &batcher{emit: emit, resourceLimit: resourceLimit}, emit: emit}
	s.tokens = &tokenizer{text: s.text}
	s.tokens.seek(0)
	var err error
	for err == nil {
		err = s.readDocument()
	}
	if errors.Is(err, io.EOF) {
		err = s.finish()
	}
	// The complete documents before an error are valid.
	if flushErr := s.batch.flush(); flushErr != nil {
		return flushErr
	}
	return markInvalid(err, s.hasTraces)
}

// markInvalid makes a parse error one of a trace file if afterTraces is set, so that its text is not skipped.
func markInvalid(err error, afterTraces bool) error {
	if parseErr, ok := errors.AsType[*parseError](err); ok && afterTraces && parseErr.kind != kindUnsupported {
		parseErr.kind = kindInvalid
	}
	return err
}

// readDocument reads one document, or skips the text at its position.
func (s *splitter) readDocument() error {
	s.text.discardBefore(s.tokens.offset())
	start, err := s.text.skipSpace(s.tokens.offset())
	if err != nil {
		return err
	}
	hasByteOrderMark := bytes.Contains(s.text.slice(s.tokens.offset(), start), byteOrderMark)
	s.text.discardBefore(start)
	// The decoder must not request the white space that was discarded, and rejects a byte-order mark.
	if start > s.tokens.next || hasByteOrderMark {
		s.tokens.seek(start)
	}
	line := s.text.lineAt(start)
	if first := s.text.slice(start, start+1)[0]; first != '{' && first != '[' {
		return s.resynchronize(start, line, parseErrorf(kindNotJSON, line, "this is not JSON"))
	}
	w := walker{tokens: s.tokens, batch: s.batch, start: start}
	t, err := w.readValue(nil)
	if err != nil {
		s.rereadBytes += s.tokens.errorOffset(err) - start
		return s.resynchronize(start, line, markInvalid(s.convertError(err, line), w.hasTraces))
	}
	s.hasTraces, s.hasRecords = s.hasTraces || w.hasTraces, s.hasRecords || w.hasRecords
	s.hasLogs = s.hasLogs || w.hasLogs
	for _, signal := range w.signals {
		s.addSignal(signal)
	}
	if w.hasTraces && w.partialLine > 0 && !w.hasRecords {
		s.emit.notify(w.partialLine, "Tempo marks this trace as partial, so spans may be missing")
	}
	if err := s.recordSkipped(t.unknownCount, parseErrorf(kindNoTraces, t.line, "this JSON contains no span")); err != nil {
		return err
	}
	for _, p := range w.pages {
		if err := s.emit(newPageChunk(p)); err != nil {
			return err
		}
	}
	return s.batch.endDocument()
}

// convertError converts an error in the document that starts on the given line.
func (s *splitter) convertError(err error, start int) error {
	// The decoder may have wrapped an error of its source.
	if parseErr, ok := errors.AsType[*parseError](err); ok {
		return parseErr
	}
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return parseErrorf(kindNotJSON, start, "the JSON that starts here is truncated")
	}
	// A bad character is named. A bad escape would be quoted with what follows it.
	cause, _, _ := strings.Cut(syntax.Err.Error(), " `")
	cause, _, _ = strings.Cut(cause, ` "`)
	line := s.text.lineAt(s.tokens.errorOffset(err))
	if line != start {
		return parseErrorf(kindNotJSON, line, "invalid JSON in the document that starts on line %d: %s", start, cause)
	}
	return parseErrorf(kindNotJSON, line, "invalid JSON: %s", cause)
}

// resynchronize continues after an unreadable document if it is a truncated line or is not JSON. Otherwise it returns cause.
func (s *splitter) resynchronize(start int64, line int, cause error) error {
	parseErr, isParseError := errors.AsType[*parseError](cause)
	if !isParseError || s.batch.streaming || s.text.retainedFrom != start || s.rereadBytes > 4*start+maxValueBytes {
		return cause
	}
	s.batch.dropDocument()
	next, err := s.findEndOfTruncatedLine(start)
	if sizeErr, ok := errors.AsType[*parseError](err); ok && sizeErr.kind == kindOversized {
		return cause
	}
	if err != nil {
		return err
	}
	if next > start {
		s.truncatedCount++
		if s.truncatedCount <= maxTruncationNotices {
			s.emit.notify(line, "this line is truncated; it is skipped")
		}
		s.tokens.seek(next)
		return nil
	}
	head, err := s.text.readFrom(start)
	if err != nil || parseErr.kind != kindNotJSON || jsonPrefixPattern.Match(head[:min(len(head), 256)]) {
		return cause
	}
	return s.skipText(start, line, parseErr)
}

// findEndOfTruncatedLine returns the offset of the next document if the line at start is a truncated document, and otherwise zero.
func (s *splitter) findEndOfTruncatedLine(start int64) (int64, error) {
	line, err := s.text.readLine(start)
	if err != nil {
		return 0, err
	}
	// After a crash, the file exporter appends its next request to what it had written.
	if at := requestPrefixPattern.FindIndex(line[1:]); at != nil {
		if head := line[:at[0]+1]; sharesPrefix(bytes.Trim(head, "\x00"), line[at[0]+1:], len(`{"resource`)) && isTruncatedJSON(head) {
			return start + int64(len(head)), nil
		}
	}
	if !isTruncatedJSON(line) || (line[0] != '{' && !s.hasTraces && !jsonPrefixPattern.Match(line)) {
		return 0, nil
	}
	const keyBytes = 8
	opening := bytes.Clone(bytes.TrimRight(line[:min(len(line), keyBytes)], "\r"))
	next, err := s.text.skipSpace(start + int64(len(line)))
	if errors.Is(err, io.EOF) {
		return next, nil
	}
	if err == nil {
		line, err = s.text.readLine(next)
	}
	// The next line must be a document of its own, and no part of this one.
	if err != nil || opening[0] == '[' || line[0] != '{' || !s.text.isLineStart(next) ||
		bytes.HasSuffix(bytes.TrimRight(line, jsonSpace), []byte(",")) || (!s.hasTraces && !sharesPrefix(opening, line, keyBytes)) {
		return 0, err
	}
	return next, nil
}

// sharesPrefix reports whether b starts with the first n bytes of a, or with all of a shorter a.
func sharesPrefix(a, b []byte, n int) bool { return bytes.HasPrefix(b, a[:min(len(a), n)]) }

// isTruncatedJSON reports whether a text is the start of a JSON object or array. A
// crash can also leave zeros where the rest should be.
func isTruncatedJSON(text []byte) bool {
	text = bytes.TrimRight(text, "\r\x00")
	if len(text) == 0 {
		return true
	}
	return (text[0] == '{' || text[0] == '[') && errors.Is(jsontext.NewDecoder(bytes.NewBuffer(text), lenient).SkipValue(), io.ErrUnexpectedEOF)
}

// skipText skips the lines that a program has printed between its spans.
func (s *splitter) skipText(start int64, number int, parseErr *parseError) error {
	for ; ; number++ {
		line, err := s.text.readLine(start)
		if err != nil {
			return err
		}
		if known := detectUnsupportedText(line, number); known != nil && !s.hasTraces {
			return known
		}
		if err := s.recordSkipped(1, parseErr); err != nil {
			return err
		}
		if !s.hasTraces && (start > maxTextBytes || bytes.IndexByte(line, 0) >= 0) {
			return s.firstSkipped
		}
		// Output without a trailing line break is followed on the same line by a span's opening brace.
		if text := bytes.TrimRight(line, "\r"); len(text) > 1 && text[len(text)-1] == '{' {
			s.tokens.seek(start + int64(len(text)) - 1)
			return nil
		}
		start += int64(len(line))
		s.text.discardBefore(start)
		// Reading the next document returns any error again.
		if rest, _ := s.text.readFrom(start); len(rest) < 2 || bytes.ContainsAny(rest[1:2], "{[\r\n") || rest[1] == byteOrderMark[0] {
			s.tokens.seek(start)
			return nil
		}
		start++
	}
}

// recordSkipped counts n lines or values that are not spans. Only span records are mixed with other output, so
// with any other format they are an error.
func (s *splitter) recordSkipped(n int, first *parseError) error {
	s.skippedCount += n
	if n > 0 && s.firstSkipped == nil {
		s.firstSkipped = first
	}
	if s.firstSkipped != nil && s.hasTraces && !s.hasRecords {
		return s.firstSkipped
	}
	return nil
}

// finish emits the summary notices, and returns an error if the text has neither traces nor OTLP logs.
func (s *splitter) finish() error {
	if more := s.truncatedCount - maxTruncationNotices; more > 0 {
		s.emit.notify(0, "%d more lines are truncated; they are skipped", more)
	}
	switch {
	case s.firstSkipped != nil && !s.hasTraces:
		return s.firstSkipped
	case s.firstSkipped != nil:
		s.emit.notify(s.firstSkipped.line, "this is not a span; it is skipped, as are all such lines and values (%d in all)", s.skippedCount)
	case s.hasTraces || s.hasLogs || s.truncatedCount > 0:
	case len(s.signals) > 0:
		return parseErrorf(kindNoTraces, 0, "it holds only %s, and no traces", strings.Join(s.signals, " and "))
	default:
		return parseErrorf(kindEmpty, 0, "it is empty")
	}
	return nil
}
