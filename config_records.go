package genaivalidatorprocessor

import (
	"slices"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/genai"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/logrecord"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/setting"
)

const maxRecordAttributes = 16

// RecordsConfig configures the log records that the processor emits in a logs pipeline.
type RecordsConfig struct {
	// Runs emits a record for each run.
	Runs bool `mapstructure:"runs"`
	// Findings emits a record for each warning and violation, and for each `info` finding that is made at `run_timeout`.
	Findings bool `mapstructure:"findings"`
	// Attributes lists up to 16 span or resource attributes to copy to run records. Keys that can hold content, such as
	// `input.value`, are refused. The values are part of the trace state, so they are written to `storage` and
	// `correlation.storage`.
	Attributes []string `mapstructure:"attributes"`
	// FlushAtShutdown emits the records of unfinished runs at shutdown even with `storage`. Set it if the storage is deleted
	// afterwards.
	FlushAtShutdown bool `mapstructure:"flush_at_shutdown"`

	// prevent unkeyed literal initialization
	_ struct{}
}

func (c *RecordsConfig) resolve() policy.Records {
	return policy.Records{Runs: c.Runs, Findings: c.Findings, Attributes: c.Attributes}
}

// validate checks the attribute keys. settings is nil if they are invalid.
func (c *RecordsConfig) validate(settings *policy.Settings, problems *setting.Problems) {
	const key = "records::attributes"
	if len(c.Attributes) > maxRecordAttributes {
		problems.Addf(key, "%d are too many; use up to %d", len(c.Attributes), maxRecordAttributes)
	}
	for i, name := range c.Attributes {
		switch {
		case name == "" || slices.Contains(c.Attributes[:i], name):
			problems.Addf(key, "%q is not allowed; list each non-empty key once", name)
		case logrecord.IsReservedKey(name):
			problems.Addf(key, "%q is a key that the processor writes itself; remove it, or copy the attribute to another key", name)
		case genai.IsContentKey(name) || (settings != nil && genai.IsContentKey(settings.Mappings.TargetOf(name))):
			problems.Addf(key, "%q can hold a prompt, an argument or a result, which no record may have; use an id, such as user.id", name)
		}
	}
}
