// A test run on the OpenTelemetry SDK, which only the OTEL_ variables configure.
// With FAULT=trace the test passes and its trace is broken. With FAULT=assertion it is the reverse.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { metrics, trace } from '@opentelemetry/api';
import { startNodeSdk } from '@opentelemetry/sdk-node';

const sdk = startNodeSdk({ resourceAttributes: { 'service.name': 'evals' } });
after(() => sdk.shutdown());

function runInSpan(operation, attributes, action) {
  const options = { attributes: { 'gen_ai.operation.name': operation, ...attributes } };
  return trace.getTracer('evals').startActiveSpan(operation, options, (span) => action().finally(() => span.end()));
}

test('the agent answers', async () => {
  let tool;
  const answer = await runInSpan('invoke_agent', { 'gen_ai.agent.name': 'support' }, async () => {
    const usage = { 'gen_ai.usage.input_tokens': 1000, 'gen_ai.usage.output_tokens': 100 };
    await runInSpan('chat', { 'gen_ai.request.model': 'small', ...usage }, () => setTimeout(10));
    tool = runInSpan('execute_tool', { 'gen_ai.tool.name': 'send_receipt' }, () => setTimeout(600));
    if (process.env.FAULT !== 'trace') await tool;
    // The SDK reads two clocks when a span starts, so a preemption between them moves the span's end.
    // On a busy host that exceeds clock_tolerance, unless the agent outlasts its tool.
    await setTimeout(100);
    return 'sent';
  });
  await tool;
  metrics.getMeter('evals').createCounter('answers').add(1);
  assert.equal(answer, process.env.FAULT === 'assertion' ? 'refused' : 'sent');
});
