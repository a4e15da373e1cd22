// Package tenant identifies senders by their client metadata, and keeps each one's quota, scopes and send queues.
package tenant

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/client"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
	"github.com/genaivalidator/genaivalidatorprocessor/internal/pack"
)

// Identity is a tenant's metadata, packed. It is empty for a sender with none.
type Identity string

// Keys are the names of the metadata that identify a tenant.
type Keys []string

// NewKeys puts names in the one order and case that identities are made with.
func NewKeys(names []string) Keys {
	keys := make(Keys, len(names))
	for i, name := range names {
		keys[i] = strings.ToLower(name)
	}
	slices.Sort(keys)
	return keys
}

// Identify returns the identity of a request's sender.
func (keys Keys) Identify(ctx context.Context) Identity {
	var b []byte
	for _, key := range keys {
		for _, value := range client.FromContext(ctx).Metadata.Get(key) {
			b = pack.Text(pack.Text(b, key), value)
		}
	}
	return Identity(b)
}

// ID is the same on every replica and after a restart. The hash is a
// cryptographic one, so that no sender can choose another's id.
func (i Identity) ID() correlate.Tenant {
	if i == "" {
		return 0
	}
	sum := sha256.Sum256([]byte(i))
	return correlate.Tenant(binary.BigEndian.Uint64(sum[:]))
}

// Context returns a context that carries the tenant's metadata.
func (i Identity) Context(parent context.Context) context.Context {
	if i == "" {
		return parent
	}
	metadata := map[string][]string{}
	for r := pack.Read(string(i)); r.More(); {
		key := r.Text()
		metadata[key] = append(metadata[key], r.Text())
	}
	return client.NewContext(parent, client.Info{Metadata: client.NewMetadata(metadata)})
}
