package segment

import (
	"strings"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/resourcescope"
)

// Batch is spans from a [Builder], to be appended to [Spans]. The zero value is empty.
type Batch struct {
	Segments []Segment
	// Texts are the spans' long strings. They still share the memory of their pdata,
	// since only the list that they join shows which parts have to be copied.
	Texts []string
	// The other fields are as in [Spans].
	Scopes          []resourcescope.Use
	Count, WireSize int
}

// Bytes returns the memory of the batch's segments and texts.
func (b *Batch) Bytes() int {
	return sumBytes(b.Segments) + estimateAllocation(sumLengths(b.Texts)) + len(b.Texts)*textOverhead
}

// CloneTexts makes b retain no pdata, whose size is unknown. It is for a batch that has to wait.
func (b *Batch) CloneTexts() {
	cloned := make([]string, len(b.Texts))
	for i, value := range b.Texts {
		cloned[i] = strings.Clone(value)
	}
	b.Texts = cloned
}
