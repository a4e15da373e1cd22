// Package toolcall finds the issuer of each tool span in a trace, and numbers the attempts of each tool call.
//
// The issuer is the span that requested the tool, usually a model call. The first of these that applies identifies it:
//
//  1. The tool has a link to exactly one model call.
//  2. The tool's call id is in a model's output, or in an agent's gen_ai.tool.call.id array.
//  3. Timing, unless both sides record call ids: the last model call of the same agent to start before the tool, if
//     no other call overlaps it and it did not finish with a plain answer.
//
// The first two prove the issuer. The third only infers it, so a violation that depends on it is suspected.
package toolcall
