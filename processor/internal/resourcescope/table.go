// Package resourcescope interns a tenant's resources and scopes, from the arrival of
// their spans until their delivery.
package resourcescope

import (
	"sync"
	"unsafe"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/collection"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/spancodec"
)

// Overhead is the size of an [Entry] and of its slot in the table.
const Overhead = int(unsafe.Sizeof(Entry{})) + 56

// Entry is a resource, or a scope in a resource. Its exported fields never change.
type Entry struct {
	Record spancodec.Record
	// Resource is nil if the entry is a resource.
	Resource *Entry
	// Service is the resource's service.name.
	Service string
	// MetadataHash is set on a resource. It identifies the resource in span metadata.
	MetadataHash uint32

	// hash is the key in the table.
	hash uint64
	// refCount is the number of spans that refer to the entry, and heldCount those that await a decision.
	refCount, heldCount int
}

// NewResource returns a resource that is in no table yet.
func NewResource(record spancodec.Record, service string) *Entry {
	return &Entry{hash: record.Hash(0), Record: record, Service: service}
}

// NewScope returns a scope in resource that is in no table yet.
func NewScope(record spancodec.Record, resource *Entry) *Entry {
	return &Entry{hash: record.Hash(resource.hash), Record: record, Resource: resource, Service: resource.Service}
}

// IsMetadataOnly reports whether e is the scope of spans that were forwarded on arrival. Only their metadata and their resource are kept.
func (e *Entry) IsMetadataOnly() bool { return e.Record.IsOmitted() }

// Hash is equal for equal entries within one process.
func (e *Entry) Hash() uint64 { return e.hash }

// Bytes returns the memory that the entry takes in a table.
func (e *Entry) Bytes() int { return Overhead + e.Record.Size() }

// Use is a scope and a number of spans that refer to it.
type Use struct {
	Scope     *Entry
	SpanCount int
}

// AddUse appends use to uses, or merges it with the last one if that has the same scope.
func AddUse(uses []Use, use Use) []Use {
	if last := len(uses) - 1; last >= 0 && uses[last].Scope == use.Scope {
		uses[last].SpanCount += use.SpanCount
		return uses
	}
	return append(uses, use)
}

// Table is safe for concurrent use. Each method returns the change in the tenant's
// memory. The zero value is ready for use.
type Table struct {
	mu      sync.Mutex
	entries collection.Map[uint64, *Entry]
}

// Ref replaces each scope in uses by the table's entry that equals it, and adds references for
// the held spans. If there is none, it adds a copy of the scope, and of its resource if necessary.
func (t *Table) Ref(uses []Use) (change memorylimit.Change) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, use := range uses {
		uses[i].Scope = t.intern(use.Scope)
		change.Add(t.addReferences(uses[i].Scope, use.SpanCount, use.SpanCount))
	}
	return change
}

// Release records that the spans of uses are no longer held. They keep their references.
func (t *Table) Release(uses []Use) (change memorylimit.Change) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, use := range uses {
		change.Add(t.addReferences(use.Scope, 0, -use.SpanCount))
	}
	return change
}

// Unref removes the references of released spans.
func (t *Table) Unref(uses []Use) (change memorylimit.Change) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, use := range uses {
		change.Add(t.addReferences(use.Scope, -use.SpanCount, 0))
	}
	return change
}

// intern requires t.mu.
func (t *Table) intern(e *Entry) *Entry {
	if interned, found := t.entries.Get(e.hash); found {
		return interned
	}
	interned := &Entry{hash: e.hash, Record: e.Record, Service: e.Service, MetadataHash: e.MetadataHash}
	if e.Resource != nil {
		interned.Resource = t.intern(e.Resource)
		interned.Service = interned.Resource.Service
	}
	t.entries.Set(interned.hash, interned)
	return interned
}

// addReferences requires t.mu.
func (t *Table) addReferences(scope *Entry, refDelta, heldDelta int) (change memorylimit.Change) {
	for _, e := range [...]*Entry{scope, scope.Resource} {
		e.addMemory(&change, -1)
		e.refCount += refDelta
		e.heldCount += heldDelta
		e.addMemory(&change, 1)
		if e.refCount == 0 {
			t.entries.Delete(e.hash)
		}
	}
	return change
}

func (e *Entry) addMemory(change *memorylimit.Change, sign int) {
	if e.heldCount > 0 {
		change.Held += sign * e.Bytes()
	} else if e.refCount > 0 {
		change.Released += sign * e.Bytes()
	}
}
