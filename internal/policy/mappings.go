package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/setting"
)

// resolveMappings returns nil if c has no mappings.
func (c *Config) resolveMappings(problems *setting.Problems) *genai.Mappings {
	for _, source := range slices.Sorted(maps.Keys(c.Mappings)) {
		checkMappingTarget("mappings::"+source, c.Mappings[source], problems)
	}
	for _, target := range slices.Sorted(maps.Keys(c.ValueMappings)) {
		checkMappingTarget("value_mappings", target, problems)
	}
	// A misspelled operation would silently make its spans steps.
	operations := c.ValueMappings[genai.OperationKey]
	for _, value := range slices.Sorted(maps.Keys(operations)) {
		if !genai.IsOperation(operations[value]) {
			problems.Addf("value_mappings::"+genai.OperationKey+"::"+value, "%q is not an operation of the conventions; use one such as "+
				"invoke_agent, chat, embeddings, execute_tool or retrieval, or omit the value to make its spans steps", operations[value])
		}
	}
	return genai.NewMappings(c.Mappings, c.ValueMappings)
}

func checkMappingTarget(key, target string, problems *setting.Problems) {
	if !genai.IsMappingTarget(target) {
		problems.Addf(key, "the target %q is not an attribute that is read; use one such as %s", target, strings.Join(genai.MainMappingTargets, ", "))
	}
}
