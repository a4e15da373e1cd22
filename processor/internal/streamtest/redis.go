package streamtest

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/extension/xextension/storage"
)

// Redis is a server in memory, whose clients behave as those of redis_storage. It is safe for concurrent use.
type Redis struct {
	mu      sync.Mutex
	values  map[string]redisValue
	random  *rand.Rand
	latency time.Duration
	err     error
	stats   RedisStats
}

type redisValue struct {
	data    []byte
	expires time.Time
}

// RedisStats counts the commands that a server has run, and the bytes of their values.
type RedisStats struct{ Reads, Writes, Bytes int }

// NewRedis returns an empty server. seed determines its clients' latencies.
func NewRedis(seed uint64) *Redis {
	return &Redis{values: map[string]redisValue{}, random: rand.New(rand.NewPCG(seed, 0))}
}

// SetLatency sets the mean duration of a round trip.
func (r *Redis) SetLatency(latency time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.latency = latency
}

// Fail fails all commands, until it is called with nil.
func (r *Redis) Fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = err
}

// Update calls update with each key that has not expired. It returns the new value, or nil to delete the key.
func (r *Redis) Update(update func(key string, value []byte) []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, value := range r.values {
		if time.Now().Before(value.expires) {
			value.data = update(key, value.data)
			r.values[key] = value
		}
		if value.data == nil {
			delete(r.values, key)
		}
	}
}

// Keys returns the keys that have not expired, sorted.
func (r *Redis) Keys() (keys []string) {
	r.Update(func(key string, value []byte) []byte {
		keys = append(keys, key)
		return value
	})
	slices.Sort(keys)
	return keys
}

// Stats returns the totals so far.
func (r *Redis) Stats() RedisStats {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stats
}

// NewClient returns a client whose keys expire after expiration.
func (r *Redis) NewClient(expiration time.Duration) *RedisClient {
	return &RedisClient{server: r, expiration: expiration, closed: make(chan struct{})}
}

// RedisClient implements storage.Client.
type RedisClient struct {
	server *Redis
	// expiration has the name of the field in redis_storage.
	expiration     time.Duration
	isDisconnected atomic.Bool
	isPartitioned  atomic.Bool
	closed         chan struct{}
}

var errDisconnected = errors.New("the client is disconnected")

// Disconnect fails all of the client's commands that have not reached the server, as if its process were killed.
func (c *RedisClient) Disconnect() {
	if !c.isDisconnected.Swap(true) {
		close(c.closed)
	}
}

// SetPartitioned fails the commands of this client alone, until it is called with false.
func (c *RedisClient) SetPartitioned(isPartitioned bool) { c.isPartitioned.Store(isPartitioned) }

// Batch runs the writes in one round trip, and then each read in one of its own. It ignores its context.
func (c *RedisClient) Batch(_ context.Context, operations ...*storage.Operation) error {
	isRead := func(operation *storage.Operation) bool { return operation.Type == storage.Get }
	err := c.runRoundTrip(slices.DeleteFunc(slices.Clone(operations), isRead)...)
	for _, operation := range operations {
		if isRead(operation) && err == nil {
			err = c.runRoundTrip(operation)
		}
	}
	return err
}

func (c *RedisClient) runRoundTrip(operations ...*storage.Operation) error {
	if len(operations) == 0 {
		return nil
	}
	c.waitForNetwork()
	defer c.waitForNetwork()
	r := c.server
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.isDisconnected.Load() || c.isPartitioned.Load() {
		return errDisconnected
	}
	if r.err != nil {
		return r.err
	}
	for _, operation := range operations {
		switch operation.Type {
		case storage.Get:
			if value := r.values[operation.Key]; time.Now().Before(value.expires) {
				operation.Value = slices.Clone(value.data)
			}
			r.stats.Reads++
		case storage.Set:
			r.values[operation.Key] = redisValue{slices.Clone(operation.Value), time.Now().Add(c.expiration)}
			r.stats.Writes++
		case storage.Delete:
			delete(r.values, operation.Key)
			r.stats.Writes++
		}
		r.stats.Bytes += len(operation.Value)
	}
	return nil
}

// waitForNetwork takes a random time, of half the latency on average.
func (c *RedisClient) waitForNetwork() {
	c.server.mu.Lock()
	delay := time.Duration(c.server.random.Int64N(int64(c.server.latency) + 1))
	c.server.mu.Unlock()
	if delay > 0 {
		select {
		case <-time.After(delay):
		case <-c.closed:
		}
	}
}

// Get implements storage.Client.
func (c *RedisClient) Get(ctx context.Context, key string) ([]byte, error) {
	operation := storage.GetOperation(key)
	err := c.Batch(ctx, operation)
	return operation.Value, err
}

// Set implements storage.Client.
func (c *RedisClient) Set(ctx context.Context, key string, value []byte) error {
	return c.Batch(ctx, storage.SetOperation(key, value))
}

// Delete implements storage.Client.
func (c *RedisClient) Delete(ctx context.Context, key string) error {
	return c.Batch(ctx, storage.DeleteOperation(key))
}

// Close implements storage.Client.
func (c *RedisClient) Close(context.Context) error {
	c.Disconnect()
	return nil
}
