package runstats

import (
	"cmp"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/assembly"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/modelcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/price"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/record"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/toolcall"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/usage"
)

// Measure is what spans add to totals. Summed over the spans of all releases, it counts everything once.
type Measure struct {
	// Naive is what a backend that sums every span would get.
	Counted, Naive, Unexplained, Unverified genai.Usage
	ModelCalls                              int64
	// Requested counts the tool calls that models requested, and Executed those that ran.
	Requested, Executed int64
	// Cost is the cost of Counted, and CacheSavings what caching has saved on it.
	Cost         price.Cost
	CacheSavings price.Amount
}

// Spend returns the counted tokens with their cost.
func (m *Measure) Spend() record.Spend {
	return record.Spend{Input: m.Counted[genai.Input], Output: m.Counted[genai.Output], Cost: m.Cost}
}

// Totals returns what m adds to the totals of a run.
func (m *Measure) Totals() tree.Totals {
	return tree.Totals{ModelCalls: m.ModelCalls, ToolCalls: m.Executed, Input: m.Counted[genai.Input], Output: m.Counted[genai.Output], Cost: m.Cost}
}

// Add adds other to m.
func (m *Measure) Add(other *Measure) {
	m.Counted.Add(&other.Counted)
	m.Naive.Add(&other.Naive)
	m.Unexplained.Add(&other.Unexplained)
	m.Unverified.Add(&other.Unverified)
	m.ModelCalls += other.ModelCalls
	m.Requested += other.Requested
	m.Executed += other.Executed
	m.Cost.Add(other.Cost)
	m.CacheSavings.Add(other.CacheSavings)
}

// MeasureSpan returns what n adds to totals.
func MeasureSpan(t *assembly.Trace, n *tree.Node) (m Measure) {
	m.addUsage(t, n)
	m.addToolCalls(t, n)
	return m
}

// addUsage adds the model call, the tokens and the cost of n.
func (m *Measure) addUsage(t *assembly.Trace, n *tree.Node) {
	u := t.Usage.Of(n)
	m.Counted.Add(&u.Counted)
	m.Naive.Add(new(n.NaiveUsage()))
	if t.Usage.IsFinal || !t.Usage.HasRefutableExcess(n) {
		m.Unexplained.Add(&u.Unexplained)
	}
	m.Unverified.Add(&u.Unverified)
	m.Cost.Add(u.Cost)
	m.CacheSavings.Add(u.CacheSavings)
	if call := findCountedCall(t, n); call != nil && !call.IsCached {
		m.ModelCalls++
	}
}

// addToolCalls adds the tool calls that n has requested or executed.
func (m *Measure) addToolCalls(t *assembly.Trace, n *tree.Node) {
	switch n.Role {
	case genai.Model:
		if call := findCountedCall(t, n); call != nil && (len(call.Issued) > 0 || n.Agent == nil || len(n.Agent.Issued) == 0) {
			m.Requested += int64(call.RequestedCount())
		}
	case genai.Agent:
		m.Requested += int64(max(len(n.Issued)-t.Usage.Of(n).OwnIssuedCount, 0))
	case genai.Tool:
		if !t.ToolCalls.Of(n).IsRepeat {
			m.Executed++
			if impliesRequest(&t.ToolCalls, n) {
				m.Requested++
			}
		}
	default:
	}
}

// findCountedCall returns the model call that counts on n, or nil.
func findCountedCall(t *assembly.Trace, n *tree.Node) *modelcall.Call {
	call := t.ModelCalls.Of(n)
	if n.Role != genai.Model || call.Primary != n || call.CrossTraceDuplicate != nil || t.Usage.Of(n).Role == usage.Rollup {
		return nil
	}
	return call
}

// impliesRequest reports whether tool is the only evidence that a model requested it.
// Without message content, a finish reason accounts only for a turn's first call.
func impliesRequest(toolCalls *toolcall.Table, tool *tree.Node) bool {
	call := toolCalls.IssuingCall(tool)
	if call == nil || len(call.Issued) > 0 {
		return false
	}
	tools := toolCalls.AnswersTo(call).Tools
	return call.RequestedCount() == 0 || len(tools) == 0 || tools[0] != tool
}

