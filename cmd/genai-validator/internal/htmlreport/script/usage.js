// Token usage and cost by service, model and agent.

const INITIAL_USAGE_ROW_COUNT = 6;
const MAX_SERVICES_ELSEWHERE = 10;

/**
 * Names the other services that count tokens of the selected service's runs.
 * @param {Index} index
 * @param {UsageTotals[]} elsewhere One for each service.
 * @param {number} maxServices
 * @returns {Child[]}
 */
function describeUsageElsewhere({ names, spenders }, elsewhere, maxServices) {
  const total = elsewhere.reduce((sum, { tokens }) => sum + tokens, 0);
  const links = elsewhere.slice(0, maxServices).flatMap(({ spender, tokens }, i) => {
    const service = names[spenders.service[spender]];
    return [i > 0 && ', ', h('a', { href: formatHash({ service }) }, createName(service)), elsewhere.length > 1 && `\u00a0(${formatNumber(tokens)})`];
  });
  const omittedCount = elsewhere.length - maxServices;
  return [`${formatCount(total, 'token')} of these runs ${total === 1 ? 'is' : 'are'} counted in `, ...links, omittedCount > 0 && ` and ${formatCount(omittedCount, 'more service')}`];
}

/**
 * @param {Index} index
 * @param {UrlState} state
 * @param {FilterResult} selected
 * @param {Totals} totals
 * @returns {Child[]}
 */
function renderUsage(index, state, selected, { usage: total, elsewhere }) {
  const { names, spenders, priced } = index;
  const title = priced ? 'Cost breakdown' : 'Token breakdown';
  const notice = elsewhere.length > 0 && h('p.elsewhere', {}, describeUsageElsewhere(index, elsewhere, MAX_SERVICES_ELSEWHERE),
    '. Each call counts once, in one of the services that record it.');
  if (total.tokens === 0) return [createHeading(title), notice || h('p.quiet', {}, 'No tokens were counted.')];
  const size = (/** @type {UsageTotals} */ usage) => (total.cost > 0 ? usage.cost : usage.tokens);

  /**
   * @param {'service' | 'model' | 'agent'} key
   * @param {(row: number) => number} keyOf
   */
  const renderTable = (key, keyOf) => {
    const body = h('tbody');
    // A service that only repeats another's tokens still has a naive sum.
    const usages = groupUsage(selected.usages, keyOf).filter((usage) => usage.tokens > 0 || (key === 'service' && usage.naiveSum > 0));
    const more = renderRanking(body, usages, { key: `by-${key}`, initialCount: INITIAL_USAGE_ROW_COUNT, noun: key }, (usage) => {
      const [name, service] = [names[spenders[key][usage.spender]], names[spenders.service[usage.spender]]];
      return h('tr', {},
        h('th', { scope: 'row', title: size(usage) > 0 && `${formatPercent(size(usage), size(total))} of the total` },
          createFilterLink(state, key === 'agent' ? { agent: name, service } : { [key]: name }, createName(name)),
          key === 'agent' && h('small', {}, 'in ', createName(service)),
          key === 'service' && h('small.naive', {}, `naive sum ${formatNumber(usage.naiveSum)}: ${formatNaiveError(usage)}`),
          createMeter([['spent', size(usage)]], size(total))),
        h('td.count', { title: `${formatNumber(usage.input)} input, ${formatNumber(usage.output)} output` }, formatNumber(usage.tokens)),
        priced && h('td.count', {}, formatCost(usage, total.cost / 10), usage.cost > 0 && usage.unpriced > 0 && h('small', { title: `${formatCount(usage.unpriced, 'token')} unpriced` }, '+ unpriced')));
    });
    return h('div', { id: `by-${key}` }, createTable([`By ${key}`, 'Tokens', ...(priced ? ['Cost'] : [])], body), more);
  };
  return [
    createHeading(title, 'Each call counts once, for the agent that made it'),
    notice,
    h('div.spenders', {},
      renderTable('service', (row) => spenders.service[row]),
      renderTable('model', (row) => spenders.model[row]),
      renderTable('agent', (row) => spenders.agent[row] * names.length + spenders.service[row])),
  ];
}
