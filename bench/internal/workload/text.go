package workload

import (
	"math/bits"
	"math/rand/v2"
	"strings"
	"sync"
)

const (
	// textPoolBytes is far larger than a compressor's window, so that samples rarely repeat within it.
	textPoolBytes  = 16 << 20
	vocabularySize = 30_000
	// letters are about as frequent here as in English.
	letters = "eeeeeeeeeeeetttttttttaaaaaaaaooooooooiiiiiiinnnnnnnsssssshhhhhhrrrrrrddddllllcccuuummwwffggyyppbvk"
)

// textPool is synthetic text that compresses no better than English: words follow Zipf's law, and common
// ones are short. It needs no escaping in JSON.
var textPool = sync.OnceValue(func() string {
	random := newRandom()
	words := make([]string, vocabularySize)
	for rank := range words {
		word := make([]byte, 2+bits.Len(uint(rank))/3+random.IntN(3))
		for i := range word {
			word[i] = letters[random.IntN(len(letters))]
		}
		words[rank] = string(word)
	}
	ranks := rand.NewZipf(random, 1.1, 2, vocabularySize-1)
	var text strings.Builder
	for text.Len() < textPoolBytes {
		text.WriteString(words[ranks.Uint64()])
		if random.IntN(14) == 0 {
			text.WriteByte('.')
		}
		text.WriteByte(' ')
	}
	return text.String()
})

// sampleText returns a random substring of textPool, with a mean length of meanBytes.
func sampleText(random *rand.Rand, meanBytes int) string {
	size := meanBytes/2 + random.IntN(meanBytes)
	return textPool()[random.IntN(textPoolBytes-size):][:size]
}
