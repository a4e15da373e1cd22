package sharedstate

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/extension/xextension/storage"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/storageclient"
)

const (
	// operationTimeout bounds one read or write, including its wait for a worker.
	operationTimeout = 2 * time.Second
	// readerCount is the number of concurrent reads if they can't be pipelined.
	readerCount = 16
	// tasksPerGoroutine keeps a small request sequential, so that its reads don't delay those for other traces' locks.
	tasksPerGoroutine = 32
	// maxBatchOperations is the size at which a batch takes no further caller's.
	maxBatchOperations = 512
)

// A pool runs storage operations on a fixed number of goroutines, so that a caller can stop waiting
// for one: redis_storage ignores a context's deadline during a read. It batches concurrent
// writes, and concurrent reads too if the storage has a [storageclient.ReadPipeline].
type pool struct {
	storage       storage.Client
	reads, writes chan *call
	// isPipelined is set once the batcher takes the reads.
	isPipelined atomic.Bool
	// failingSince is the start of the first operation that has failed since the last successful write, in nanoseconds since the epoch, or zero.
	failingSince atomic.Int64
}

// A call is one caller's operations. The caller may read their values only after done has yielded.
type call struct {
	operations []*storage.Operation
	done       chan error
}

func newPool(client storage.Client) *pool {
	return &pool{storage: client, reads: make(chan *call), writes: make(chan *call)}
}

// start runs the pool until ctx is done.
func (p *pool) start(ctx context.Context) {
	go runBatcher(ctx, p.writes, p.storage.Batch)
	reading, stopReaders := context.WithCancel(ctx)
	for range readerCount {
		go p.runReader(ctx, reading.Done())
	}
	go func() {
		defer stopReaders()
		if pipeline := p.waitForPipeline(ctx); pipeline != nil {
			stopReaders()
			p.isPipelined.Store(true)
			runBatcher(ctx, p.reads, pipeline.Read)
		}
		<-ctx.Done()
	}()
}

// waitForPipeline returns the storage's read pipeline once that has been verified, or nil if it has none that works.
func (p *pool) waitForPipeline(ctx context.Context) *storageclient.ReadPipeline {
	for {
		pipeline, err := storageclient.OpenReadPipeline(ctx, p.storage, keyPrefix+"probe")
		if err == nil || sleep(ctx, probeInterval) != nil {
			return pipeline
		}
	}
}

// get returns the value of key, or nil if there is none.
func (p *pool) get(ctx context.Context, key string) ([]byte, error) {
	operation := storage.GetOperation(key)
	if err := p.submit(ctx, p.reads, operation); err != nil {
		return nil, err
	}
	return operation.Value, nil
}

// read sets the value of each operation. They share a round trip if reads are pipelined.
func (p *pool) read(ctx context.Context, operations []*storage.Operation) error {
	if p.isPipelined.Load() {
		return p.submit(ctx, p.reads, operations...)
	}
	for _, operation := range operations {
		if err := p.submit(ctx, p.reads, operation); err != nil {
			return err
		}
	}
	return nil
}

// write applies operations in order. After an error, any of them may have been applied, or still be.
func (p *pool) write(ctx context.Context, operations ...*storage.Operation) error {
	if len(operations) == 0 {
		return nil
	}
	err := p.submit(ctx, p.writes, operations...)
	if err == nil {
		p.failingSince.Store(0)
	}
	return err
}

// setThenGet writes value to setKey, and then reads getKey.
func (p *pool) setThenGet(ctx context.Context, setKey string, value []byte, getKey string) ([]byte, error) {
	if err := p.write(ctx, storage.SetOperation(setKey, value)); err != nil {
		return nil, err
	}
	return p.get(ctx, getKey)
}

func (p *pool) submit(ctx context.Context, queue chan<- *call, operations ...*storage.Operation) error {
	startTime := time.Now()
	err := runCall(ctx, queue, operations)
	// The end of the caller's context says nothing about the storage.
	if err != nil && ctx.Err() == nil {
		p.failingSince.CompareAndSwap(0, startTime.UnixNano())
	}
	return err
}

func runCall(ctx context.Context, queue chan<- *call, operations []*storage.Operation) error {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	c := &call{operations, make(chan error, 1)}
	select {
	case queue <- c:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-c.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *pool) runReader(ctx context.Context, stop <-chan struct{}) {
	for {
		select {
		case c := <-p.reads:
			var err error
			for _, operation := range c.operations {
				if err == nil {
					operation.Value, err = p.storage.Get(ctx, operation.Key)
				}
			}
			c.done <- err
		case <-stop:
			return
		}
	}
}

// runBatcher passes the operations of all calls that are waiting in queue to runBatch, until ctx is done.
func runBatcher(ctx context.Context, queue <-chan *call, runBatch func(context.Context, ...*storage.Operation) error) {
	for {
		select {
		case first := <-queue:
			calls, operations := collectCalls(first, queue)
			err := runBatch(ctx, operations...)
			for _, c := range calls {
				c.done <- err
			}
		case <-ctx.Done():
			return
		}
	}
}

// collectCalls returns first and the calls that are waiting in queue, with all their operations.
func collectCalls(first *call, queue <-chan *call) (calls []*call, operations []*storage.Operation) {
	for c := first; ; {
		calls = append(calls, c)
		operations = append(operations, c.operations...)
		if len(operations) >= maxBatchOperations {
			return calls, operations
		}
		select {
		case c = <-queue:
		default:
			return calls, operations
		}
	}
}

// runConcurrently calls run with 0 to count-1, on up to readerCount goroutines. Each stops at its first error.
func runConcurrently(count int, run func(index int) error) error {
	errs := make([]error, min(1+count/tasksPerGoroutine, readerCount))
	var workers sync.WaitGroup
	runWorker := func(worker int) {
		for i := worker; i < count && errs[worker] == nil; i += len(errs) {
			errs[worker] = run(i)
		}
	}
	for worker := 1; worker < len(errs); worker++ {
		workers.Go(func() { runWorker(worker) })
	}
	runWorker(0)
	workers.Wait()
	return cmp.Or(errs...)
}

// sleep returns an error if ctx is done before duration has passed.
func sleep(ctx context.Context, duration time.Duration) error {
	if duration <= 0 {
		return nil
	}
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
