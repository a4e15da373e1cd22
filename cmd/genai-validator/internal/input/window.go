package input

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
)

const (
	readBytes = 64 << 10
	jsonSpace = " \t\r\n"
	// lookahead is read beyond the returned text, so that replacePythonFloats sees complete tokens.
	lookahead = 16
)

// A window is the part of a text that may still be needed: to copy a span from,
// to count lines in, or to backtrack to after a truncated line. Offsets are from the
// start of the text.
type window struct {
	source io.Reader
	// err ended the source.
	err error

	// text starts at base. Text before retainedFrom may be discarded.
	text               []byte
	base, retainedFrom int64
	// line is the number of the line at lineOffset.
	line       int
	lineOffset int64
}

func newWindow(source io.Reader) *window { return &window{source: source, line: 1} }

func (w *window) end() int64 { return w.base + int64(len(w.text)) }

// readFrom returns the text that has been read from an offset on, and reads more if there is none.
func (w *window) readFrom(offset int64) ([]byte, error) {
	w.readTo(offset)
	text := w.text[offset-w.base:]
	switch {
	case w.err == nil:
		return text[:len(text)-lookahead], nil
	case len(text) == 0:
		return nil, w.err
	}
	return text, nil
}

func (w *window) readTo(offset int64) {
	for w.err == nil && w.end() <= offset+lookahead {
		w.fill()
	}
}

func (w *window) fill() {
	if discarded := int(w.retainedFrom - w.base); discarded > len(w.text)/2 {
		w.lineAt(max(w.retainedFrom, w.lineOffset))
		w.text, w.base = w.text[:copy(w.text, w.text[discarded:])], w.retainedFrom
	}
	old := len(w.text)
	if cap(w.text)-old < readBytes {
		w.text = slices.Grow(w.text, max(readBytes, old/2))
	}
	var n int
	n, w.err = w.source.Read(w.text[old : old+readBytes])
	w.text = w.text[:old+n]
	replacePythonFloats(w.text[max(0, old-lookahead):])
}

// discardBefore allows the text before offset to be discarded.
func (w *window) discardBefore(offset int64) { w.retainedFrom = offset }

// slice returns a part of the text, valid until more is read, or nil if it was discarded.
func (w *window) slice(from, to int64) []byte {
	if from < w.retainedFrom {
		return nil
	}
	return w.text[from-w.base : to-w.base]
}

func (w *window) lineAt(offset int64) int {
	offset = min(max(offset, w.base), w.end())
	breaks := bytes.Count(w.text[min(offset, w.lineOffset)-w.base:max(offset, w.lineOffset)-w.base], []byte("\n"))
	if offset < w.lineOffset {
		breaks = -breaks
	}
	w.line, w.lineOffset = w.line+breaks, offset
	return w.line
}

// scan returns the first offset from the given one on at which find, given some
// text, gives an index. At the end of the text it returns that, and io.EOF.
func (w *window) scan(offset int64, find func([]byte) int) (int64, error) {
	start := offset
	for offset-start <= maxValueBytes {
		text, err := w.readFrom(offset)
		if err != nil {
			return offset, err
		}
		if i := find(text); i >= 0 {
			return offset + int64(i), nil
		}
		offset += int64(len(text))
	}
	return offset, newValueSizeError(w.lineAt(start))
}

func newValueSizeError(line int) *parseError {
	return newSizeError(line, "a value, a line of text or a run of blank lines", maxValueBytes)
}

// byteOrderMark remains inside a text that was concatenated from several files.
var byteOrderMark = []byte("\ufeff")

// skipSpace skips white space and byte-order marks.
func (w *window) skipSpace(start int64) (int64, error) {
	for offset := start; offset-start <= maxValueBytes; offset += int64(len(byteOrderMark)) {
		var err error
		offset, err = w.scan(offset, findNonSpace)
		if err != nil || !bytes.HasPrefix(w.text[offset-w.base:], byteOrderMark) {
			return offset, err
		}
	}
	return start, newValueSizeError(w.lineAt(start))
}

func findNonSpace(text []byte) int {
	if rest := bytes.TrimLeft(text, jsonSpace); len(rest) > 0 {
		return len(text) - len(rest)
	}
	return -1
}

// isLineStart reports whether offset follows a line break, or the byte-order mark of a concatenated file.
func (w *window) isLineStart(offset int64) bool {
	before := w.text[:offset-w.base]
	return bytes.HasSuffix(before, []byte("\n")) || bytes.HasSuffix(before, byteOrderMark)
}

// readLine returns the text from an offset to the line's break, valid until more is read.
func (w *window) readLine(offset int64) ([]byte, error) {
	end, err := w.scan(offset, func(text []byte) int { return bytes.IndexByte(text, '\n') })
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return w.slice(offset, end), nil
}

// keySuffixPattern can't be inside a string, where the quote would follow a backslash.
var keySuffixPattern = regexp.MustCompile(`\w": ?-?$`)

// pythonFloats are what Python's json module writes for floats that JSON lacks,
// each with valid JSON of the same length that is not a token count either.
var pythonFloats = [][2][]byte{{[]byte("NaN"), []byte(`"" `)}, {[]byte("Infinity"), []byte("1e999   ")}}

func replacePythonFloats(text []byte) {
	const context = len(`k": -`)
	for _, pair := range pythonFloats {
		for at := 0; ; at++ {
			i := bytes.Index(text[at:], pair[0])
			if i < 0 {
				break
			}
			at += i
			if keySuffixPattern.Match(text[max(0, at-context):at]) {
				copy(text[at:], pair[1])
			}
		}
	}
}
