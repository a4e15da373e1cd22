package report

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/audit"
)

func TestNaiveErrorNamesEachDirection(t *testing.T) {
	for expected, e := range map[string]audit.NaiveError{
		"the same":                      {},
		"1,000 too many":                {TooMany: 1000},
		"750 too few":                   {TooFew: 750},
		"1,000 too many, 1,000 too few": {TooMany: 1000, TooFew: 1000},
	} {
		assert.Equal(t, expected, FormatNaiveError(e))
	}
}
