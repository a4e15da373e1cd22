// Package sorted has helpers to sort slices and to search sorted ones.
package sorted

import (
	"iter"
	"sort"
)

// TrueFirst compares two booleans so that true sorts before false.
func TrueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// EqualRange returns the part of list for which compare returns 0. list must be sorted by compare's result.
func EqualRange[T any](list []T, compare func(*T) int) []T {
	list = list[sort.Search(len(list), func(i int) bool { return compare(&list[i]) >= 0 }):]
	return list[:sort.Search(len(list), func(i int) bool { return compare(&list[i]) > 0 })]
}

// Groups yields each maximal subslice of list whose elements are equal to its first.
func Groups[T any](list []T, equal func(a, b T) bool) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for rest := list; len(rest) > 0; {
			end := 1
			for end < len(rest) && equal(rest[0], rest[end]) {
				end++
			}
			if !yield(rest[:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}
