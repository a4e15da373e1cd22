package logqueue

import (
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/journal"
)

const (
	// scopeName is that of all records. The shipped configurations route by it.
	scopeName = "gen_ai_validator"
	// resourceLogsField is the number of LogsData.resource_logs in OTLP.
	resourceLogsField = 1
	// typicalRecordBytes is a little more than most records take in protobuf.
	typicalRecordBytes = 1 << 10
)

// Resource is the protobuf of a ResourceLogs without scopes. Unlike a spancodec.Record, another process can read it.
type Resource string

// EncodeResource moves the resource out of spans, without the attributes that can hold a prompt, such as a command line.
// It returns "" if a value is nested too deep for pdata to decode.
func EncodeResource(spans ptrace.ResourceSpans) Resource {
	logs := plog.NewLogs()
	resourceLogs := logs.ResourceLogs().AppendEmpty()
	resourceLogs.SetSchemaUrl(spans.SchemaUrl())
	spans.Resource().MoveTo(resourceLogs.Resource())
	resourceLogs.Resource().Attributes().RemoveIf(func(key string, _ pcommon.Value) bool { return genai.IsContentKey(key) })
	data, content := marshalResourceLogs(logs)
	if _, err := new(plog.ProtoUnmarshaler).UnmarshalLogs(data); err != nil {
		return ""
	}
	return Resource(content)
}

// marshalResourceLogs returns the protobuf of logs, and the part of it that is its only ResourceLogs.
func marshalResourceLogs(logs plog.Logs) (data, content []byte) {
	// The marshaler never fails.
	data, _ = new(plog.ProtoMarshaler).MarshalLogs(logs)
	content, _ = protowire.ConsumeBytes(data[protowire.SizeTag(resourceLogsField):])
	return data, content
}

// A Builder groups records by resource. It never decodes a resource: concatenating two protobuf messages merges them.
type Builder struct {
	groups                     []resourceGroup
	recordsByResource          map[Resource]plog.LogRecordSlice
	recordCount, resourceBytes int
}

type resourceGroup struct {
	resource Resource
	// logs has one ResourceLogs, whose resource is empty.
	logs plog.Logs
}

// Append returns a new record of resource.
func (b *Builder) Append(resource Resource) plog.LogRecord {
	records, found := b.recordsByResource[resource]
	if !found {
		logs := plog.NewLogs()
		scopeLogs := logs.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty()
		scopeLogs.Scope().SetName(scopeName)
		records = scopeLogs.LogRecords()
		if b.recordsByResource == nil {
			b.recordsByResource = map[Resource]plog.LogRecordSlice{}
		}
		b.recordsByResource[resource] = records
		b.groups = append(b.groups, resourceGroup{resource, logs})
		b.resourceBytes += len(resource)
	}
	b.recordCount++
	return records.AppendEmpty()
}

// EstimateBytes returns about the size of the batch, which is 0 only without records.
func (b *Builder) EstimateBytes() int { return b.resourceBytes + b.recordCount*typicalRecordBytes }

// Build returns the records as a batch of tenant, and empties b.
func (b *Builder) Build(tenant string) journal.LogBatch {
	parts := make([][]byte, 0, 2*len(b.groups))
	for _, group := range b.groups {
		_, scopes := marshalResourceLogs(group.logs)
		head := protowire.AppendTag(nil, resourceLogsField, protowire.BytesType)
		head = protowire.AppendVarint(head, uint64(len(group.resource)+len(scopes)))
		parts = append(parts, append(head, group.resource...), scopes)
	}
	batch := journal.LogBatch{Tenant: tenant, Logs: slices.Concat(parts...), RecordCount: b.recordCount}
	*b = Builder{}
	return batch
}
