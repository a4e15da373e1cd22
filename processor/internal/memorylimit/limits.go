package memorylimit

// Limits are the thresholds that follow from the memory limit, in bytes unless
// stated otherwise. The package comment and docs/operations.md repeat them.
type Limits struct {
	Total int
	// Index is the most that the index across traces takes.
	Index int
	// Batch is the usual size of a batch, and of a shard's work between two reads of its inbox.
	Batch int
	// Compressible is the size of the largest trace that is compressed.
	Compressible int
	// Growing is how much of the newest spans is compressed last, since their traces still receive spans.
	Growing int
	// TraceSpans is the most spans that are evaluated together, since evaluation takes memory too.
	TraceSpans int
	// MaxIsolatedBytes is the size of a send queue's isolated items above which they are dropped early.
	MaxIsolatedBytes int
	// QueuedWrites is the most that waits for the storage with hold: none, which sends no batches and has their memory for it.
	QueuedWrites int
	// RecordReserve is what waiting log records may take even if spans fill the memory.
	RecordReserve int
	// SendingRecords is the most that the large requests of log records to one pipeline take while they are sent.
	SendingRecords int
	// Origins is the size of the cache of the resources of log records. It is not counted as used.
	Origins int

	// Trace state may fill the memory up to stateFillLimit. It is evicted in favor of spans until stateReserve remains.
	stateFillLimit, stateReserve int
	// Above stalledTenantLimit, the rest is reserved for tenants whose queues are not stalled.
	stalledTenantLimit int
	// Spans are compressed above compressionThreshold, or above stalledTenantLimit while any queue is stalled.
	compressionThreshold int
	// Above evictionThreshold, traces are released early.
	evictionThreshold int
	// Above admissionLimit, requests wait. The rest is for batches being sent and for tenants that use little.
	admissionLimit int
	// A tenant with a stalled queue is still admitted while it uses at most minTenantBytes.
	minTenantBytes int
}

const (
	// shardBytes is about what a shard uses as working memory, mostly for compression.
	shardBytes = 136 << 10
	// uncountedShards take under a megabyte together, and count as part of the program.
	uncountedShards = 8
	// A shard needs minBytesPerShard of the limit. By default it has defaultBytesPerShard.
	minBytesPerShard, defaultBytesPerShard = (1 << 20) / 3, 4 << 20
)

// MaxShards returns the most shards that leave memory for spans under a memory limit.
func MaxShards(total int) int { return max(total/minBytesPerShard, 1) }

// DefaultShards returns one shard per core, or fewer if they would take much of the limit.
func DefaultShards(total, cores int) int { return max(min(total/defaultBytesPerShard, cores), 1) }

// NewLimits divides a memory limit.
func NewLimits(total int) Limits {
	return Limits{
		Total:                total,
		Index:                total / 16 * 3,
		Batch:                min(total/64, 1<<20),
		Compressible:         total / 8,
		Growing:              total / 8,
		TraceSpans:           min(max(total/2048, 1<<14), 1<<20),
		MaxIsolatedBytes:     total / 4,
		QueuedWrites:         total / 8,
		Origins:              max(total/128, 256<<10),
		RecordReserve:        total / 32,
		SendingRecords:       total / 16,
		stateFillLimit:       total / 4 * 3,
		stateReserve:         total / 4,
		stalledTenantLimit:   total / 8 * 5,
		compressionThreshold: total / 4 * 3,
		evictionThreshold:    total / 16 * 13,
		admissionLimit:       total / 8 * 7,
		minTenantBytes:       total / 256,
	}
}
