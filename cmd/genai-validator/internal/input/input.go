package input

import (
	"context"
	"io"
	"runtime"
	"slices"
	"sync"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/traceformat"
)

// maxDecoders bounds the memory in flight. One splitter can't feed more.
const maxDecoders = 6

// largeChunkBytes is the size from which reading pauses until the chunk has been consumed.
const largeChunkBytes = 2 << 20

// Options has the standard input and the callbacks for [Read].
type Options struct {
	// Stdin is read for the path "-".
	Stdin io.Reader
	// NeedsSchemaURLs spends memory on large resources in JSON, to keep a schema URL that follows their spans.
	NeedsSchemaURLs bool
	// Logs is called with log records, which may lack their resource. Those that can't be GenAI events may be omitted.
	Logs func(plog.Logs) error
	// Notice is called for input that was skipped or is incomplete.
	Notice func(string)
	// Progress is called with the number of bytes read. The total is zero if unknown.
	Progress func(done, total int64)
}

// A chunk is a part of a file that can be decoded independently.
type chunk struct {
	size   int
	decode func() (traceformat.Batch, error)
	// page is set for a chunk that only marks the end of a page.
	page *page
}

// newErrorChunk returns a chunk that delivers err, which may be a notice, in the order of the input.
func newErrorChunk(err error) chunk {
	return chunk{decode: func() (traceformat.Batch, error) { return traceformat.Batch{}, err }}
}

// An emitter receives a file's chunks.
type emitter func(chunk) error

// notify emits a notice. If reading is canceled, emitting the next chunk returns the error.
func (emit emitter) notify(line int, format string, args ...any) {
	_ = emit(newErrorChunk(parseErrorf(kindNotice, line, format, args...)))
}

// A job is a chunk that is being decoded.
type job struct {
	file File
	page *page
	// wait blocks until the chunk is decoded.
	wait      func() (traceformat.Batch, error)
	bytesRead int64
	consumed  chan struct{}
}

// Read passes the traces in files and directories to consume, in batches. It stops at the
// first error. consume and the options' functions are called on the caller's goroutine.
func Read(ctx context.Context, paths []string, options Options, consume func(ptrace.Traces) error) error {
	files, total, err := ListFiles(paths, options.Notice)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	q := &queue{ctx: ctx, jobs: make(chan job, min(runtime.GOMAXPROCS(0), maxDecoders))}
	resourceLimit := maxBufferedBytes
	if options.NeedsSchemaURLs {
		resourceLimit = maxResourceBytes
	}
	go q.readFiles(files, options.Stdin, resourceLimit)
	var pages pageTracker
	var observations observationTracker
	for j := range q.jobs {
		if j.page != nil {
			pages.add(j.file, j.page)
			continue
		}
		batch, err := j.wait()
		if isNotice(err) {
			options.Notice(j.file.wrapError(err).Error())
			continue
		}
		if err != nil {
			return j.file.wrapError(err)
		}
		observations.add(j.file, batch.Observations)
		options.Progress(j.bytesRead, total)
		if line := batch.InvalidLogLine; line > 0 {
			options.Notice(j.file.wrapError(parseErrorf(kindNotice, line, "this log record is not valid OTLP; it is skipped, as are any others")).Error())
		}
		if batch.Logs.LogRecordCount() > 0 {
			if err := options.Logs(batch.Logs); err != nil {
				return err
			}
		}
		if err := consume(batch.Traces); err != nil {
			return err
		}
		close(j.consumed)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, notice := range slices.Concat(pages.listNotices(), observations.listNotices()) {
		options.Notice(notice.Error())
	}
	return nil
}

// A queue decodes chunks concurrently, and keeps them in order.
type queue struct {
	ctx       context.Context
	jobs      chan job
	bytesRead int64
}

// Write counts the bytes that are read.
func (q *queue) Write(p []byte) (int, error) {
	q.bytesRead += int64(len(p))
	return len(p), nil
}

func (q *queue) submit(f File, c chunk) error {
	j := job{f, c.page, sync.OnceValues(c.decode), q.bytesRead, make(chan struct{})}
	select {
	case q.jobs <- j:
		go func() { _, _ = j.wait() }()
	case <-q.ctx.Done():
	}
	if c.size >= largeChunkBytes {
		select {
		case <-j.consumed:
		case <-q.ctx.Done():
		}
	}
	return q.ctx.Err()
}

func (q *queue) readFiles(files []File, stdin io.Reader, resourceLimit int) {
	defer close(q.jobs)
	for _, f := range files {
		err := f.classifyError(f.split(stdin, q, resourceLimit, func(c chunk) error { return q.submit(f, c) }))
		if err != nil && (q.submit(f, newErrorChunk(err)) != nil || !isNotice(err)) {
			return
		}
	}
}
