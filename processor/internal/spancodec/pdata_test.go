package spancodec

import (
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

func TestLinkedPdataHasNoUnknownFields(t *testing.T) {
	assert.NoError(t, CheckPdata())
}

// Removing a field from the list simulates a later pdata that adds it. This also shows
// that the check reaches every message, and that the list has no stale entry.
func TestEachUnknownFieldIsNamed(t *testing.T) {
	for message, fields := range knownFields {
		for i, field := range fields {
			knownFields[message] = slices.Delete(slices.Clone(fields), i, i+1)
			err := CheckPdata()
			knownFields[message] = fields
			require.ErrorContains(t, err, "pdata has "+message+"."+field+", which spans would lose")
		}
	}
}

func TestUnknownTypesOfValuesAreNamed(t *testing.T) {
	err := checkPdata(reflect.TypeFor[ptrace.Traces](), pcommon.ValueTypeMap)
	assert.ErrorContains(t, err, "values of the type Bytes, values of the type Slice")
}

func TestUnknownLayoutIsRefused(t *testing.T) {
	err := checkPdata(reflect.TypeFor[struct{ encoded []byte }](), pcommon.ValueTypeBytes)
	assert.ErrorContains(t, err, "unknown memory layout")
}
