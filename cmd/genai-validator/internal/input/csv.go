package input

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/traceformat"
)

const (
	// maxTitleLines bounds the lines before a CSV header, such as a title or Excel's "sep=;".
	maxTitleLines = 10
	csvDelimiters = ",;\t|"
)

// splitText emits the chunks of UTF-8 text, which is Phoenix's CSV or JSON.
func splitText(content io.Reader, resourceLimit int, emit emitter) error {
	text := bufio.NewReaderSize(content, readBytes)
	head, err := text.Peek(readBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		// Peek has consumed the error. The complete documents before it are still emitted.
		return splitJSON(io.MultiReader(bytes.NewReader(head), errorReader{err}), resourceLimit, emit)
	}
	source := &csvSource{text: text, lineEnd: findLineEnd(head), atLineStart: true}
	if delimiter, titleLines, found := findCSVHeader(head, source.lineEnd, traceformat.IsCSVHeader); found {
		source.titleLines = titleLines
		return splitCSV(source, delimiter, emit)
	}
	if _, titleLines, found := findCSVHeader(head, source.lineEnd, traceformat.ResemblesCSVHeader); found {
		return parseErrorf(kindNotJSON, titleLines+1, "this CSV does not have Phoenix's column names, such as context.span_id and start_time; keep the header of the export")
	}
	return splitJSON(text, resourceLimit, emit)
}

type errorReader struct{ err error }

func (r errorReader) Read([]byte) (int, error) { return 0, r.err }

// findLineEnd returns CR if the first line of head ends in CR alone, as in Excel's CSV for Macintosh, and otherwise LF.
func findLineEnd(head []byte) byte {
	if index := bytes.IndexAny(head, "\r\n"); index >= 0 && !bytes.HasPrefix(head[index:], []byte("\r\n")) {
		return head[index]
	}
	return '\n'
}

// findCSVHeader returns the delimiter of the first line of head whose cells satisfy isHeader, and the number of lines before it.
func findCSVHeader(head []byte, lineEnd byte, isHeader func([]string) bool) (delimiter rune, titleLines int, found bool) {
	for line := range bytes.SplitSeq(head, []byte{lineEnd}) {
		if first := bytes.TrimLeft(line, jsonSpace); titleLines > maxTitleLines || bytes.IndexAny(first[:min(len(first), 1)], "{[") == 0 {
			break
		}
		for _, delimiter := range csvDelimiters {
			if isHeader(strings.Split(strings.ReplaceAll(string(line), `"`, ""), string(delimiter))) {
				return delimiter, titleLines, true
			}
		}
		titleLines++
	}
	return 0, 0, false
}

// splitCSV emits each row as a span record. A later header, as in concatenated files, replaces the first.
func splitCSV(source *csvSource, delimiter rune, emit emitter) error {
	rows := csv.NewReader(source)
	rows.Comma, rows.FieldsPerRecord, rows.ReuseRecord = delimiter, -1, true
	batch := &batcher{emit: emit}
	var header *traceformat.CSVHeader
	for {
		cells, err := rows.Read()
		if err != nil {
			return finishCSV(batch, err)
		}
		line, _ := rows.FieldPos(0)
		source.startRow(line)
		switch {
		case !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" }):
		case header == nil || traceformat.IsCSVHeader(cells):
			header, err = traceformat.ParseCSVHeader(cells, line)
		default:
			err = addCSVRow(batch, header, cells, line)
		}
		if err != nil {
			return finishCSV(batch, err)
		}
	}
}

func addCSVRow(batch *batcher, header *traceformat.CSVHeader, cells []string, line int) error {
	record, err := header.ConvertRow(cells, line)
	if err != nil {
		return err
	}
	if err := checkJSON(record, line, "a span"); err != nil {
		return err
	}
	if err := batch.add(bufferedSpan{Format: traceformat.Record, Text: string(record), Line: line}); err != nil {
		return err
	}
	return batch.endDocument()
}

// finishCSV emits the remaining rows, and converts the error that ended the file.
func finishCSV(batch *batcher, cause error) error {
	if err := batch.flush(); err != nil {
		return err
	}
	syntax, isSyntaxError := errors.AsType[*csv.ParseError](cause)
	switch {
	case isSyntaxError:
		return parseErrorf(kindInvalid, syntax.Line, "invalid CSV in the row that starts on line %d: %v", syntax.StartLine, syntax.Err)
	case !errors.Is(cause, io.EOF):
		return markInvalid(cause, true)
	case batch.spanCount == 0:
		return parseErrorf(kindEmpty, 0, "it has a header and no rows")
	}
	return nil
}

// A csvSource feeds a [csv.Reader], which would buffer a row of any size. It returns at most one line per call,
// without the byte-order mark of a concatenated file, and makes title lines empty.
type csvSource struct {
	text        *bufio.Reader
	lineEnd     byte
	titleLines  int
	atLineStart bool
	pending     []byte
	err         error
	// rowBytes and rowDelimiters count what was read since the row that starts on previousLine.
	rowBytes, rowDelimiters, previousLine int
}

func (s *csvSource) startRow(previousLine int) {
	s.rowBytes, s.rowDelimiters, s.previousLine = 0, 0, previousLine
}

func (s *csvSource) Read(p []byte) (int, error) {
	for len(s.pending) == 0 && s.err == nil {
		s.readLine()
	}
	if len(s.pending) == 0 {
		return 0, s.err
	}
	n := copy(p, s.pending)
	s.pending = s.pending[n:]
	return n, nil
}

func (s *csvSource) readLine() {
	line, err := s.text.ReadSlice(s.lineEnd)
	if err == nil {
		line[len(line)-1] = '\n'
	}
	if s.atLineStart {
		line = bytes.TrimPrefix(line, byteOrderMark)
	}
	if s.titleLines > 0 {
		s.titleLines--
		line = []byte("\n")
	}
	s.atLineStart = err == nil
	if !errors.Is(err, bufio.ErrBufferFull) {
		s.err = err
	}
	s.rowBytes += len(line)
	for _, delimiter := range []byte(csvDelimiters) {
		s.rowDelimiters += bytes.Count(line, []byte{delimiter})
	}
	switch {
	case s.rowBytes > maxValueBytes:
		s.err = newSizeError(s.previousLine, "the next row", maxValueBytes)
	case s.rowDelimiters > maxValues:
		s.err = newValueCountError(s.previousLine, "the next row")
	default:
		s.pending = line
	}
}
