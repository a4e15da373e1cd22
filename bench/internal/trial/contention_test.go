package trial

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var pointerMethod = regexp.MustCompile(`(?m)^func \(\w+ (\*\w+)\) (\w+)`)

// listProductMethods returns the product's pointer methods as a profile names them, without the import path's prefix.
func listProductMethods(t *testing.T) (names []string) {
	for _, pattern := range []string{"../../../internal/*/*.go", "../../../processor/internal/*/*.go"} {
		paths, err := filepath.Glob(pattern)
		require.NoError(t, err)
		for _, path := range paths {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			source, err := os.ReadFile(path)
			require.NoError(t, err)
			packageName := filepath.Base(filepath.Dir(path))
			for _, match := range pointerMethod.FindAllStringSubmatch(string(source), -1) {
				names = append(names, "/"+packageName+".("+match[1]+")."+match[2])
			}
		}
	}
	return names
}

// A pattern that matches nothing after a rename would report 0% and meet its target.
func TestEachLockPatternMatchesAProductMethod(t *testing.T) {
	methods := listProductMethods(t)
	for _, lock := range SharedLocks {
		assert.True(t, slices.ContainsFunc(methods, lock.holders.MatchString), "%s: no method matches %s", lock.Name, lock.holders)
	}
}
