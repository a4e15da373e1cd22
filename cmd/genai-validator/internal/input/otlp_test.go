package input

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Phoenix's download as OTLP JSON has keys in snake case, and null for every field that is not set.
func TestNullMembersOfOTLPAreIgnoredAtAnyDepth(t *testing.T) {
	const (
		prefix = `{"resource_spans":[{"scope_spans":[{"spans":[{"trace_id":"0af7651916cd43dd8448eb211c80319c","span_id":"b7ad6b7169203331",`
		suffix = `}]}]}]}`
		unset  = `"bool_value":null,"bytes_value":null,"double_value":null,"kvlist_value":null`
	)
	expected, _, err := readText(prefix + `"status":{"code":2},"events":[{"name":"exception"}],"attributes":[
		{"key":"count","value":{"intValue":7}},{"key":"list","value":{"arrayValue":{"values":[{"stringValue":"null"}]}}}]` + suffix)
	require.NoError(t, err)
	actual, _, err := readText(prefix + `"parent_span_id":null,"links":null,"status":{"code":2,"message":null},
		"events":[{"name":"exception","dropped_attributes_count":null,"time_unix_nano":null}],"attributes":[
		{"key":"count","value":{` + unset + `,"array_value":null,"int_value":7,"string_value":null}},
		{"key":"list","value":{` + unset + `,"array_value":{"values":[{` + unset + `,"string_value":"null"}]}}}]` + suffix)
	require.NoError(t, err)
	require.Len(t, actual, 1)
	assert.Equal(t, expected, actual)
}
