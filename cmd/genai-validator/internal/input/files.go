package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/traceformat"
)

const stdinPath = "-"

var (
	gzipMagic = []byte{0x1f, 0x8b}
	zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}

	// traceExtensions mark the files in a directory for which invalid content is an error.
	traceExtensions = []string{".json", ".jsonl", ".ndjson", ".otlp", ".pb", ".binpb"}
	// archiveExtensions may follow those.
	archiveExtensions = []string{".gz", ".zst", ".bz2", ".xz", ".zip"}
)

// File is one input of [Read].
type File struct {
	Path string
	// discovered is set for a file that was found by walking a directory.
	discovered bool
}

// ListFiles expands directories, in lexical order. total is zero if the size of any input is unknown.
func ListFiles(paths []string, notice func(string)) (files []File, total int64, err error) {
	sizeKnown := true
	for _, path := range paths {
		// The separator makes the walk enter a directory that is a symbolic link.
		root := path + string(filepath.Separator)
		switch info, statErr := os.Stat(path); {
		case path == stdinPath, statErr == nil && !info.IsDir() && !info.Mode().IsRegular():
			files = append(files, File{Path: path})
			sizeKnown = false
		case statErr != nil:
			err = File{Path: path}.wrapError(statErr)
		case !info.IsDir():
			files = append(files, File{Path: path})
			total += info.Size()
		default:
			err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
				f := File{Path: path, discovered: true}
				if err != nil || path == root {
					return f.wrapError(err)
				}
				isHidden := strings.HasPrefix(entry.Name(), ".")
				switch info, err := os.Stat(path); {
				case entry.IsDir() && isHidden:
					notice(path + ": a hidden directory; skipped")
					return filepath.SkipDir
				case entry.IsDir():
				case isHidden:
					notice(path + ": a hidden file; skipped")
				case errors.Is(err, fs.ErrNotExist) && !f.hasTraceExtension():
					notice(path + ": a broken link, or deleted; skipped")
				case err != nil:
					return f.wrapError(err)
				case !info.Mode().IsRegular():
					notice(path + ": not a regular file; skipped")
				default:
					files = append(files, f)
					total += info.Size()
				}
				return nil
			})
		}
		if err != nil {
			return nil, 0, err
		}
	}
	if !sizeKnown {
		total = 0
	}
	return files, total, nil
}

// split emits the file's chunks, and copies the bytes that it reads to counter. resourceLimit is that of a [batcher].
func (f File) split(stdin io.Reader, counter io.Writer, resourceLimit int, emit emitter) error {
	source := stdin
	if f.Path != stdinPath {
		opened, err := os.Open(f.Path)
		if err != nil {
			return err
		}
		defer func() { _ = opened.Close() }()
		source = opened
	}
	content := bufio.NewReaderSize(io.TeeReader(source, counter), 64<<10)
	switch head, _ := content.Peek(len(zstdMagic)); {
	case bytes.HasPrefix(head, gzipMagic):
		decompressed, err := gzip.NewReader(content)
		if err != nil {
			return newDecompressionError(err)
		}
		content = bufio.NewReader(decompressor{decompressed})
	case bytes.HasPrefix(head, zstdMagic):
		decompressed, err := zstd.NewReader(content, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return newDecompressionError(err)
		}
		defer decompressed.Close()
		content = bufio.NewReader(decompressor{decompressed})
	}
	switch container := detectUnsupportedContainer(content); {
	case container != nil:
		return container
	case isFramed(content):
		return splitFrames(content, resourceLimit, emit)
	case isRequest(content):
		return splitRequest(content, emit)
	}
	return splitText(transform.NewReader(content, unicode.BOMOverride(transform.Nop)), resourceLimit, emit)
}

// A decompressor wraps read errors, so that a corrupt archive is not mistaken for a truncated last line.
type decompressor struct{ io.Reader }

func (d decompressor) Read(p []byte) (int, error) {
	n, err := d.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = newDecompressionError(err)
	}
	return n, err
}

func newDecompressionError(cause error) error {
	return &parseError{message: "the compressed data is corrupt or truncated: " + cause.Error()}
}

// wrapError prefixes err with the file's name and line, as in "spans.jsonl:3: cause".
func (f File) wrapError(err error) error {
	if err == nil {
		return nil
	}
	name := f.Path
	if name == stdinPath {
		name = "standard input"
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	if parseErr, ok := errors.AsType[*parseError](err); ok && parseErr.line > 0 {
		name += fmt.Sprint(":", parseErr.line)
	}
	if parseErr, ok := errors.AsType[*traceformat.Error](err); ok {
		name += fmt.Sprint(":", parseErr.Line)
	}
	return fmt.Errorf("%s: %w", name, err)
}

// classifyError converts the error that ended a file to a notice, if reading can continue.
func (f File) classifyError(err error) error {
	switch e, isParseError := errors.AsType[*parseError](err); {
	case !isParseError:
	case e.kind == kindEmpty, f.discovered && e.kind == kindNoTraces,
		f.discovered && (e.kind == kindNotJSON || e.kind == kindOversized) && !f.hasTraceExtension():
		return parseErrorf(kindNotice, e.line, "%v; skipped", err)
	case e.kind == kindNoTraces, e.kind == kindNotJSON, e.kind == kindUnsupported:
		return fmt.Errorf("%w\n%s", err, supportedFormatsHelp)
	}
	return err
}

func (f File) hasTraceExtension() bool {
	name := strings.ToLower(f.Path)
	if extension := filepath.Ext(name); slices.Contains(archiveExtensions, extension) {
		name = strings.TrimSuffix(name, extension)
	}
	return slices.Contains(traceExtensions, filepath.Ext(name))
}
