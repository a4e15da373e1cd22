// Package baseline compares a check's findings with those of an earlier one.
package baseline

import (
	"cmp"
	"maps"
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

// Key identifies equivalent findings across checks, at one level or above.
type Key struct {
	Rule    string     `json:"rule"`
	Level   rule.Level `json:"level"`
	Service string     `json:"service"`
	Agent   string     `json:"agent"`
	Tool    string     `json:"tool"`
}

func (k Key) withoutLevel() Key {
	k.Level = rule.Off
	return k
}

// Status is the result of comparing a key's findings with the baseline.
type Status uint8

// The statuses, in descending severity.
const (
	New Status = iota
	Worse
	Known
	Fixed
)

func (s Status) String() string { return [...]string{"new", "worse", "known", "fixed"}[s] }

// Regressed reports whether findings of this status can fail a check.
func (s Status) Regressed() bool { return s <= Worse }

// RunRatio is the number of runs with a finding, out of a total.
type RunRatio struct {
	// Affected counts the runs with the finding.
	Affected int `json:"affected_runs"`
	// Runs counts the runs of the agents that have it. An orphan that can't be joined is a run in both counts.
	Runs int `json:"runs"`
}

func (s RunRatio) percent() float64 { return 100 * float64(s.Affected) / float64(max(s.Runs, 1)) }

// Change compares the findings of one key.
type Change struct {
	Key
	Status Status `json:"-"`
	// Before is the ratio in the baseline.
	Before RunRatio `json:"before"`
	// Now is the ratio in this check.
	Now RunRatio `json:"now"`
}

// Comparison is the difference between a check and its baseline.
type Comparison struct {
	// Tolerance is the allowed increase of a [RunRatio], in percentage points.
	Tolerance float64
	// Changes is sorted by descending severity.
	Changes []Change

	baseline *Baseline
	statuses map[Key]Status
}

// Compare compares result with the baseline. It does not modify result.
func (b *Baseline) Compare(result *audit.Result, tolerance float64) *Comparison {
	now := newFindingCounts()
	for _, run := range result.Runs {
		now.addRun(runID{run.Trace.String(), run.Span.String()}, newRunKind(run))
	}
	for _, f := range result.Findings {
		run := runID{trace: f.Trace.String()}
		if f.Run != nil {
			run = runID{f.Run.Trace.String(), f.Run.Span.String()}
		}
		now.addFinding(b.findingKey(f), run, f.IssuerTrace.String())
	}

	c := &Comparison{Tolerance: tolerance, baseline: b, statuses: map[Key]Status{}}
	for at := range now.keys {
		change := computeChange(at, b.counts, now)
		// epsilon prevents rounding from making an increase that equals tolerance exceed it.
		const epsilon = 1e-9
		switch {
		case change.Before.Affected == 0:
			change.Status = New
		case change.Now.percent()-change.Before.percent() > tolerance+epsilon:
			change.Status = Worse
		}
		c.Changes = append(c.Changes, change)
		c.statuses[at] = change.Status
	}
	for at := range b.counts.keys {
		// An agent that has not run is no evidence of a fix.
		if change := computeChange(at, b.counts, now); change.Now.Affected == 0 && change.Now.Runs > 0 {
			change.Status = Fixed
			c.Changes = append(c.Changes, change)
		}
	}
	slices.SortFunc(c.Changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(a.Status, b.Status), cmp.Compare(b.Level, a.Level), b.Now.Affected-a.Now.Affected,
			cmp.Compare(a.Service, b.Service), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Agent, b.Agent), cmp.Compare(a.Tool, b.Tool))
	})
	return c
}

func computeChange(key Key, before, now *findingCounts) Change {
	agents := map[runKind]bool{}
	maps.Copy(agents, before.findings[key.withoutLevel()].agents)
	maps.Copy(agents, now.findings[key.withoutLevel()].agents)
	return Change{Key: key, Status: Known, Before: before.computeRatio(key, agents), Now: now.computeRatio(key, agents)}
}

// Status returns the status of f, which must belong to the compared result.
func (c *Comparison) Status(f *audit.Finding) Status { return c.statuses[c.baseline.findingKey(f)] }

func (b *Baseline) findingKey(f *audit.Finding) Key {
	if b.legacyKeys {
		return Key{f.Rule.ID, f.Level, f.Service, getLegacyAgent(f), f.Name}
	}
	return Key{f.Rule.ID, f.Level, f.Service, f.Agent, f.Tool}
}

func newRunKind(run *audit.Run) runKind {
	if run == nil {
		return runKind{}
	}
	return runKind{run.Service, run.Role.String(), run.Name}
}

// getLegacyAgent returns the agent of f in the keys of the first release, in which no agent's run had an orphan.
func getLegacyAgent(f *audit.Finding) string {
	if f.Run != nil && f.Run.Trace != f.Trace {
		return ""
	}
	return newRunKind(f.Run).agentName()
}
