package report

import (
	"bufio"
	"encoding/xml"
	"fmt"
	"slices"
	"strings"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
)

// maxJUnitFindings bounds what one test case lists, since CI servers store it all.
const maxJUnitFindings = 20

const maxJUnitNotices = 100

type junitReport struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suites []junitSuite `xml:"testsuite"`
}

type junitCounts struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
}

type junitSuite struct {
	junitCounts
	Cases []junitCase `xml:"testcase"`
	// Notices is set in the first suite only. JUnit has no element for the output of the whole report.
	Notices string `xml:"system-err,omitempty"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Failure *junitFailure `xml:"failure"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitFailure struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr"`
	Text    string `xml:",chardata"`
}

// writeJUnit makes a suite of each service and a test of each enabled rule,
// so that a test keeps its name from one build to the next.
func (r *Report) writeJUnit(out *bufio.Writer) error {
	groups, exempt := groupByService(r.Groups), groupByService(r.Exempt)
	document := junitReport{Name: "genai-validator"}
	for _, service := range r.Services {
		suite := r.buildJUnitSuite(ServiceName(service.Name), groups[service.Name], exempt[service.Name])
		document.Tests += suite.Tests
		document.Failures += suite.Failures
		document.Suites = append(document.Suites, suite)
	}
	if len(document.Suites) > 0 {
		for _, notice := range r.Notices[:min(len(r.Notices), maxJUnitNotices)] {
			document.Suites[0].Notices += EscapeUnprintable(notice) + "\n"
		}
	}
	_, _ = out.WriteString(xml.Header)
	encoder := xml.NewEncoder(out)
	encoder.Indent("", "  ")
	if err := encoder.Encode(document); err != nil {
		return err
	}
	return out.WriteByte('\n')
}

func groupByService(groups []*audit.Group) map[string][]*audit.Group {
	byService := map[string][]*audit.Group{}
	for _, g := range groups {
		byService[g.Service] = append(byService[g.Service], g)
	}
	return byService
}

func (r *Report) buildJUnitSuite(service string, groups, exempt []*audit.Group) junitSuite {
	rules := slices.Clone(r.EnabledRules)
	// A quarantined span can carry a finding of any other rule.
	for _, g := range groups {
		if !slices.Contains(rules, g.Rule) {
			rules = append(rules, g.Rule)
		}
	}
	suite := junitSuite{Name: service, Tests: len(rules)}
	for _, tested := range rules {
		test := junitCase{Name: tested.ID, Class: service}
		for _, g := range groups {
			if g.Rule != tested {
				continue
			}
			switch failing := r.FailingFindings(g); {
			case len(failing) == 0:
				test.Output += listFindings(g.Findings)
			case test.Failure != nil:
				test.Failure.Text += listFindings(failing)
			default:
				message := fmt.Sprintf("%s in %s: %s", FormatCount(g.Count, "finding"), FormatCount(g.Traces, "trace"), EscapeUnprintable(g.Rule.Summary))
				test.Failure = &junitFailure{message, g.Level.String(), listFindings(failing)}
				suite.Failures++
			}
		}
		for _, e := range exempt {
			if e.Rule == tested {
				test.Output += fmt.Sprintf("%s: %s\n", e.Level, FormatCount(e.Count, "exempt finding"))
			}
		}
		suite.Cases = append(suite.Cases, test)
	}
	return suite
}

func listFindings(findings []*audit.Finding) string {
	var lines []string
	for _, f := range findings[:min(len(findings), maxJUnitFindings)] {
		message, _ := f.Explain()
		lines = append(lines, fmt.Sprintf("%s: trace %s, span %s: %s", f.Level, f.Trace, f.Span, EscapeUnprintable(message)))
	}
	if more := len(findings) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("And %s more.", FormatNumber(more)))
	}
	_, fix := findings[0].Explain()
	return strings.Join(lines, "\n") + "\nFix: " + EscapeUnprintable(fix) + "\n"
}
