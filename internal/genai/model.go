package genai

import (
	"slices"
	"strings"
)

// ModelName is a model's name, normalized for what libraries differ on: the provider's
// prefix, case and punctuation. The zero value is an unknown model.
type ModelName struct {
	// stem is a hash, and zero if the name is only a provider's.
	stem uint32
	// version is a hash of the date or the revision, if there is one.
	version uint16
	// provider is an index in providers plus one, or zero.
	provider uint8
}

// providers has each provider's names, and the prefixes of its models' names.
var providers = [...]struct{ names, models []string }{
	{[]string{"openai", "azure", "azure_openai"}, []string{"gpt", "o1", "o3", "o4", "text-embedding-3", "text-embedding-ada"}},
	{[]string{"anthropic", "claude"}, []string{"claude"}},
	{[]string{"google", "gemini", "google_genai"}, []string{"gemini", "gemma"}},
	{[]string{"cohere"}, []string{"command", "embed-", "rerank-"}},
	{[]string{"mistral", "mistralai"}, []string{"mistral", "mixtral", "codestral"}},
	{[]string{"meta"}, []string{"llama"}},
	{[]string{"amazon"}, []string{"titan", "nova"}},
	{[]string{"voyage", "voyageai"}, []string{"voyage"}},
	{[]string{"deepseek"}, []string{"deepseek"}},
	{[]string{"ai21"}, []string{"jamba"}},
	{[]string{"xai"}, []string{"grok"}},
}

// ParseModelName reads a name such as "us.anthropic.claude-sonnet-4-5-20250929-v1:0".
func ParseModelName(name string) (m ModelName) {
	name = strings.ToLower(name[strings.LastIndexByte(name, '/')+1:])
	switch name {
	case "", "unknown", "aws", "bedrock", "aws.bedrock", "vertex_ai", "vertexai", "ollama", "groq", "litellm", "openrouter", "together", "fireworks":
		// These serve any provider's models.
		return m
	}
	stem, version := cutVersion(trimProvider(strings.TrimSuffix(strings.TrimSuffix(name, "-latest"), ":latest")))
	for i := range providers {
		if slices.Contains(providers[i].names, name) {
			return ModelName{provider: uint8(i + 1)}
		}
		for _, start := range providers[i].models {
			if strings.HasPrefix(stem, start) {
				m.provider = uint8(i + 1)
			}
		}
	}
	// "claude-sonnet-4-0" is an alias of "claude-sonnet-4-20250514".
	m.stem = hashWords(strings.TrimSuffix(stem, "-0")) | 1
	if version != "" {
		m.version = uint16(hashWords(version)) | 1
	}
	return m
}

// IdentifiesModel reports whether the name identifies a model, and not only a provider.
func (m ModelName) IdentifiesModel() bool { return m.stem != 0 }

// IsCompatible reports whether two names can mean the same model.
func (m ModelName) IsCompatible(o ModelName) bool {
	if !m.IdentifiesModel() || !o.IdentifiesModel() {
		return m.provider == 0 || o.provider == 0 || m.provider == o.provider
	}
	return m.stem == o.stem && (m.version == 0 || o.version == 0 || m.version == o.version)
}

// trimProvider removes prefixes such as "us.anthropic." and "openai:".
func trimProvider(name string) string {
	for i := 0; i < len(name)-1 && !isDigit(name[i]); i++ {
		if (name[i] == '.' || name[i] == ':') && !isDigit(name[i+1]) {
			name, i = name[i+1:], -1
		}
	}
	return name
}

// cutVersion cuts a date or a revision from the end, as in "-2024-07-18", "-08-2024", "@001"
// or "-v2:0". Of a date and a revision it returns the date.
func cutVersion(name string) (stem, version string) {
	for i := 1; i < len(name)-1; i++ {
		if name[i] != '-' && name[i] != '@' {
			continue
		}
		rest := name[i+1:]
		number := len(rest) - len(strings.TrimLeft(rest, digits))
		startsWithMonth := number == 2 && len(rest) >= len("05-20") && rest[2] == '-'
		if (number >= 3 || startsWithMonth || (rest[0] == 'v' && len(rest) > 1)) && strings.Trim(rest, digits+"-:.v") == "" {
			version, _, _ = strings.Cut(rest, "-v")
			version, _, _ = strings.Cut(version, ":")
			return name[:i], version
		}
	}
	return name, ""
}

// hashWords is FNV-1a without punctuation, so that "3.5" and "3-5" are the same.
func hashWords(s string) uint32 {
	hash := uint32(2166136261)
	for i := range len(s) {
		if c := s[i]; c != '-' && c != '.' && c != '_' {
			hash = (hash ^ uint32(c)) * 16777619
		}
	}
	return hash ^ hash>>15
}
