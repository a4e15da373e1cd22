package logqueue

import (
	"sync"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/resourcescope"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/spancodec"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/tenant"
)

// originOverhead is about the memory of an entry in an [OriginCache], without its string.
const originOverhead = 80

// An OriginCache has the recently used resources and tenants' metadata. With it, a resource is
// encoded once, and a finished trace keeps none. It is safe for concurrent use.
type OriginCache struct {
	maxBytes int

	mu sync.Mutex
	// current replaces previous when it has half of maxBytes.
	current, previous map[originKey]origin
	currentBytes      int
}

type originKey struct {
	tenant       correlate.Tenant
	resourceHash uint32
	isIdentity   bool
}

type origin struct {
	encoded string
	// entryHash distinguishes resources whose shorter hashes collide.
	entryHash uint64
}

// NewOriginCache returns an empty cache.
func NewOriginCache(maxBytes int) *OriginCache {
	return &OriginCache{maxBytes: maxBytes, current: map[originKey]origin{}}
}

// Add adds the metadata of owner, and the resources of scopes.
func (c *OriginCache) Add(owner *tenant.State, scopes []resourcescope.Use) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if key := (originKey{tenant: owner.ID, isIdentity: true}); owner.Identity != "" && c.get(key).encoded == "" {
		c.put(key, origin{encoded: string(owner.Identity)})
	}
	var previous *resourcescope.Entry
	for _, use := range scopes {
		entry := use.Scope.Resource
		key := originKey{tenant: owner.ID, resourceHash: entry.MetadataHash}
		if entry != previous && c.get(key).entryHash != entry.Hash() {
			spans := ptrace.NewResourceSpans()
			new(spancodec.Reader).ReadResource(entry.Record, spans)
			c.put(key, origin{string(EncodeResource(spans)), entry.Hash()})
		}
		previous = entry
	}
}

// Restore adds the stored resources of the tenant with id.
func (c *OriginCache) Restore(id correlate.Tenant, resources []record.Resource) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range resources {
		if key := (originKey{tenant: id, resourceHash: resource.ID}); c.get(key).encoded == "" {
			c.put(key, origin{encoded: resource.Encoded})
		}
	}
}

// FindResource returns the tenant's resource that has hash in span metadata, or "".
func (c *OriginCache) FindResource(id correlate.Tenant, hash uint32) Resource {
	c.mu.Lock()
	defer c.mu.Unlock()
	return Resource(c.get(originKey{tenant: id, resourceHash: hash}).encoded)
}

// FindIdentity returns the metadata of the tenant with id, or "".
func (c *OriginCache) FindIdentity(id correlate.Tenant) tenant.Identity {
	c.mu.Lock()
	defer c.mu.Unlock()
	return tenant.Identity(c.get(originKey{tenant: id, isIdentity: true}).encoded)
}

// get requires c.mu.
func (c *OriginCache) get(key originKey) origin {
	value, found := c.current[key]
	if found {
		return value
	}
	value, found = c.previous[key]
	if found {
		c.put(key, value)
	}
	return value
}

// put requires c.mu.
func (c *OriginCache) put(key originKey, value origin) {
	if c.currentBytes > c.maxBytes/2 {
		c.previous = c.current
		c.current = map[originKey]origin{}
		c.currentBytes = 0
	}
	c.current[key] = value
	c.currentBytes += len(value.encoded) + originOverhead
}
