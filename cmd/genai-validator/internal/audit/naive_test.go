package audit

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/corpus"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/policy"
)

func TestNaiveErrorsAddUpToTheNaiveSum(t *testing.T) {
	config := policy.DefaultConfig()
	a, err := New(&config, time.Minute, RetainAll)
	require.NoError(t, err)
	for _, c := range corpus.Cases(t, "reported*") {
		for _, request := range c.Requests(t) {
			a.Add(request)
		}
	}
	result := a.Finish()
	var byService, byItem NaiveError
	for _, s := range result.Services {
		assert.Equal(t, NewTokens(s.Naive).Sum(), NewTokens(s.Counted).Sum()+s.NaiveError.TooMany-s.NaiveError.TooFew, s.Name)
		byService.TooMany += s.NaiveError.TooMany
		byService.TooFew += s.NaiveError.TooFew
	}
	for _, item := range result.CostItems {
		byItem.TooMany += item.NaiveError.TooMany
		byItem.TooFew += item.NaiveError.TooFew
	}
	assert.Positive(t, min(result.NaiveError.TooMany, result.NaiveError.TooFew))
	assert.Equal(t, result.NaiveError, byService)
	assert.Equal(t, result.NaiveError, byItem)
}
