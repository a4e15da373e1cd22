package input

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
)

var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// A tokenizer reads JSON from any offset of a window on.
type tokenizer struct {
	jsontext.Decoder
	text *window
	// The decoder began at origin, and has been given the text up to next.
	origin, next int64
}

func (t *tokenizer) seek(offset int64) {
	t.origin, t.next = offset, offset
	t.Reset(t, lenient)
}

// Read feeds the decoder, which would buffer a value of any size.
func (t *tokenizer) Read(p []byte) (int, error) {
	pending := t.next - t.offset()
	if pending > maxValueBytes {
		return 0, newValueSizeError(t.line())
	}
	// This much text without a span is a value that is being skipped, and need not be retained.
	if t.next-t.text.retainedFrom > maxValueBytes+2*maxBufferedBytes {
		t.text.discardBefore(t.offset())
	}
	// The decoder moves what is pending at each read, so a long value is given in growing steps.
	step := min(pending, int64(len(p)), maxValueBytes-pending)
	t.text.readTo(t.next + step)
	text, err := t.text.readFrom(t.next)
	n := copy(p, text[:min(len(text), int(step)+readBytes)])
	t.next += int64(n)
	return n, err
}

// offset returns the end of the token that was read last.
func (t *tokenizer) offset() int64 { return t.origin + t.InputOffset() }

// errorOffset returns the offset at which the decoder returned err.
func (t *tokenizer) errorOffset(err error) int64 {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return t.origin + syntax.ByteOffset
	}
	return t.offset()
}

// line returns the line of the token that was read last.
func (t *tokenizer) line() int { return t.text.lineAt(t.offset()) }

// readUntil calls next for each value before the closing token, and reads that.
func (t *tokenizer) readUntil(closing jsontext.Kind, next func() error) error {
	for t.PeekKind() != closing {
		if err := next(); err != nil {
			return err
		}
	}
	_, err := t.ReadToken()
	return err
}

// readMembers visits the keys of an object that has been opened.
func (t *tokenizer) readMembers(value func(key string) error) error {
	return t.readUntil('}', func() error {
		key, err := t.ReadToken()
		if err != nil {
			return err
		}
		return value(key.String())
	})
}

// readElements visits an array. Null counts as an empty array.
func (t *tokenizer) readElements(key string, element func() error) error {
	switch first, err := t.ReadToken(); {
	case err != nil || first.Kind() == 'n':
		return err
	case first.Kind() != '[':
		return parseErrorf(kindInvalid, t.line(), "%q must be an array", key)
	}
	return t.readUntil(']', element)
}

// readObjects opens each object of an array.
func (t *tokenizer) readObjects(key string, object func() error) error {
	return t.readElements(key, func() error {
		switch first, err := t.ReadToken(); {
		case err != nil:
			return err
		case first.Kind() != '{':
			return parseErrorf(kindInvalid, t.line(), "%q must hold objects", key)
		}
		return object()
	})
}
