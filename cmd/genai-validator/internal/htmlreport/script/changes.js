// The findings that are new, worse or fixed since the baseline.

const INITIAL_CHANGE_COUNT = 6;

/**
 * A change covers all runs, so only the filters on findings apply to it.
 * @param {Index} index
 * @param {UrlState} state
 * @returns {Child[]}
 */
function renderChanges(index, state) {
  if (!index.changes || state.verdict || state.model || state.agent || state.q.trim() || state.change === 'known') return [];
  const keys = /** @type {const} */ (['service', 'rule', 'level', 'change']);
  const changes = index.changes.filter((change) => keys.every((key) => !state[key] || state[key] === change[key]));
  const counts = ['new', 'worse', 'fixed'].map((status) => `${formatNumber(changes.filter(({ change }) => change === status).length)} ${status}`);
  const list = h('ol.changes');
  const more = renderRanking(list, changes, { key: 'changes', initialCount: INITIAL_CHANGE_COUNT, noun: 'change' }, ({ change, rule, level, service, agent, tool, before, now }) => h('li', {},
    h('span', {}, createBadge(change)),
    h('span', {},
      change === 'fixed' ? createRuleName(rule) : createFilterLink(state, { change, rule, level, service }, createRuleName(rule)),
      h('span.quiet', {}, ` ${level} in `), createName(service),
      agent !== '' && [h('span.quiet', {}, ', agent '), createName(agent)],
      tool !== '' && [h('span.quiet', {}, ', tool '), createName(tool)]),
    h('span.count', {}, now, h('span.quiet', {}, `, before ${before}`))));
  return [createHeading('Since the baseline', counts.join(', ')), changes.length > 0 ? list : h('p.quiet', {}, 'Nothing has changed.'), more];
}
