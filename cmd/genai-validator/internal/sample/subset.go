package sample

import "testing"

// Subset returns all cases, or under -short only those whose index modulo stride equals offset.
func Subset[T any](cases []T, stride, offset int) []T {
	if !testing.Short() {
		return cases
	}
	var subset []T
	for i := offset; i < len(cases); i += stride {
		subset = append(subset, cases[i])
	}
	return subset
}
