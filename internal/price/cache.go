package price

// maxCacheEntries bounds a cache, since senders choose the names.
const maxCacheEntries = 512

// A cache is a map that is emptied when it is full. The zero value is empty.
type cache[K comparable, V any] struct {
	items map[K]*cacheItem[K, V]
	// last is the result of the latest lookup. The calls of a trace mostly have one model, so it saves hashing their names.
	last *cacheItem[K, V]
}

type cacheItem[K comparable, V any] struct {
	key   K
	value V
}

func (c *cache[K, V]) get(key K) (value V, found bool) {
	if c.last == nil || c.last.key != key {
		c.last = c.items[key]
	}
	if c.last == nil {
		return value, false
	}
	return c.last.value, true
}

func (c *cache[K, V]) add(key K, value V) {
	if c.items == nil || len(c.items) >= maxCacheEntries {
		c.items = map[K]*cacheItem[K, V]{}
	}
	c.items[key] = &cacheItem[K, V]{key, value}
}
