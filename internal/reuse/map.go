package reuse

// maxReusedKeys bounds the maps that are reused, because clear takes time in proportion to a map's capacity.
const maxReusedKeys = 64

// EmptyMap returns an empty map, which is old if that is small.
func EmptyMap[K comparable, V any](old map[K]V) map[K]V {
	if old == nil || len(old) > maxReusedKeys {
		return map[K]V{}
	}
	clear(old)
	return old
}
