package rule

import (
	"fmt"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

var toolNotUnderModel = &Rule{
	ID: "tool_not_under_model", Default: Info, Strict: Violation,
	Summary: "A tool is neither beneath the model call that requested it nor linked to it.",
	Harm:    "A join on parent ids finds no tools for any model call, so tools per inference reads as zero.",
	Fix: "Capture the model span's context before ending it and start the tool's span from that context, " +
		"or add a span link from the tool to the model span.",
	Healthy: "A tool with no single issuer. Siblings are the conventions' own example and what most frameworks " +
		"emit, which is why the default is info. The reparent and link repairs fix this in the Collector.",
	RelatedKey: "issuer_span_id",
	yieldsTo:   []string{toolWrongParent.ID},

	Needs: Needs{Local: true},
	check: func(p *Pass) {
		for _, tool := range p.Tools {
			execution, call := p.ToolCalls.Of(tool), p.ToolCalls.IssuingCall(tool)
			if execution.IsNested || call == nil {
				continue
			}
			isConnected := func(record *tree.Node) bool { return !tool.IsOutside(record) || p.linksTo(tool, record) }
			if !slices.ContainsFunc(call.Records(), isConnected) {
				r := p.report(tool, execution.Issuer)
				r.inferred = execution.IssuerInferred
				// The missing parent may be another record of the call.
				r.refutable = tool.GenAIAncestor == nil && awaitsParent(tool)
			}
		}
	},

	explain: func(f *Finding) (message, fix string) {
		return fmt.Sprintf("%s is neither beneath nor linked to %s, which requested it.", f.formatSubject("Tool"), f.formatRelated("the call to model")), ""
	},

	draw: func(*Finding, *genai.SpanMetadata, *genai.SpanMetadata) Drawing {
		return Drawing{Related: Mark{Note: "requested the tool", Tone: Right}}
	},
}
