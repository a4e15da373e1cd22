package baseline

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

var errInvalidReport = errors.New("this is not a complete JSON report; create one with: genai-validator check --format json --fail-on never")

// savedReport has the fields of a JSON report that a comparison needs.
type savedReport struct {
	Runs []struct {
		Trace   string `json:"trace_id"`
		Span    string `json:"span_id"`
		Service string `json:"service"`
		Role    string `json:"role"`
		Name    string `json:"name"`
	} `json:"runs"`
	Findings []struct {
		Rule        string  `json:"rule"`
		Level       string  `json:"level"`
		Trace       string  `json:"trace_id"`
		Run         string  `json:"run_span_id"`
		RunTrace    string  `json:"run_trace_id"`
		IssuerTrace string  `json:"issuer_trace_id"`
		Service     string  `json:"service"`
		Name        string  `json:"name"`
		Agent       *string `json:"agent"`
		Tool        string  `json:"tool"`
	} `json:"findings"`
}

// Baseline is an earlier check.
type Baseline struct {
	counts *findingCounts
	// legacyKeys is set for a report whose findings name no agent and tool, as those of the first release.
	// The run's name then stands for the agent, and the subject span's name for the tool.
	legacyKeys bool
}

// Load reads a JSON report.
func Load(path string) (*Baseline, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	var report savedReport
	err = json.UnmarshalRead(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), &report)
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathError.Err
	}
	// The decoder's error would quote the file, which may contain prompts.
	if err != nil || report.Runs == nil || report.Findings == nil {
		return nil, errInvalidReport
	}

	b := &Baseline{counts: newFindingCounts(), legacyKeys: len(report.Findings) > 0 && report.Findings[0].Agent == nil}
	for _, run := range report.Runs {
		b.counts.addRun(runID{run.Trace, run.Span}, runKind{run.Service, run.Role, run.Name})
	}
	for _, f := range report.Findings {
		level := slices.Index(rule.LevelNames, f.Level)
		if level < int(rule.Info) {
			return nil, errInvalidReport
		}
		run := runID{cmp.Or(f.RunTrace, f.Trace), f.Run}
		key := Key{Rule: f.Rule, Level: rule.Level(level), Service: f.Service, Tool: f.Name}
		if f.Agent != nil {
			key.Agent, key.Tool = *f.Agent, f.Tool
		} else if f.Run != "" && f.RunTrace == "" {
			key.Agent = b.counts.kinds[run].agentName()
		}
		b.counts.addFinding(key, run, f.IssuerTrace)
	}
	return b, nil
}
