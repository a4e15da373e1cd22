package telemetry

import (
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// A seriesCache has one shard's series by their labels, and creates those that the quotas admit.
// The tenant is no label, so all tenants share the series, and the quotas bound the cache's size.
type seriesCache struct {
	telemetry *Telemetry
	services  map[labelKey]*serviceSeries
	// lastService is the result of the latest lookup.
	lastService *serviceSeries
	// tenant is charged for the series that are created.
	tenant correlate.Tenant
}

type serviceSeries struct {
	// Its count is of the violating runs.
	seriesGroup
	runs [record.Faulty + 1]int64
	// key has overflowValue for what the service quota has not admitted. It has no tenant.
	key            labelKey
	labels         []attribute.KeyValue
	toolTailLabels []metric.RecordOption
	groups         map[groupKey]*seriesGroup
}

// A groupKey is a model, an agent or a rule of a service. Only a finding has a level.
type groupKey struct {
	quota quotaKind
	name  string
	level rule.Level
}

// labelsWith returns the service's label, its dimensions and more labels.
func (s *serviceSeries) labelsWith(more ...attribute.KeyValue) []attribute.KeyValue {
	return slices.Concat(s.labels, more)
}

var typeLabel = attribute.Key("type").String

// getQuotaKey returns serviceKey with the tenant to charge. The overflow service belongs to none.
func (c *seriesCache) getQuotaKey(serviceKey labelKey) labelKey {
	if serviceKey != overflowServiceKey {
		serviceKey.tenant = c.tenant
	}
	return serviceKey
}

func (c *seriesCache) getServiceSeries(name string, dimensions genai.Dimensions) *serviceSeries {
	key := labelKey{service: name, dimensions: dimensions}
	if c.lastService != nil && c.lastService.key == key {
		return c.lastService
	}
	s := c.services[key]
	if s == nil {
		s = c.getAdmittedServiceSeries(c.telemetry.admitter.admitService(c.getQuotaKey(key)))
	}
	c.lastService = s
	return s
}

// getAdmittedServiceSeries returns the series of a key that has been admitted, and creates them if they are new.
func (c *seriesCache) getAdmittedServiceSeries(key labelKey) *serviceSeries {
	key.tenant = 0
	s := c.services[key]
	if s == nil {
		s = c.newServiceSeries(key.clone())
		c.services[s.key] = s
	}
	return s
}

func (c *seriesCache) newServiceSeries(key labelKey) *serviceSeries {
	t := c.telemetry
	labels := append(newDimensionLabels(t.dimensions, key.dimensions), attribute.String("service", sanitizeName(key.service)))
	s := &serviceSeries{key: key, labels: labels, groups: map[groupKey]*seriesGroup{}}
	// Prometheus reserves the label le in a histogram.
	s.toolTailLabels = []metric.RecordOption{t.withLabels(slices.DeleteFunc(s.labelsWith(), func(label attribute.KeyValue) bool { return label.Key == "le" })...)}
	s.bind(&s.Requested, t.newCounter(t.builder.ProcessorGenAiValidatorToolCallsRequested, labels...))
	s.bind(&s.Executed, t.newCounter(t.builder.ProcessorGenAiValidatorToolCallsExecuted, labels...))
	s.bind(&s.count, t.newCounter(t.builder.ProcessorGenAiValidatorViolatingRuns, labels...))
	for verdict := record.Clean; verdict <= record.Faulty; verdict++ {
		s.bind(&s.runs[verdict], t.newCounter(t.builder.ProcessorGenAiValidatorRuns, s.labelsWith(attribute.Stringer("verdict", verdict))...))
	}
	return s
}

// getFindingGroup returns the series of a kind of finding. Past the quota it keeps the rule and the level, and replaces the service.
func (c *seriesCache) getFindingGroup(s *serviceSeries, key groupKey) *seriesGroup {
	if found := s.groups[key]; found != nil {
		return found
	}
	t := c.telemetry
	if s.key != overflowServiceKey && !t.admitter.admitName(key.quota, c.getQuotaKey(s.key), key.name+" "+key.level.String(), "service") {
		// This is not cached in s, since another tenant may have quota left.
		return c.getFindingGroup(c.getAdmittedServiceSeries(overflowServiceKey), key)
	}
	instrument := t.builder.ProcessorGenAiValidatorFindings
	if key.quota == exemptFindingQuota {
		instrument = t.builder.ProcessorGenAiValidatorExemptFindings
	}
	g := new(seriesGroup)
	g.bind(&g.count, t.newCounter(instrument, s.labelsWith(attribute.String("rule", key.name), attribute.Stringer("level", key.level))...))
	s.groups[key] = g
	return g
}

// getNamedGroup returns the series that have key.name as the value of label. If they are new, it calls bind for them.
func (c *seriesCache) getNamedGroup(s *serviceSeries, key groupKey, label string, bind func(*seriesGroup, attribute.KeyValue)) *seriesGroup {
	if found := s.groups[key]; found != nil {
		return found
	}
	if !c.telemetry.admitter.admitName(key.quota, c.getQuotaKey(s.key), key.name, label) {
		key.name = overflowValue
	}
	if s.groups[key] == nil {
		key.name = strings.Clone(key.name)
		s.groups[key] = new(seriesGroup)
		bind(s.groups[key], attribute.String(label, sanitizeName(key.name)))
	}
	return s.groups[key]
}

func (c *seriesCache) getFaultyRunGroup(s *serviceSeries, ruleID string) *seriesGroup {
	t := c.telemetry
	return c.getNamedGroup(s, groupKey{quota: faultyRunQuota, name: ruleID}, "rule", func(g *seriesGroup, label attribute.KeyValue) {
		g.bind(&g.count, t.newCounter(t.builder.ProcessorGenAiValidatorFaultyRuns, s.labelsWith(label)...))
	})
}

func (c *seriesCache) getModelGroup(s *serviceSeries, name string, priced bool) *seriesGroup {
	t := c.telemetry
	return c.getNamedGroup(s, groupKey{quota: modelQuota, name: name}, "model", func(g *seriesGroup, label attribute.KeyValue) {
		tokenLabel := t.admitter.admitLabel(modelTokenQuota, c.getQuotaKey(s.key), label)
		g.costCounter = t.builder.ProcessorGenAiValidatorCost
		g.costLabels = t.withLabels(s.labelsWith(label)...)
		g.bind(&g.ModelCalls, t.newCounter(t.builder.ProcessorGenAiValidatorModelCalls, s.labelsWith(label)...))
		for tokenType, typeName := range [...]string{genai.Input: "input", genai.Output: "output"} {
			labels := s.labelsWith(tokenLabel, typeLabel(typeName))
			g.bind(&g.Counted[tokenType], t.newCounter(t.builder.ProcessorGenAiValidatorTokensCounted, labels...))
			g.bind(&g.Naive[tokenType], t.newCounter(t.builder.ProcessorGenAiValidatorTokensNaive, labels...))
			g.bind(&g.Unexplained[tokenType], t.newCounter(t.builder.ProcessorGenAiValidatorTokensUnexplained, labels...))
			g.bind(&g.Unverified[tokenType], t.newCounter(t.builder.ProcessorGenAiValidatorTokensUnverified, labels...))
		}
		g.bind(&g.Counted[genai.CacheRead], t.newCounter(t.builder.ProcessorGenAiValidatorTokensCached, s.labelsWith(tokenLabel, typeLabel("cache_read"))...))
		g.bind(&g.Counted[genai.CacheWrite], t.newCounter(t.builder.ProcessorGenAiValidatorTokensCached, s.labelsWith(tokenLabel, typeLabel("cache_write"))...))
		g.bind(&g.Counted[genai.Reasoning], t.newCounter(t.builder.ProcessorGenAiValidatorTokensReasoning, s.labelsWith(label)...))
		if priced {
			g.bind(&g.count, t.newCounter(t.builder.ProcessorGenAiValidatorTokensUnpriced, s.labelsWith(label)...))
		}
	})
}

func (c *seriesCache) getAgentGroup(s *serviceSeries, name string) *seriesGroup {
	t := c.telemetry
	return c.getNamedGroup(s, groupKey{quota: agentQuota, name: name}, "agent", func(g *seriesGroup, label attribute.KeyValue) {
		tokenLabel := t.admitter.admitLabel(agentTokenQuota, c.getQuotaKey(s.key), label)
		g.costCounter = t.builder.ProcessorGenAiValidatorAgentCost
		g.costLabels = t.withLabels(s.labelsWith(label)...)
		g.bind(&g.Counted[genai.Input], t.newCounter(t.builder.ProcessorGenAiValidatorAgentTokens, s.labelsWith(tokenLabel, typeLabel("input"))...))
		g.bind(&g.Counted[genai.Output], t.newCounter(t.builder.ProcessorGenAiValidatorAgentTokens, s.labelsWith(tokenLabel, typeLabel("output"))...))
	})
}
