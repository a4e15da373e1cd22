package tracetest

import "fmt"

// Content makes a tool's span one of the tool with that name, and records its arguments and its result.
func (s Span) Content(tool string, arguments, result any) Span {
	return s.Set("gen_ai.tool.name", tool).Set("gen_ai.tool.call.arguments", arguments).Set("gen_ai.tool.call.result", result)
}

// Loop returns turns of duration milliseconds each, in which a model call of 110 tokens requests a tool that gets equal
// arguments and gives an equal result. The spans of turn 1 are named prefix+"c1" and prefix+"t1", and the tool prefix+"search".
func (t Trace) Loop(prefix, parent string, turnCount int, start, duration float64) (spans []Span) {
	for turn := 1; turn <= turnCount; turn++ {
		call := fmt.Sprintf("call_7f3a9c2e%s%s%xz%dz", prefix, parent, t, turn)
		spans = append(spans,
			t.Chat(fmt.Sprint(prefix, "c", turn), parent, start, start+duration*0.4).Usage(100, 10).WithToolCalls(call),
			t.Tool(fmt.Sprint(prefix, "t", turn), parent, start+duration*0.5, start+duration*0.9).Call(call).Content(prefix+"search", `{"query":"`+Secret+`"}`, "no match"))
		start += duration
	}
	return spans
}
