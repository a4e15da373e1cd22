package memwatch

import (
	"math"
	"os"
	"syscall"
)

// rlimits has each limit that makes an allocation fail, with the field of /proc/self/status that it applies to.
var rlimits = []struct {
	resource       int
	command, field string
}{{syscall.RLIMIT_AS, "ulimit -v", "VmSize:"}, {syscall.RLIMIT_DATA, "ulimit -d", "VmData:"}}

// listProcessLimits returns the rlimits that are set.
func listProcessLimits() (limits []limit) {
	for _, r := range rlimits {
		var value syscall.Rlimit
		if err := syscall.Getrlimit(r.resource, &value); err != nil || value.Cur > math.MaxInt64/2 {
			continue
		}
		limits = append(limits, limit{
			bytes: int64(value.Cur), source: r.command, fix: "raise that limit", failsAllocations: true,
			readUsage: func() int64 { return readKibibytes(os.DirFS("/"), "proc/self/status", r.field) },
		})
	}
	return limits
}
