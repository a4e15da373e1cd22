package tenant

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/clock"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/memorylimit"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/sendqueue"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/streamtest"
)

func newRegistry(limit int) *Registry {
	budget := memorylimit.NewBudget(memorylimit.NewLimits(1<<30), true, streamtest.Zero)
	return NewRegistry(limit, budget, sendqueue.New(sendqueue.Settings{Clock: clock.New()}), func(sendqueue.Outcome) {})
}

func ref(r *Registry, name string, recovered bool) (*State, error) {
	return r.Ref(identify(Keys{"key"}, map[string][]string{"key": {name}}), 2, recovered)
}

func mustRef(t *testing.T, r *Registry, name string) *State {
	state, err := ref(r, name, false)
	require.NoError(t, err)
	return state
}

func TestATenantHasASlotWhileItHasSpansThatCanLeave(t *testing.T) {
	r := newRegistry(1)
	first := mustRef(t, r, "first")
	assert.Same(t, first, mustRef(t, r, "first"))
	first.Unref(3)
	_, err := ref(r, "second", false)
	require.ErrorIs(t, err, ErrTooMany)
	first.Unref(1)
	assert.Zero(t, r.budget.Used())

	mustRef(t, r, "second").Memory.SetBacklog(memorylimit.Main, memorylimit.Backlog{Stalled: true})
	mustRef(t, r, "third")
	_, err = ref(r, "fourth", false)
	require.ErrorIs(t, err, ErrTooMany)
	_, err = ref(r, "fourth", true)
	require.NoError(t, err)
}

func TestAClosedRegistryTakesOnlyRecoveredSpansAndWaitsForAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, began := newRegistry(0), time.Now()
		held := mustRef(t, r, "held")
		r.Close()
		_, err := ref(r, "held", false)
		require.ErrorIs(t, err, ErrStopped)
		recovered, err := ref(r, "recovered", true)
		require.NoError(t, err)

		time.AfterFunc(time.Minute, func() { held.Unref(2) })
		time.AfterFunc(time.Hour, func() { recovered.Unref(2) })
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		r.WaitUntilEmpty(ctx)
		assert.Equal(t, time.Second, time.Since(began))
		for range 2 {
			r.WaitUntilEmpty(t.Context())
			assert.Equal(t, time.Hour, time.Since(began))
		}
	})
}
