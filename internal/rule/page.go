package rule

import (
	"fmt"
	"strings"
)

// Section is one titled paragraph of a rule's page.
type Section struct{ Title, Text string }

// Page returns what the manual and the command line say about a rule.
func (r *Rule) Page() []Section {
	if r.Custom != nil {
		return r.Custom.getPage(r)
	}
	page := []Section{
		{"Level", fmt.Sprintf("%s by default, %s under the strict profile.", r.Default, r.Strict)},
		{"Impact", r.Harm},
		{"Fix", r.Fix},
		{"Not reported", r.Healthy},
	}
	keys := r.NumberKeys
	if r.RelatedKey != "" {
		keys = append([]string{r.RelatedKey}, keys...)
	}
	if len(keys) > 0 {
		page = append(page, Section{"Evidence", strings.Join(keys, ", ") + "."})
	}
	return page
}
