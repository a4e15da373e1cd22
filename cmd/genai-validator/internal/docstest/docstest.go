// Package docstest keeps the pages current that tests generate from unexported declarations.
package docstest

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// AssertCurrent asserts that the file at path has the expected content. With UPDATE=1, it writes the file first.
func AssertCurrent(t *testing.T, path, expected string) {
	t.Helper()
	if os.Getenv("UPDATE") != "" {
		require.NoError(t, os.WriteFile(path, []byte(expected), 0o644))
	}
	actual, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, expected, string(actual), "%s is stale; run make generate", path)
}
