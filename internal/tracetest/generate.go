package tracetest

import (
	"fmt"
	"math/rand/v2"
)

// Run is a generated trace.
type Run struct {
	Spans []Span
	// Input and Output are the billed tokens.
	Input, Output int64
	// ViolationCount is the number of tools that outlive their agent.
	ViolationCount int
	// Detached is set if any model call is a sibling of its agent.
	Detached bool
}

type generator struct {
	*rand.Rand
	Run
	trace     Trace
	faulty    bool
	now       float64
	nameCount int
	// responses are the responses that a cache hit can repeat.
	responses []modelResponse
	// conventionConfirmed is set once a call has shown that its library's input count excludes cached tokens.
	conventionConfirmed bool
	// lastTrace is the highest trace id in use, if the run is one of many.
	lastTrace *Trace
	// singleSpanCalls limits each model call to one span, whose counts can be interpreted without other spans.
	singleSpanCalls bool
}

// Generate returns an agent's run in a random mix of the styles that frameworks have: roll-ups, steps,
// sub-agents, two libraries, retries, ids or none, both token conventions, proxies, cache hits and calls
// that are siblings of their agent. Unless faulty is set, the run has no violation.
func Generate(random *rand.Rand, trace Trace, faulty bool) Run {
	g := &generator{Rand: random, trace: trace, faulty: faulty}
	return g.generateRun()
}

// GenerateWithSingleRecords is [Generate] without two libraries, proxies, cache hits or a second token
// convention, none of which can be detected from one span alone.
func GenerateWithSingleRecords(random *rand.Rand, trace Trace, faulty bool) Run {
	return (&generator{Rand: random, trace: trace, faulty: faulty, singleSpanCalls: true}).generateRun()
}

type modelResponse struct {
	id    string
	usage tokens
}

// GenerateBusy returns healthy runs that overlap in time and often have equal counts.
// A library may record a call in a trace of its own.
func GenerateBusy(random *rand.Rand, runs int) (all Run) {
	var last Trace
	for range runs {
		last++
		run := (&generator{Rand: random, trace: last, now: random.Float64() * 500, lastTrace: &last}).generateRun()
		all.Spans = append(all.Spans, run.Spans...)
		all.Input += run.Input
		all.Output += run.Output
		all.Detached = all.Detached || run.Detached
	}
	return all
}

func (g *generator) generateRun() Run {
	parent := ""
	if g.isOneIn(2) {
		parent = g.nextName()
	}
	g.addAgent(parent, 0)
	if parent != "" {
		g.add(g.trace.Other(parent, "", 0, g.advanceClock()))
	}
	return g.Run
}

func (g *generator) isOneIn(oneIn int) bool { return g.IntN(oneIn) == 0 }

func (g *generator) add(s Span) { g.Spans = append(g.Spans, s) }

func (g *generator) advanceClock() float64 {
	g.now += float64(5 + g.IntN(50))
	return g.now
}

// waitForResponse advances the clock by the time of a billed call, which is longer than any cache hit.
func (g *generator) waitForResponse() float64 {
	g.now += 251
	return g.now
}

func (g *generator) nextName() string {
	g.nameCount++
	return fmt.Sprint("s", g.nameCount)
}

func (g *generator) generateID() string { return fmt.Sprintf("id_1x%016x", g.Uint64()) }

// tokens is a pair of input and output counts.
type tokens [2]int64

func (t *tokens) add(o tokens) { t[0], t[1] = t[0]+o[0], t[1]+o[1] }

// generateUsage returns random usage, and adds it to the run's total. In [GenerateBusy], model spans get nearly
// equal counts.
func (g *generator) generateUsage(onModelSpan bool) tokens {
	usage := tokens{10 + g.Int64N(5000), 10 + g.Int64N(500)}
	if g.lastTrace != nil && onModelSpan {
		usage = tokens{1000 + g.Int64N(2), 100}
	}
	g.Input, g.Output = g.Input+usage[0], g.Output+usage[1]
	return usage
}

type style struct {
	modelSpans, content, steps, toolsUnderModel, twoLibraries, nested bool
	// exclusiveCounts makes the input and output counts exclude cached and reasoning tokens.
	exclusiveCounts, proxy bool
	// detachedCalls makes the model calls siblings of the agent, with the parent detachedParent.
	detachedCalls  bool
	detachedParent string
}

// addAgent adds an agent with its subtree, and returns the subtree's usage, excluding usage on tool spans.
func (g *generator) addAgent(parent string, depth int) tokens {
	name, start := g.nextName(), g.advanceClock()
	s := style{
		modelSpans: !g.isOneIn(5), content: g.isOneIn(2), steps: g.isOneIn(3), toolsUnderModel: g.isOneIn(2),
		twoLibraries: g.isOneIn(4), nested: g.isOneIn(2), exclusiveCounts: g.isOneIn(3), proxy: g.isOneIn(4),
	}
	if g.singleSpanCalls {
		s.twoLibraries, s.exclusiveCounts, s.proxy = false, false, false
	}
	if depth == 0 && parent != "" && g.isOneIn(4) {
		s.detachedCalls = true
		s.detachedParent = parent
		s.steps = false
		s.toolsUnderModel = false
		g.Detached = s.modelSpans
	}
	var own, all tokens
	for turns := 1 + g.IntN(3); turns > 0; turns-- {
		usage, descendantUsage := g.addTurn(name, s, turns > 1, depth)
		own.add(usage)
		all.add(usage)
		all.add(descendantUsage)
	}
	if s.modelSpans && !s.detachedCalls {
		g.maybeAddCacheHit(name)
	}
	agent := g.trace.Agent(name, parent, start, g.advanceClock())
	if !s.modelSpans || g.isOneIn(3) {
		agent.Usage(all[0], all[1])
	} else if g.isOneIn(2) {
		agent.Usage(own[0], own[1])
	}
	g.add(agent)
	if g.faulty && depth == 0 {
		g.ViolationCount++
		g.add(g.trace.Tool(g.nextName(), name, g.now-1, g.now+500))
	}
	return all
}

