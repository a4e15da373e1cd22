package usage

import (
	"slices"
	"sort"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/tree"
)

// maxEventDistance bounds the search, on each side of a tool's start, for the event that lists its call id.
const maxEventDistance = 64

// HasOnlyUsageEvents reports whether the events of agent are the only record of its turns' usage.
func (t *Table) HasOnlyUsageEvents(agent *tree.Node) bool {
	u := t.Of(agent)
	return len(agent.Events) > 0 && u.OwnCallCount == u.OwnUnknownCount && !u.HasUnparentedCalls
}

// FindMisplacedEvent returns the usage event of the tool's agent at which tool was
// open, or the first event if tool started before it. Otherwise it returns nil.
func (t *Table) FindMisplacedEvent(tool *tree.Node) *genai.UsageEvent {
	agent := tool.Agent
	if !tool.IsOwnedByAgent() || !tool.HasValidTimes() || !t.HasOnlyUsageEvents(agent) || agent.Events[0].Time == 0 || findEventByCallID(tool) != nil {
		return nil
	}
	var tolerance int64
	if tool.Resource != agent.Resource {
		tolerance = t.graph.CrossProcess
	}
	next := searchEvents(agent, tool.Start+tolerance)
	// A tool that outlives its agent is open at the closing event, which another rule reports.
	if next == len(agent.Events) || (next == len(agent.Events)-1 && t.graph.EndsAfter(tool, agent)) {
		return nil
	}
	event := &agent.Events[next]
	isOpen := event.Time < tool.End-tolerance
	if isOpen || (next == 0 && (len(agent.Events) > 1 || t.Of(agent).lastToolStart > event.Time)) {
		return event
	}
	return nil
}

// searchEvents returns the index of the first event of agent after timestamp.
func searchEvents(agent *tree.Node, timestamp int64) int {
	return sort.Search(len(agent.Events), func(i int) bool { return agent.Events[i].Time > timestamp })
}

// findEventByCallID returns the event that lists the call id of tool, or nil.
// It tries the nearest events first, since an id that is not unique can recur.
func findEventByCallID(tool *tree.Node) *genai.UsageEvent {
	events, next := tool.Agent.Events, searchEvents(tool.Agent, tool.Start)
	for distance := range maxEventDistance {
		for _, i := range [...]int{next - 1 - distance, next + distance} {
			if i < 0 || i >= len(events) {
				continue
			}
			if _, found := slices.BinarySearch(events[i].Calls, tool.Call); found {
				return &events[i]
			}
		}
	}
	return nil
}

// findIssuingEvent returns the event of the turn that requested tool, or nil.
func findIssuingEvent(tool *tree.Node) *genai.UsageEvent {
	if event := findEventByCallID(tool); event != nil {
		return event
	}
	if next := searchEvents(tool.Agent, tool.Start); next > 0 && len(tool.Agent.Events[next-1].Calls) == 0 {
		return &tool.Agent.Events[next-1]
	}
	return nil
}
