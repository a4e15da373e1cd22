package processor

import (
	"cmp"
	"runtime"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configretry"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
)

// Options is a validated configuration.
type Options struct {
	Wait, ShortWait, MaxAge, LateWindow, RunTimeout time.Duration
	// MemoryLimit is in bytes.
	MemoryLimit int
	// Shards is zero for one per core. The memory limit may allow fewer.
	Shards          int
	ShutdownTimeout time.Duration
	// Hold is the value of an [ingest.Hold].
	Hold string
	// QueueOnly evaluates nothing, and has requests wait while the memory is full.
	QueueOnly bool
	Retry     configretry.BackOffConfig

	Evaluation policy.Config
	Repairs    record.Repairs
	// Dimensions names the resource attributes that are labels of metrics.
	Dimensions []string
	// Records apply only if a logs pipeline has the processor too.
	Records policy.Records
	// FlushAtShutdown makes a shutdown treat log records as if there were no Storage.
	FlushAtShutdown bool
	// CorrelationWindow is zero if correlation is off.
	CorrelationWindow time.Duration
	SharedIndex       *component.ID

	Storage       *component.ID
	StorageClaims *StorageClaims
	Instances     *Instances
	TenantKeys    []string
	// MaxTenants is zero for no limit.
	MaxTenants int
}

func (o *Options) shardCount() int {
	return min(cmp.Or(o.Shards, memorylimit.DefaultShards(o.MemoryLimit, runtime.GOMAXPROCS(0))), memorylimit.MaxShards(o.MemoryLimit))
}