// ModelMeasure sums the spans of one service and model.
type ModelMeasure struct {
	// Model is the canonical name. It is empty for spans that are not model calls, unless they count a known model's usage.
	Service, Model string
	Dimensions     genai.Dimensions
	// HasUsage is set if any of the spans is a model call or has tokens.
	HasUsage bool
	Measure
}

// AppendModelMeasures appends the sums of the held spans of t, and of the remainders of its released spans. A service and model can recur.
func AppendModelMeasures(measures []ModelMeasure, t *assembly.Trace) []ModelMeasure {
	for _, n := range t.Preorder {
		if n.Released || !n.IsGenAI() {
			continue
		}
		sum := findOrAddMeasure(&measures, n.Service, t.Usage.Of(n).Model, n.Dimensions)
		sum.addUsage(t, n)
		sum.HasUsage = sum.HasUsage || n.Role == genai.Model || n.Usage.HasTokens() || n.HasAny(genai.Repaired)
		if requester := FindRequestingService(t, n); requester != n.Service {
			sum = findOrAddMeasure(&measures, requester, "", t.DimensionsOf(requester))
		}
		sum.addToolCalls(t, n)
	}
	for _, r := range t.Usage.Remainders {
		addUsage(&measures, r.Span, r.Model, &Measure{Counted: r.Counted, Cost: r.Cost, CacheSavings: r.CacheSavings})
	}
	return measures
}

// AppendPendingMeasures appends what the released spans of t have left for the end of their
// trace, when no later release can count it. Their deferred tokens are unverified.
func AppendPendingMeasures(measures []ModelMeasure, t *assembly.Trace) []ModelMeasure {
	for _, n := range t.Preorder {
		if !n.Released || !t.Usage.IsPending(n) {
			continue
		}
		m := Measure{Unverified: t.Usage.Of(n).Deferred}
		if t.Usage.HasRefutableExcess(n) {
			m.Unexplained = t.Usage.Of(n).Unexplained
		}
		// As for a held span, only a model span has a model for tokens that are not counted.
		var model string
		if n.Role == genai.Model {
			model = t.Usage.ModelOf(n)
		}
		addUsage(&measures, n, model, &m)
	}
	return measures
}

func addUsage(measures *[]ModelMeasure, n *tree.Node, model string, m *Measure) {
	sum := findOrAddMeasure(measures, n.Service, model, n.Dimensions)
	sum.Add(m)
	sum.HasUsage = true
}

// maxMeasureSearch bounds the search for a service and model. Few traces have more pairs.
const maxMeasureSearch = 8

func findOrAddMeasure(measures *[]ModelMeasure, service, model string, dimensions genai.Dimensions) *ModelMeasure {
	for i := max(len(*measures)-maxMeasureSearch, 0); i < len(*measures); i++ {
		if sum := &(*measures)[i]; sum.Model == model && sum.Service == service && sum.Dimensions == dimensions {
			return sum
		}
	}
	*measures = append(*measures, ModelMeasure{Service: service, Model: model, Dimensions: dimensions})
	return &(*measures)[len(*measures)-1]
}

// FindRequestingService returns the service that requested a tool, so that its requests
// and executions add up. For any other span it returns the span's own service.
func FindRequestingService(t *assembly.Trace, n *tree.Node) string {
	if n.Role != genai.Tool {
		return n.Service
	}
	if requester := cmp.Or(t.ToolCalls.Of(n).Issuer, n.Run()); requester != nil {
		return requester.Service
	}
	// While the tool's parents are missing, the preceding model call is the best evidence.
	if model := FindPrecedingModel(&t.Tree, n); model != nil && !n.IsRooted() {
		return model.Service
	}
	return n.Service
}

// FindPrecedingModel returns the last model span that starts before n, or nil.
func FindPrecedingModel(t *tree.Tree, n *tree.Node) *tree.Node {
	count, _ := slices.BinarySearchFunc(t.Models, n.Start, func(model *tree.Node, start int64) int { return cmp.Compare(model.Start, start) })
	if count == 0 {
		return nil
	}
	return t.Models[count-1]
}
