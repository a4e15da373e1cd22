// Package genai extracts from a span the metadata that the rules need, in any
// instrumentation's dialect. Metadata contains no prompt, argument or result.
//
// Each dialect has a file with its keys for roles, usage and call ids, and with notes on its library's behavior.
//
// # Role inference
//
// A dialect's own kind takes precedence over an operation name, which a normalizer may have added. The operations
// embedding and rerank are treated as embeddings. If neither states a role, the first of these that matches decides:
//
//  1. An unknown operation with a finish reason is a model call.
//  2. A tool's name, or a bare tool.name with a call id, is a tool.
//  3. An unknown operation and a model, with usage or a response id, is a model call.
//  4. An operation that starts with invoke_ is an agent.
//  5. An unknown operation and a model, on a client span, is a model call.
//  6. Any other unknown operation is a step.
//  7. A span name that starts with one of the conventions' operations has that operation's role.
//  8. A requested model is a model call if the span has usage or any attribute of a response.
//  9. A requested model is also a model call if the span has no attributes such as http.*, url.*, db.* or rpc.*, and has
//     further evidence: a request's parameters or content, the model in its name, or a provider on a client span or with
//     a word such as chat in the span's name. The model alone may come from baggage.
//  10. An agent's name with usage is an agent. The name alone may come from baggage.
//
// # Corrections of counts
//
// In the conventions, the input includes cached tokens and the output includes reasoning. Anthropic and Bedrock
// report the cache separately, Gemini does so with thinking, and many libraries pass their counts on. A count is
// corrected if its span proves that:
//
//   - A part is larger than its whole: input 12 with 1,500 cached counts as 1,512.
//   - The total adds up only that way: input 3,000, cached 2,000, output 55 and total 5,055 give an input of 5,000.
//   - The provider's response, recorded on the span, has the same input with a separate cache count.
//   - Audio or image tokens exceed their count, the total needs them, or the text tokens alone equal the count.
//   - The recorded response lists a compaction in usage.iterations, which its own counts exclude. Other iterations,
//     such as an advisor model's, are not added.
//
// A proof about the cache, reasoning or media confirms a [TokenConvention]. Package correlate then applies it to the
// later calls of the same tenant, service, library, version and model, and in the command to earlier calls too. That
// needs correlation to be enabled.
//
// The last value of each count in a model span's usage events is read like an attribute. An agent without usage
// attributes has the sum of its usage events.
//
// # A model's output
//
// The ids of requested tool calls are read in the same way from a span's attribute, from the span events gen_ai.choice
// and gen_ai.client.inference.operation.details, and from log records with those names. A log record has that name in
// eventName or in the attribute event.name. Input messages are never read, since they repeat the ids of earlier
// calls. Output that is truncated, malformed or over the limits in json.go gives no ids. A call that the provider
// runs, such as web_search_call, is omitted, since no tool span has to answer it.
package genai
