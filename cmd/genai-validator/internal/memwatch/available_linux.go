package memwatch

import (
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"
)

func findAvailableMemory() limit { return readAvailableMemory(os.DirFS("/")) }

// readAvailableMemory returns the lowest of the machine's free memory and the limits of the process's cgroup and its ancestors.
func readAvailableMemory(root fs.FS) limit {
	// Without /proc there is no limit. Adding to the value does not overflow.
	lowest := limit{bytes: math.MaxInt64 / 2, source: "the machine's free memory", fix: "use a machine with more memory; --memory-limit-mib overrides the limit"}
	if available := readKibibytes(root, "proc/meminfo", "MemAvailable:"); available > 0 {
		lowest.bytes = available + readKibibytes(root, "proc/meminfo", "SwapFree:")
	}
	for _, file := range listCgroupLimitFiles(root) {
		text, _ := fs.ReadFile(root, file)
		// A cgroup without a limit has "max".
		if bytes, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && bytes < lowest.bytes {
			lowest = limit{bytes: bytes, source: "the container's memory limit", fix: "raise the container's limit"}
		}
	}
	return lowest
}

// listCgroupLimitFiles returns the paths that may hold a memory limit, in cgroups of version 1 and 2.
func listCgroupLimitFiles(root fs.FS) (files []string) {
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(memberships)) {
		_, membership, _ := strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(membership, ":")
		name, hasLimit := map[string]string{"": "memory.max", "memory": "memory.limit_in_bytes"}[controller]
		for group = path.Join("/", group); hasLimit; group = path.Dir(group) {
			files = append(files, path.Join("sys/fs/cgroup", controller, group, name))
			if group == "/" {
				break
			}
		}
	}
	return files
}

// readKibibytes returns in bytes a field of a file in /proc, such as "VmSize: 1024 kB", or zero.
func readKibibytes(root fs.FS, file, field string) int64 {
	text, _ := fs.ReadFile(root, file)
	_, rest, _ := strings.Cut(string(text), field)
	number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	kibibytes, _ := strconv.ParseInt(number, 10, 64)
	return kibibytes << 10
}
