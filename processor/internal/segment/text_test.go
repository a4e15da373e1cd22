package segment

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/tracetest"
	"github.com/genaivalidator/genaivalidatorprocessor/processor/internal/spancodec"
)

// generateBytes returns an incompressible string.
func generateBytes(random *rand.Rand, size int) string {
	b := make([]byte, size)
	for i := range b {
		b[i] = byte(random.Uint32())
	}
	return string(b)
}

// generateVariant returns a new string, or one of earlier that is repeated, truncated, extended or changed in one byte.
func generateVariant(random *rand.Rand, earlier []string) string {
	if len(earlier) == 0 || random.IntN(8) == 0 {
		return generateBytes(random, spancodec.MinTextLength+random.IntN(1<<random.IntN(20)))
	}
	base := earlier[len(earlier)-1-random.IntN(min(len(earlier), 1<<random.IntN(10)))]
	switch random.IntN(5) {
	case 0:
		return strings.Clone(base)
	case 1:
		return base[:max(random.IntN(len(base)), spancodec.MinTextLength)]
	case 2:
		changed := []byte(base)
		changed[random.IntN(len(changed))]++
		return string(changed)
	}
	return base[:len(base)-random.IntN(2)] + generateBytes(random, 1+random.IntN(1<<random.IntN(12)))
}

func decodeAll(l *List) (values []string) {
	texts := l.texts.decompressAll(l.dictionary)
	for i := range texts {
		values = append(values, decodeLast(texts[:i+1]))
	}
	return values
}

func compressList(l *List) (savedBytes int) {
	return new(Compressor).Compress(l, slices.Values([]*List{l}))
}

func TestTextsRoundTrip(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 1))
		var list List
		var expected []string
		expectedBytes := 0
		for range 1 + random.IntN(60) {
			start := len(expected)
			for range 1 + random.IntN(1<<random.IntN(7)) {
				expected = append(expected, generateVariant(random, expected))
			}
			expectedBytes += list.addTexts(expected[start:])
			if random.IntN(10) == 0 {
				expectedBytes -= compressList(&list)
			}
			require.Equal(t, expectedBytes, list.Bytes(), "seed %d", seed)
		}
		require.True(t, slices.Equal(expected, decodeAll(&list)), "seed %d", seed)
	}
}

func TestFingerprintCollisionSharesOnlyEqualBytes(t *testing.T) {
	value := strings.Repeat("a", 300)
	for _, equalCount := range []int{0, 10} {
		other := text{suffix: value[:equalCount] + strings.Repeat("b", 300), fingerprint: encodeText(value, nil, 0).fingerprint}
		encoded := encodeText(value, []text{other}, 1)
		assert.EqualValues(t, equalCount, encoded.prefixLength)
		assert.Equal(t, value, decodeLast([]text{other, encoded}))
	}
}

func TestConversationsAreStoredOnce(t *testing.T) {
	const turnCount, instructionBytes, questionBytes, turnBytes = 10, 20_000, 40_000, 1000
	for name, test := range map[string]struct {
		agentCount   int
		isCompressed bool
	}{
		"one agent": {1, false}, "parallel agents": {3, false}, "compressed after each call": {1, true},
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 1))
			instructions := generateBytes(random, instructionBytes)
			var histories, expected []string
			for range test.agentCount {
				histories = append(histories, instructions+generateBytes(random, questionBytes))
			}
			var list List
			for range turnCount {
				for agent := range histories {
					histories[agent] += generateBytes(random, turnBytes)
					prompt := "[" + histories[agent] + "]"
					expected = append(expected, prompt)
					list.addTexts([]string{prompt})
					if test.isCompressed {
						compressList(&list)
					}
				}
			}
			assert.InEpsilon(t, instructionBytes+test.agentCount*(questionBytes+turnCount*turnBytes), list.Bytes(), 0.1)
			assert.True(t, slices.Equal(expected, decodeAll(&list)))
		})
	}
}

func TestRepeatedTextHasAShortChainAndIsNotCopied(t *testing.T) {
	value := strings.Repeat("a", spancodec.MinTextLength)
	var list List
	for range 5000 {
		list.addTexts([]string{value})
	}
	texts := list.texts.texts
	assert.EqualValues(t, len(texts)-1, texts[len(texts)-1].baseDistance)
	assert.Same(t, unsafe.StringData(texts[0].suffix), unsafe.StringData(decodeLast(texts)))
}

func TestEachGroupBeginsWithAWholeText(t *testing.T) {
	const groupCount, textsPerGroup = 3, 4
	value := strings.Repeat("a", maxGroupBytes/textsPerGroup)
	var list List
	list.addTexts(slices.Repeat([]string{value}, groupCount*textsPerGroup))
	assert.InEpsilon(t, groupCount*len(value), list.Bytes(), 0.1)
}

func TestTextsRetainNoSourceString(t *testing.T) {
	const sourceBytes = 8 << 20
	before := tracetest.LiveHeap()
	var list List
	list.addTexts([]string{strings.Repeat("a", sourceBytes)[:1000], strings.Repeat("a", sourceBytes)[:2000]})
	waiting := Batch{Texts: []string{strings.Repeat("a", sourceBytes)[:1000]}}
	waiting.CloneTexts()
	assert.Less(t, tracetest.LiveHeap()-before, sourceBytes/2)
	assert.Len(t, decodeAll(&list), 2)
	assert.Equal(t, []string{strings.Repeat("a", 1000)}, waiting.Texts)
}
