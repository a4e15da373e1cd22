package telemetry

import (
	"fmt"
	"strings"
	"sync"
	"unicode"

	"go.opentelemetry.io/otel/attribute"
	"go.uber.org/zap"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
)

// overflowValue replaces a label's value that a quota has not admitted.
const overflowValue = "_other"

// overflowServiceKey has the counts of all services that were not admitted.
var overflowServiceKey = labelKey{service: overflowValue, dimensions: overflowValue}

// A labelKey is a service of a tenant with its dimensions, or a model, an agent or a rule of that service.
type labelKey struct {
	tenant     correlate.Tenant
	service    string
	dimensions genai.Dimensions
	name       string
	// processor is set only in the keys of a quota.
	processor string
}

func (k labelKey) clone() labelKey {
	k.service = strings.Clone(k.service)
	k.dimensions = genai.Dimensions(strings.Clone(string(k.dimensions)))
	k.name = strings.Clone(k.name)
	return k
}

// A labelAdmitter admits label values for all shards of one processor, and logs the first
// overflow of each label. It is safe for concurrent use.
type labelAdmitter struct {
	limiter   *cardinalityLimiter
	processor string
	log       *zap.Logger
	// loggedLabels is a set of strings.
	loggedLabels sync.Map
}

// admitService returns the key to count a service under. It replaces the dimensions
// before the service's name, which the alerts need.
func (a *labelAdmitter) admitService(key labelKey) labelKey {
	if a.admit(serviceQuota, key) {
		return key
	}
	if key.dimensions != "" {
		key.dimensions = overflowValue
		if a.admit(serviceQuota, key) {
			a.logOverflow("dimensions", key.service)
			return key
		}
	}
	a.logOverflow("service", key.service)
	return overflowServiceKey
}

// admitName reports whether name has series of its own under serviceKey. If not, the caller replaces label's value.
func (a *labelAdmitter) admitName(kind quotaKind, serviceKey labelKey, name, label string) bool {
	serviceKey.name = name
	if a.admit(kind, serviceKey) {
		return true
	}
	a.logOverflow(label, serviceKey.service)
	return false
}

// admitLabel returns label, with overflowValue as its value if the quota doesn't admit it under serviceKey.
func (a *labelAdmitter) admitLabel(kind quotaKind, serviceKey labelKey, label attribute.KeyValue) attribute.KeyValue {
	if name := label.Value.AsString(); name == overflowValue || a.admitName(kind, serviceKey, name, string(label.Key)) {
		return label
	}
	return label.Key.String(overflowValue)
}

func (a *labelAdmitter) admit(kind quotaKind, key labelKey) bool {
	key.processor = a.processor
	return a.limiter.admit(kind, key)
}

func (a *labelAdmitter) logOverflow(label, service string) {
	if _, logged := a.loggedLabels.LoadOrStore(label, true); !logged {
		// The Collector samples its log by message, so each label has one of its own.
		a.log.Warn(fmt.Sprintf("The metrics have too many series, so new values of %s are counted as %s; totals stay exact", label, overflowValue),
			zap.String("label", label), newServiceField(service))
	}
}

// newDimensionLabels returns a label for each key, with the value that a resource has.
func newDimensionLabels(keys []string, values genai.Dimensions) (labels []attribute.KeyValue) {
	for _, key := range keys {
		value := overflowValue
		if values != overflowValue {
			value = sanitizeName(values.Get(key))
		}
		labels = append(labels, attribute.String(key, value))
	}
	return labels
}

// sanitizeName returns a sender's name with control characters replaced, for a label or a log line.
func sanitizeName(name string) string {
	return strings.Clone(strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			return '_'
		}
		return r
	}, name))
}
