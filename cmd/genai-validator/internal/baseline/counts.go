package baseline

import (
	"cmp"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// A runID has no span for a finding that is part of no run.
type runID struct{ trace, span string }

// A runKind is what the runs of one agent have in common.
type runKind struct{ service, role, name string }

// isAgent is false for spans that form a run only because they are outside any, as an orphan is.
func (k runKind) isAgent() bool {
	return k.role == genai.Agent.String() || k.role == genai.Step.String()
}

func (k runKind) agentName() string {
	if !k.isAgent() {
		return ""
	}
	return k.name
}

// findingCounts counts one check's runs and findings. Add all runs before any finding.
type findingCounts struct {
	kinds map[runID]runKind
	// agentRunByTrace has one of each trace's agent runs.
	agentRunByTrace map[string]runID
	runs            map[runKind]int
	// The runs of agents are also counted by service and together.
	byService          map[string]int
	agentRuns, allRuns int

	// keys has the key of each finding. Those of findings have no level.
	keys     map[Key]bool
	findings map[Key]occurrences
}

type occurrences struct {
	// maxLevels has the highest level in each affected run.
	maxLevels map[runID]rule.Level
	// agents are those whose runs are affected.
	agents map[runKind]bool
}

func newFindingCounts() *findingCounts {
	return &findingCounts{
		kinds: map[runID]runKind{}, agentRunByTrace: map[string]runID{}, runs: map[runKind]int{}, byService: map[string]int{},
		keys: map[Key]bool{}, findings: map[Key]occurrences{},
	}
}

func (t *findingCounts) addRun(id runID, kind runKind) {
	t.kinds[id] = kind
	t.allRuns++
	if kind.isAgent() {
		t.agentRunByTrace[id.trace] = id
		t.runs[kind]++
		t.byService[kind.service]++
		t.agentRuns++
	}
}

func (t *findingCounts) addFinding(key Key, run runID, issuerTrace string) {
	o, known := t.findings[key.withoutLevel()]
	if !known {
		o = occurrences{map[runID]rule.Level{}, map[runKind]bool{}}
		t.findings[key.withoutLevel()] = o
	}
	if agentRun, found := t.agentRunByTrace[run.trace]; found && run.span == "" {
		run = agentRun
	}
	// In the report of an earlier release, each joined orphan is a run of its own.
	if issuerRun, found := t.agentRunByTrace[issuerTrace]; found && !t.kinds[run].isAgent() {
		run = issuerRun
	}
	o.maxLevels[run] = max(o.maxLevels[run], key.Level)
	t.keys[key] = true
	if kind := t.kinds[run]; kind.isAgent() {
		o.agents[kind] = true
	}
}

// computeRatio counts only the runs of agents, so that more runs of another agent can't hide a regression. If no
// agent is known, it uses the service's agent runs, or else all agent runs, or else all runs. Whatever is affected
// and is not among those, such as an orphan that could not be joined, is added to both numbers.
func (t *findingCounts) computeRatio(key Key, agents map[runKind]bool) (s RunRatio) {
	otherCount := 0
	for run, level := range t.findings[key.withoutLevel()].maxLevels {
		if level < key.Level {
			continue
		}
		s.Affected++
		if kind, isRun := t.kinds[run]; !isRun || (t.agentRuns > 0 && !kind.isAgent()) {
			otherCount++
		}
	}
	for kind := range agents {
		s.Runs += t.runs[kind]
	}
	if len(agents) == 0 || s.Runs == 0 && s.Affected > 0 {
		s.Runs = cmp.Or(t.byService[key.Service], t.agentRuns, t.allRuns)
	}
	s.Runs += otherCount
	return s
}
