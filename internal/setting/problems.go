// Package setting builds configuration errors, each of which names its key and the allowed values.
package setting

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Problems collects the errors of invalid settings, so that users see all of them at once.
type Problems []error

// Addf adds a problem for key.
func (p *Problems) Addf(key, format string, args ...any) {
	*p = append(*p, fmt.Errorf("%s: %s", key, fmt.Sprintf(format, args...)))
}

// CheckOneOf returns the index of value in allowed. If it is not there, it adds a problem and returns 0.
func (p *Problems) CheckOneOf(key, value string, allowed []string) int {
	i := slices.Index(allowed, value)
	if i < 0 {
		p.Addf(key, "%q is not allowed; use one of %s", value, strings.Join(allowed, ", "))
	}
	return max(i, 0)
}

// CheckNotNegative adds a problem if d is negative.
func (p *Problems) CheckNotNegative(key string, d time.Duration) {
	if d < 0 {
		p.Addf(key, "%s is not allowed; use 0s or a positive duration", d)
	}
}

// CheckPositive adds a problem if d is zero or negative.
func (p *Problems) CheckPositive(key string, d time.Duration) {
	if d <= 0 {
		p.Addf(key, "%s is not allowed; use a positive duration, such as 30s", d)
	}
}