func (g *generator) addTurn(agent string, s style, requestsTools bool, depth int) (usage, descendantUsage tokens) {
	parent, start := agent, g.advanceClock()
	if s.steps {
		parent = g.nextName()
	}
	var calls []string
	for n := 1 + g.IntN(3); requestsTools && n > 0; n-- {
		calls = append(calls, g.generateID())
	}
	usage = g.generateUsage(s.modelSpans)
	toolParent := parent
	if s.modelSpans {
		chat := g.addModelCall(parent, s, usage, calls)
		if s.toolsUnderModel {
			toolParent = chat
		}
	}
	for _, call := range calls {
		descendantUsage.add(g.addTool(toolParent, call, depth))
		if g.isOneIn(6) {
			descendantUsage.add(g.addTool(toolParent, call, depth))
		}
	}
	if s.steps {
		step := g.trace.Step(parent, agent, start, g.advanceClock())
		if s.modelSpans && g.isOneIn(3) {
			step.Usage(usage[0], usage[1])
		}
		g.add(step)
	}
	return usage, descendantUsage
}

func (g *generator) addModelCall(parent string, s style, usage tokens, calls []string) string {
	if s.detachedCalls {
		parent = s.detachedParent
	}
	name := g.nextName()
	start := g.advanceClock()
	response := g.generateID()
	// The innermost span is the one that sends the request.
	sender := name
	var client Span
	if s.twoLibraries {
		sender = g.nextName()
		client = g.trace.Chat(sender, parent, g.advanceClock(), 0).Usage(usage[0], usage[1]).WithLibrary("client")
		if s.nested {
			client.SetParentSpanID(SpanID(name))
		} else if g.lastTrace != nil && !s.proxy && !s.detachedCalls {
			*g.lastTrace++
			client.SetTraceID(g.lastTrace.ID())
			client.SetParentSpanID(SpanID(""))
			client.SetStartTimestamp(Time(start + 1))
		}
	}
	if s.proxy && g.isOneIn(2) {
		g.add(g.trace.Chat(g.nextName(), sender, g.advanceClock(), g.waitForResponse()).Usage(usage[0], usage[1]).Response(g.generateID()).WithService("proxy").WithLibrary("proxy"))
	} else if s.proxy {
		g.add(g.trace.Other(g.nextName(), sender, g.advanceClock(), g.waitForResponse()).Usage(usage[0], usage[1]).WithService("inference").WithLibrary("server"))
	}
	if !s.proxy {
		g.waitForResponse()
	}
	end := g.advanceClock()
	if s.twoLibraries {
		client.SetEndTimestamp(Time(end - 1))
		g.add(client)
	}
	chat := g.trace.Chat(name, parent, start, end).Usage(usage[0], usage[1]).Response(response)
	if s.exclusiveCounts {
		chat = chat.WithLibrary("beside")
		g.putExclusiveCounts(chat, usage)
	} else if g.isOneIn(2) {
		chat.Cached(g.Int64N(usage[0])).Reasoning(g.Int64N(usage[1])).Total(usage[0] + usage[1])
	}
	if s.content && len(calls) > 0 {
		chat.WithToolCalls(calls...)
	}
	g.add(chat)
	if len(calls) == 0 {
		g.responses = append(g.responses, modelResponse{response, usage})
	}
	return name
}

// putExclusiveCounts writes counts that exclude cached and reasoning tokens. This span or an earlier one
// confirms that convention.
func (g *generator) putExclusiveCounts(chat Span, usage tokens) {
	cached, reasoning := 1+g.Int64N(usage[0]-1), int64(0)
	switch {
	case g.isOneIn(2):
		reasoning = 1 + g.Int64N(usage[1]-1)
		chat.Total(usage[0] + usage[1])
	case !g.conventionConfirmed:
		cached = usage[0] - 1
	}
	g.conventionConfirmed = true
	chat.Usage(usage[0]-cached, usage[1]-reasoning).Cached(cached).Reasoning(reasoning)
}

// maybeAddCacheHit may add a call that repeats an earlier response, which is not billed again.
func (g *generator) maybeAddCacheHit(agent string) {
	if len(g.responses) == 0 || g.singleSpanCalls || !g.isOneIn(4) {
		return
	}
	a := g.responses[g.IntN(len(g.responses))]
	start := g.advanceClock()
	g.add(g.trace.Chat(g.nextName(), agent, start, start+0.5).Usage(a.usage[0], a.usage[1]).Response(a.id))
	g.advanceClock()
}

func (g *generator) addTool(parent, call string, depth int) (descendantUsage tokens) {
	name, start := g.nextName(), g.advanceClock()
	delegates := depth < 2 && g.isOneIn(5)
	if delegates {
		descendantUsage = g.addAgent(name, depth+1)
	}
	tool := g.trace.Tool(name, parent, start, g.advanceClock()).Call(call)
	if !delegates && g.isOneIn(5) {
		usage := g.generateUsage(false)
		tool.Usage(usage[0], usage[1])
	}
	g.add(tool)
	return descendantUsage
}
