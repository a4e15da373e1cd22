//go:build !linux

package memwatch

func findAvailableMemory() limit {
	return limit{bytes: 4096 * mebibyte, source: "the default", fix: "raise it with --memory-limit-mib"}
}

func listProcessLimits() []limit { return nil }
