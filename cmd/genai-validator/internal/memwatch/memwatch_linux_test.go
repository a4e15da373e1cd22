package memwatch

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestAvailableMemoryIsLowestLimit(t *testing.T) {
	const memoryInfo = "MemTotal:  8192 kB\nMemAvailable:    4096 kB\nSwapFree:  1024 kB\n"
	for name, c := range map[string]struct {
		files    map[string]string
		expected int64
	}{
		"no cgroup":          {nil, 5 * mebibyte},
		"no limit":           {map[string]string{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"}, 5 * mebibyte},
		"limit above memory": {map[string]string{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "99999999\n"}, 5 * mebibyte},
		"ancestor in version 2": {map[string]string{
			"proc/self/cgroup": "0::/pod/job\n", "sys/fs/cgroup/pod/job/memory.max": "3000\n", "sys/fs/cgroup/pod/memory.max": "2000\n",
		}, 2000},
		"container in version 1": {map[string]string{
			"proc/self/cgroup": "5:cpu:/\n4:memory:/docker/a\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000\n",
		}, 1000},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte(memoryInfo)}}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		assert.Equal(t, c.expected, readAvailableMemory(root).bytes, name)
	}
}
