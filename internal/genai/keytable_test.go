package genai

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestKeyIDsAreStableAndTableIsBounded(t *testing.T) {
	table := newKeyTable()
	random := rand.New(rand.NewPCG(1, 1))
	allKeys := []string{"", "short", string(make([]byte, maxKeyLength+1))}
	for range 4 * len(table) {
		allKeys = append(allKeys, fmt.Sprintf("app.%x", random.Uint64()>>random.IntN(40)))
	}
	var ids [2][]KeyID
	var writers sync.WaitGroup
	for i := range ids {
		writers.Go(func() {
			for _, key := range allKeys {
				id, _ := table.intern(key)
				ids[i] = append(ids[i], id)
			}
		})
	}
	writers.Wait()
	assert.Equal(t, ids[0], ids[1])
	assert.Equal(t, make([]KeyID, 3), ids[0][:3])
	internedCount := 0
	for i, id := range ids[0] {
		if id != NotInterned {
			internedCount++
			assert.Equal(t, allKeys[i], table[id].Load().key)
		}
	}
	assert.InDelta(t, len(table), internedCount, float64(len(table))/4)
}

func TestKeysHaveTheirReadersWhenTheTableIsFull(t *testing.T) {
	table := new(keyTable)
	for id := range table {
		table[id].Store(&internedKey{key: "taken"})
	}
	for key, hasReader := range map[string]bool{
		"gen_ai.tool.name": true, "tool.id": true, "llm.output_messages.7.message.tool_calls.0.tool_call.id": true,
		KeyPrefix + "verdict": true, OriginalPrefix + "gen_ai.usage.input_tokens": true, OriginalPrefix + "parent_span_id": false, "http.route": false,
	} {
		id, reader := table.intern(key)
		assert.Equal(t, NotInterned, id, key)
		assert.Equal(t, hasReader, reader.read != nil, key)
	}
}

func TestNoKeyIsInTwoDialects(t *testing.T) {
	isSeen := map[string]bool{}
	for _, d := range dialects {
		for key := range d.attributes {
			assert.False(t, isSeen[key], key)
			isSeen[key] = true
		}
	}
}
