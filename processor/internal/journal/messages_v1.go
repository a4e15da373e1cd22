package journal

import (
	"strings"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// Records of version 1 are not rewritten. They are converted when read, and deleted when they are done.

// migrateRequest reads the tenant after its length, and then OTLP as protobuf or JSON.
func migrateRequest(content []byte) Request {
	r := pack.Read(string(content))
	return Request{Tenant: strings.Clone(r.Text()), Spans: decodeSpans([]byte(r.Rest()))}
}

// The bits of a receipt's flags that are still used.
const (
	v1HasRoot      = 1 << 0
	v1LacksParents = 1 << 2
)

// migrateReceipt reads the delivered traces after their length, then a time, and
// then for each state log its tenant, trace, flags and spans. The delivered traces
// are returned even if the state logs are corrupt.
func migrateReceipt(value []byte, rules *rule.Set) (done []doneTrace, parts []StateLogPart, err error) {
	err = decodeValue(value, 1, 1, func(_ byte, content []byte) {
		r := pack.Read(string(content))
		for delivered := pack.Read(r.Text()); delivered.More(); {
			done = append(done, doneTrace{delivered.Uint(), delivered.TraceID()})
		}
		if !r.More() {
			return
		}
		for released := time.Unix(0, r.Int()); r.More(); {
			key := evaluate.TraceKey{Tenant: correlate.Tenant(r.Fixed64()), Trace: r.TraceID()}
			flags := r.Byte()
			log := migrateV1StateLog(r.Text(), rules)
			parts = append(parts, StateLogPart{Key: key, Time: released, HasRoot: flags&v1HasRoot != 0, Open: flags&v1LacksParents != 0, Log: log})
		}
	})
	return done, parts, err
}
