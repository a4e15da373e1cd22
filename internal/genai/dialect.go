package genai

import (
	"maps"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// A dialect is one instrumentation's keys for roles, ids and usage. It is recognized
// by a span's own keys and name, never by the name of its scope.
type dialect struct {
	// attributes maps a key to the reader of its value.
	attributes map[string]attributeReader
	// indexedKeys matches the keys that contain an index.
	indexedKeys []indexedKey
	// ambiguousKeys has keys that any program might use. They are read only on a span
	// whose role this dialect has set.
	ambiguousKeys map[string]attributeReader
	// spanNames are the span names that imply a role. None may contain a space.
	spanNames map[string]prioritized[kind]
	// namedBySpan is set if a tool's or an agent's name is its span's.
	namedBySpan bool
	// hasWrongSpanKinds is set if spans have the kind of a server without serving a request.
	hasWrongSpanKinds bool
	// modelEvents and toolEvents map an event's name, then a key, to the reader of its value.
	modelEvents, toolEvents map[string]map[string]attributeReader
	// usageKeys are the keys that hold token counts, or their prefixes, which end in a dot.
	usageKeys []string
}

// An attributeReader records one attribute's value.
type attributeReader func(*parsedAttributes, pcommon.Value)

type indexedKey struct {
	prefix, infix, suffix string
	read                  attributeReader
}

// Dialect distinguishes the libraries of spans that share a scope. Zero is unknown.
type Dialect uint8

// dialects is indexed by [Dialect], which is stored, so a new one goes last.
var dialects = []dialect{
	{},
	conventions, openInference, openLLMetry, vercel, genkit, langSmith, googleADK, modalityKeys,
	langfuse, mlflow, laminar, voltAgent, claudeCode, springAI, liveKit, liteLLM,
	codex, langWatch, ax, tanStack, effectAI, beeAI, monocle, promptFlow,
}

const conventionsDialect Dialect = 1

// allDialects is all dialects merged, so that an attribute costs one lookup.
var allDialects = mergeDialects()

type mergedDialects struct {
	attributes  map[string]keyReader
	spanNames   map[string]namedKind
	indexedKeys []indexedKey
	events      [lastRole + 1]map[string]map[string]attributeReader
}

// A keyReader reads the attributes with one key. read is nil if their values don't matter.
type keyReader struct {
	read    attributeReader
	dialect Dialect
	// readBilling is nil unless the key is part of a [Billing].
	readBilling billingKeyReader
}

// A namedKind is the kind that a span's name implies.
type namedKind struct {
	kind    prioritized[kind]
	dialect Dialect
}

func mergeDialects() *mergedDialects {
	m := &mergedDialects{attributes: map[string]keyReader{}, spanNames: map[string]namedKind{}}
	m.events[Model] = map[string]map[string]attributeReader{}
	m.events[Tool] = map[string]map[string]attributeReader{}
	for i, d := range dialects {
		for key, read := range d.attributes {
			m.attributes[key] = keyReader{read: read, dialect: Dialect(i)}
		}
		for name, k := range d.spanNames {
			m.spanNames[name] = namedKind{k, Dialect(i)}
		}
		m.indexedKeys = append(m.indexedKeys, d.indexedKeys...)
		maps.Copy(m.events[Model], d.modelEvents)
		maps.Copy(m.events[Tool], d.toolEvents)
	}
	m.addContentReaders()
	return m
}

// findNamedKind avoids the lookup for a name with a space, which most spans of the conventions have.
func (m *mergedDialects) findNamedKind(spanName string) namedKind {
	if strings.IndexByte(spanName, ' ') >= 0 {
		return namedKind{}
	}
	return m.spanNames[spanName]
}

func findDialectReader(key string) keyReader {
	if known, found := allDialects.attributes[key]; found {
		return known
	}
	if IsAnnotation(key) {
		return keyReader{read: func(a *parsedAttributes, _ pcommon.Value) { a.isAnnotated = true }}
	}
	if _, isOriginal := CutOriginalUsageKey(key); isOriginal {
		return keyReader{read: func(a *parsedAttributes, _ pcommon.Value) { a.flags |= Repaired }}
	}
	for _, indexed := range allDialects.indexedKeys {
		if strings.HasPrefix(key, indexed.prefix) && strings.HasSuffix(key, indexed.suffix) && strings.Contains(key, indexed.infix) {
			return keyReader{read: indexed.read}
		}
	}
	return keyReader{}
}

// IsUsageKey reports whether an attribute holds token counts in any dialect.
func IsUsageKey(key string) bool {
	for i := range dialects {
		for _, known := range dialects[i].usageKeys {
			if key == known || (strings.HasSuffix(known, ".") && strings.HasPrefix(key, known) && strings.Contains(strings.ToLower(key), "token")) {
				return true
			}
		}
	}
	return false
}
