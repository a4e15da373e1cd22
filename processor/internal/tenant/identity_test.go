package tenant

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/client"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/correlate"
)

func identify(keys Keys, metadata map[string][]string) Identity {
	return keys.Identify(client.NewContext(context.Background(), client.Info{Metadata: client.NewMetadata(metadata)}))
}

func TestSendersDifferByTheirKeysAlone(t *testing.T) {
	keys, ids := NewKeys([]string{"B", "a"}), map[correlate.Tenant]bool{}
	for _, metadata := range []map[string][]string{
		{}, {"a": {""}}, {"a": {"xy"}}, {"b": {"xy"}}, {"a": {"x", "y"}}, {"a": {"x,y"}}, {"a": {"x"}, "b": {"y"}}, {"a": {"x\x01b\x01y"}},
	} {
		identity := identify(keys, metadata)
		assert.False(t, ids[identity.ID()], metadata)
		ids[identity.ID()] = true
		assert.Equal(t, identity, keys.Identify(identity.Context(t.Context())))

		metadata["authorization"] = []string{"secret"}
		assert.Equal(t, identity, identify(NewKeys([]string{"A", "b"}), metadata))
	}
}

// Stored outlines and other replicas know a tenant by its id.
func TestIDsArePermanent(t *testing.T) {
	assert.Zero(t, Identity("").ID())
	assert.Equal(t, correlate.Tenant(0x12f36e8c8144104a), identify(Keys{"x-tenant"}, map[string][]string{"X-Tenant": {"acme"}}).ID())
}
