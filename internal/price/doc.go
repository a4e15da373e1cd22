// Package price computes the cost of model calls, at the prices that the user configures.
//
// # Provider
//
// A provider may be spelled as in the conventions, the price file or a library: x_ai, xai and xai.chat are one. A
// name that no entry has, such as langchain or an address, is ignored. If a call names several providers, a host such
// as Azure or Groq takes precedence over a model's maker, and that over openai, anthropic and google, whose client
// libraries call many hosts.
//
// # Entry
//
// The first of these entries that exists applies:
//
//  1. One in the models setting: for the provider and region, for the provider, then for any provider.
//  2. The file's for the provider and region, as in bedrock/eu-west-2/meta.llama3-8b-instruct-v1:0.
//  3. The file's for the provider, as in azure/gpt-4o.
//  4. The file's for the model alone or for its maker, as in gpt-4o or xai/grok-4. The search for a local provider,
//     such as Ollama, vLLM or LM Studio, ends before this step.
//  5. That of another host, if the call names no host and all hosts agree on the price.
//
// An entry without a token price, such as one that is billed by the second, ends the search too.
//
// # Model name
//
// Case is ignored. A name is tried as it is, and then without its date or its prefixes. After that, an entry may
// have a prefix or a date that the name lacks. If several such entries have different prices, the call is unpriced.
//
// The response model comes before the request model, unless the request has a more specific name for the same model.
// So us.anthropic.claude-sonnet-4-5-20250929-v1:0 keeps its price when the response has claude-sonnet-4-5-20250929,
// and so does a name with a tag such as :exacto. A fine-tuned or :free version never takes its base model's price.
// If another model responded, as behind a router, any price for it takes precedence over one for the requested model.
//
// # Tokens
//
// A call's tokens are divided into kinds that don't overlap. Cached input and reasoning default to the price of
// their base kind. Audio, images, one-hour cache writes and service tiers have no default, and are unpriced without a
// price of their own. If a span doesn't say how much of its cached input is audio or images, as little as possible is.
//
// The prices for a long prompt apply to all tokens of a call whose input, including cached tokens, exceeds the
// threshold. [Charge.CacheSavings] always comes from the entry, also if a reported cost replaces the entry's.
package price
