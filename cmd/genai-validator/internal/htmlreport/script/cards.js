// The summary cards at the top of the page, each with an explanation.

/**
 * The sections that break a card's value down.
 * @type {Record<string, string>}
 */
const CARD_SECTIONS = { runs: 'runs', findings: 'services', tokens: 'spend', cost: 'spend' };

/**
 * @param {string} id
 * @param {string} title
 * @param {[figure: string, unit?: string]} headline
 * @param {Child[]} lines
 * @param {string} explanation
 */
function renderCard(id, title, [value, unit], lines, explanation) {
  return h('div.card', { id: `card-${id}` },
    h('h2', {}, id in CARD_SECTIONS ? h('a', { href: `#${CARD_SECTIONS[id]}`, 'data-jump': '' }, title) : title),
    h('p.figure', {}, h(value.length > 10 ? 'b.long' : 'b', {}, value), unit && ' ', unit && h('small', {}, unit)),
    lines.map((line) => (typeof line === 'string' ? h('p.quiet', {}, line) : line)),
    h('details.terms', {}, h('summary', { 'aria-label': `Explain ${title}`, title: 'Explain' }, '?'), h('p', {}, explanation)));
}

/**
 * @param {Index} index
 * @param {UrlState} state
 * @param {Totals} totals
 */
function renderCards(index, state, { runs, verdicts, findings, usage, elsewhere, latency }) {
  const order = [FAULTY, INCOMPLETE, CLEAN];
  return [
    renderCard('runs', 'Runs', [formatNumber(runs)], [
      createMeter(order.map((verdict) => [VERDICTS[verdict], verdicts[verdict]]), runs),
      order.map((verdict) => `${formatNumber(verdicts[verdict])}\u00a0${VERDICTS[verdict]}`).join(', '),
    ], 'A run is one execution of an agent, with its model calls and tools. It is faulty if there is a violation, ' +
      'incomplete if a parent span is missing, and otherwise clean.'),

    renderCard('findings', 'Findings', [formatNumber(findings.levels[VIOLATION]), findings.levels[VIOLATION] === 1 ? 'violation' : 'violations'], [
      formatFindingCount(findings.levels[WARNING], WARNING),
      formatFindingCount(findings.levels[INFO], INFO),
    ], 'A violation is a fault that the spans prove. A warning is a lesser fault, or an inferred one. ' +
      'A note has the level info: healthy runs have some.'),

    renderCard('tokens', 'Tokens', [formatNumber(usage.tokens)], [
      `${formatNumber(usage.input)}\u00a0in, ${formatNumber(usage.output)}\u00a0out`,
      elsewhere.length > 0 && h('p.quiet', {}, describeUsageElsewhere(index, elsewhere, 1)),
      `Naive sum: ${formatNumber(usage.naiveSum)}`,
      usage.tooMany + usage.tooFew > 0 && formatNaiveError(usage),
      usage.unexplained > 0 && `${formatNumber(usage.unexplained)} unexplained`,
    ], 'Each model call counts once, as on the bill. A naive sum adds up every span, so it has too many where an agent repeats ' +
      'its calls’ total or two libraries record one call, and too few where a library omits cached or reasoning tokens. ' +
      'Unexplained tokens are those that agents report beyond their calls. They are not counted.'),

    index.priced && renderCard('cost', 'Cost', [formatCost(usage)], [
      usage.unpriced > 0 ? `${formatCount(usage.unpriced, 'token')} unpriced` : 'Every token is priced',
    ], 'The counted tokens at your prices, in their currency. Unpriced tokens are those of models without a price. ' +
      'They are not in the cost, and they were not free.'),

    // A tool's span names no model.
    !state.model && renderCard('tools', 'Tool calls', [formatNumber(usage.executed), 'executed'], [
      `${formatNumber(usage.requested)} requested`,
      formatCount(usage.modelCalls, 'model call'),
      usage.modelCalls > 0 && `${(usage.executed / usage.modelCalls).toFixed(2)} per model call`,
    ], 'A call is requested when a model’s output has it, and executed when it has a tool span. A retried call counts once.'),

    renderCard('latency', 'Mean latency', latency.agents ? [formatDuration(latency.effective / latency.agents), 'effective'] : ['–'], latency.agents ? [
      `${formatDuration(latency.reported / latency.agents)} as reported`,
      `Work outlived ${formatNumber(latency.outlived)} of ${formatCount(latency.agents, 'agent')}`,
    ] : ['No run starts with a timed agent span'],
    'Reported latency is the length of the agent’s span. Effective latency lasts until the last of its work ends, ' +
      'so it is longer where a tool outlives the agent.'),
  ];
}
