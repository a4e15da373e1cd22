// Package costtable aggregates the usage and cost of saved traces by service, agent, model and other keys.
package costtable

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/evaluate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/runstats"
)

// Key is a dimension to group costs by.
type Key string

// The built-in keys.
const (
	Service     Key = "service"
	Agent       Key = "agent"
	Model       Key = "model"
	Tool        Key = "tool"
	Day         Key = "day"
	Outcome     Key = "outcome"
	PriceSource Key = "price_source"

	attributePrefix = "attribute:"
)

// KeyNames lists the keys for users.
var KeyNames = []string{string(Service), string(Agent), string(Model), string(Tool), string(Day), string(Outcome), string(PriceSource), attributePrefix + "KEY"}

// ParseKeys reads keys such as "model" and "attribute:team".
func ParseKeys(names []string) (keys []Key, err error) {
	for _, name := range names {
		key := Key(strings.TrimSpace(name))
		if key.attribute() == "" && !slices.Contains(KeyNames, string(key)) {
			return nil, fmt.Errorf("%q is not allowed; use any of %s", name, strings.Join(KeyNames, ", "))
		}
		if slices.Contains(keys, key) {
			return nil, fmt.Errorf("%s is named twice", key)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// AttributeNames returns the attributes that keys name.
func AttributeNames(keys []Key) (attributes []string) {
	for _, key := range keys {
		if attribute := key.attribute(); attribute != "" {
			attributes = append(attributes, attribute)
		}
	}
	return attributes
}

// attribute returns the attribute that k names, or "" for any other key.
func (k Key) attribute() string {
	if attribute, ok := strings.CutPrefix(string(k), attributePrefix); ok {
		return attribute
	}
	return ""
}

// extractValue returns c's value for the key, or "" if it has none.
func (k Key) extractValue(c *evaluate.SpanCost, t *Trace) string {
	switch k {
	case Service:
		return c.Span.Service
	case Agent:
		return c.Agent()
	case Model:
		return c.Model
	case PriceSource:
		return c.PriceSource
	case Tool:
		if c.Span.Role == genai.Tool {
			return c.Span.Name
		}
		if c.Span.Tool == nil {
			return ""
		}
		return c.Span.Tool.Name
	case Day:
		if c.Span.Start == 0 {
			return ""
		}
		return time.Unix(0, c.Span.Start).UTC().Format(time.DateOnly)
	case Outcome:
		return t.classifyOutcome(c)
	}
	return t.attributes[k.attribute()].Of(c.Span, c.RunSpan).String()
}

// inheritValue returns the key's value for a cost whose caller is in another trace. Each of own and ofCaller may be empty.
func (k Key) inheritValue(own, ofCaller string) string {
	switch k {
	case Model, PriceSource:
		return own
	case Outcome:
		if own == runstats.Useful.String() || ofCaller == runstats.Repeated.String() {
			return ofCaller
		}
	}
	return cmp.Or(own, ofCaller)
}
