package tracestate

import (
	"strings"
	"unsafe"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/collection"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
)

// The eviction classes, in the order in which an owner's states are evicted.
const (
	classNonGenAI = iota
	classNonGenAIOpen
	classFinished
	classOpen
	classCompacted
	classCount
)

func getEvictionClass(flags Flags) int {
	switch hasGenAI := flags.HasAny(HasGenAI | HasLoggedCalls); {
	case !hasGenAI && !flags.IsOpen():
		return classNonGenAI
	case !hasGenAI:
		return classNonGenAIOpen
	case !flags.IsOpen():
		return classFinished
	case !flags.HasAny(Compacted):
		return classOpen
	}
	return classCompacted
}

// Owner is a service of a tenant. The zero value represents all owners beyond maxOwners.
type Owner struct {
	Tenant  correlate.Tenant
	Service string
}

// ownerStates has one owner's states, by eviction class.
type ownerStates struct {
	Owner
	memorylimit.Size
	tenant *tenantOwners
	lists  [classCount]slotList
}

// tenantOwners has the owners of one tenant.
type tenantOwners struct {
	memorylimit.Size
	bySize memorylimit.SizeHeap[*ownerStates]
}

const (
	// maxOwners bounds the search for the next state to expire, since senders choose the service names.
	maxOwners = 4096
	// ownerOverhead is about the size of an owner with its service name, its tenant and their slots in the maps.
	ownerOverhead = int(unsafe.Sizeof(ownerStates{})+unsafe.Sizeof(tenantOwners{})) + 128
)

// ownerTable finds an owner's states, and the owner that uses most memory.
type ownerTable struct {
	byOwner  collection.Map[Owner, *ownerStates]
	byTenant collection.Map[correlate.Tenant, *tenantOwners]
	bySize   memorylimit.SizeHeap[*tenantOwners]
}

// getOrCreate must be followed by addBytes for a new owner.
func (t *ownerTable) getOrCreate(owner Owner) *ownerStates {
	states, _ := t.byOwner.Get(owner)
	if states == nil && t.byOwner.Len() >= maxOwners {
		owner = Owner{}
		states, _ = t.byOwner.Get(owner)
	}
	if states != nil {
		return states
	}
	tenant, found := t.byTenant.Get(owner.Tenant)
	if !found {
		tenant = new(tenantOwners)
		t.byTenant.Set(owner.Tenant, tenant)
	}
	states = &ownerStates{Owner: Owner{owner.Tenant, strings.Clone(owner.Service)}, tenant: tenant}
	for class := range states.lists {
		states.lists[class].owner = states
	}
	t.byOwner.Set(states.Owner, states)
	return states
}

// addBytes adds delta to the size of owner and of its tenant, and deletes each that becomes empty.
func (t *ownerTable) addBytes(owner *ownerStates, delta int) {
	owner.tenant.bySize.AddBytes(owner, delta)
	t.bySize.AddBytes(owner.tenant, delta)
	if owner.Bytes() == 0 {
		t.byOwner.Delete(owner.Owner)
	}
	if owner.tenant.Bytes() == 0 {
		t.byTenant.Delete(owner.Tenant)
	}
}

// findLargest returns the largest service of the largest tenant. The table must not be empty.
func (t *ownerTable) findLargest() *ownerStates { return t.bySize.Largest().bySize.Largest() }
