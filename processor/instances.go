package processor

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
)

// Instances connects the instances of one factory that have the same processor id. The Collector creates one
// for each pipeline, starts and stops them in any order, and replaces all of them at a reload. The zero value is empty.
type Instances struct {
	traces instanceList[*validator]
	logs   instanceList[*logsProcessor]
	// shutdownDeadline is that of the traces instance, of any id, whose shutdown began last. It is nil after a start.
	shutdownDeadline atomic.Pointer[time.Time]
}

// An instanceList has the instances for one signal: traces instances from their start, and logs instances from their creation. It is safe for concurrent use.
type instanceList[T comparable] struct {
	mu sync.RWMutex
	// byID has immutable slices.
	byID map[component.ID][]T
}

func (l *instanceList[T]) add(id component.ID, instance T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byID == nil {
		l.byID = map[component.ID][]T{}
	}
	l.byID[id] = append(slices.Clip(l.byID[id]), instance)
}

func (l *instanceList[T]) remove(id component.ID, instance T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.byID[id], instance); i >= 0 {
		l.byID[id] = slices.Delete(slices.Clone(l.byID[id]), i, i+1)
	}
}

func (l *instanceList[T]) list(id component.ID) []T {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.byID[id]
}
