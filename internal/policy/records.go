package policy

import "github.com/genaivalidator/genaivalidatorprocessor/internal/genai"

// Records selects the log records that evaluation produces. The zero value selects none.
type Records struct {
	Runs, Findings bool
	// Attributes has the keys of the attributes that are copied to run records.
	Attributes []string
}

// WithRecords returns a copy of s that produces records.
func (s *Settings) WithRecords(records Records) *Settings {
	enabled := *s
	enabled.Records = records
	enabled.RecordKeys = nil
	if records.Runs {
		enabled.RecordKeys = &genai.AttributeKeys{Keys: records.Attributes, HasConversation: true}
	}
	return &enabled
}
