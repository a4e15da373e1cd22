// The detail view of one run.

const INITIAL_MESSAGE_COUNT = 3;

/**
 * Isolates the quoted names in a message, so that bidirectional text can't reorder it.
 * @param {string} message
 */
const isolateQuotedNames = (message) => message.split(/("(?:[^"\\]|\\.)*")/).map((part, i) => (i % 2 ? createName(part) : part));

/**
 * @param {Index} index
 * @param {UrlState} state Names the run.
 * @param {Problem} problem
 */
function renderProblem({ names, rules }, state, problem) {
  const rule = rules[problem.rule];
  const messages = problem.listed.map(({ span, message }) => {
    const finding = `${rule.id}-${span}`;
    return h('li', { 'aria-current': (finding === state.finding || (!state.finding && span === parseSearchId(state.q))) && 'true' }, isolateQuotedNames(message), ' ',
      h('a.permalink', { href: formatHash({ ...state, finding }), 'data-key': finding, title: 'Link to this finding' }, span ? `#${span}` : 'link'));
  });
  const rest = messages.splice(INITIAL_MESSAGE_COUNT);
  const unlisted = problem.count - problem.listed.length;
  return h('div.problem', {},
    h('h4', {}, createBadge(LEVELS[problem.level]), ' ', problem.change > 0 && [createBadge(names[problem.change]), ' '], createRuleName(rule.id), ' ',
      h('span.quiet', {}, problem.count > 1 && `${formatNumber(problem.count)} times `, 'in'), ' ', createName(names[problem.service])),
    h('ul.messages', {}, messages),
    rest.length > 0 && createCollapsible(`${formatNumber(rest.length)} more`, [h('ul.messages', {}, rest)], false),
    unlisted > 0 && h('p.quiet', {}, `The JSON report lists ${formatNumber(unlisted)} more.`),
    h('dl.advice', {}, rule.harm !== '' && [h('dt', {}, 'Impact'), h('dd', {}, rule.harm)], h('dt', {}, 'Fix'), h('dd', {}, names[problem.fix])));
}

/**
 * Collapses content, unless the linked finding is in it.
 * @param {string} summary
 * @param {HTMLElement[]} content
 * @param {boolean} expanded
 */
function createCollapsible(summary, content, expanded) {
  const linked = content.some((part) => part.querySelector('[aria-current]'));
  return h('details', { open: (expanded || linked) && '' }, h('summary', {}, summary), content);
}

/**
 * @param {Index} index
 * @param {UrlState} state Names the run.
 * @param {number} run
 */
function renderRunMetadata({ runs, names, priced }, state, run) {
  const renderEntry = (/** @type {Child} */ term, /** @type {Child} */ value) => h('div', {}, h('dt', {}, term), h('dd', {}, value));
  const hasOverrun = runs.overrun[run] > 0;
  const link = h('a.run-link', { href: formatHash({ ...state, finding: '' }), 'data-key': 'link' }, 'Link to this run');
  return h('dl.facts', {},
    renderEntry(h('span', {}, 'Trace ', link), createCopyableId(runs.trace[run], 'trace')),
    runs.verdict[run] !== NO_RUN && [
      runs.span[run] !== '' && renderEntry('Span', createCopyableId(runs.span[run], 'span')),
      renderEntry('Calls', `${formatCount(runs.modelCalls[run], 'model call')}, ${formatCount(runs.toolCalls[run], 'tool call')}`),
      renderEntry('Tokens', `${formatNumber(runs.input[run])} in, ${formatNumber(runs.output[run])} out`),
      priced && runs.unpriced[run] > 0 && renderEntry('Unpriced', formatCount(runs.unpriced[run], 'token')),
      hasOverrun && renderEntry('Latency', `${formatDuration(runs.duration[run] + runs.overrun[run])} effective, ${formatDuration(runs.duration[run])} reported`),
      ...runs.attributes[run].map((name) => renderEntry('Attribute', createName(names[name]))),
    ]);
}

/**
 * Violations and warnings are explained in full. Notes, and findings that the filters exclude, are collapsed.
 * @param {Index} index
 * @param {UrlState} state Names the run.
 * @param {FilterResult} selected
 * @param {number} run
 * @param {Detail} detail
 */
function renderRunDetail(index, state, selected, run, { problems = [], chart, doubts }) {
  const matching = problems.filter(({ service, rule, level, change }) => selected.hasFinding(service, rule, level, change));
  const notes = matching.filter((problem) => problem.level < index.minActionLevel);
  const others = problems.filter((problem) => !matching.includes(problem));
  const renderProblems = (/** @type {Problem[]} */ subset) => subset.map((problem) => renderProblem(index, state, problem));
  const count = (/** @type {Problem[]} */ subset) => subset.reduce((sum, problem) => sum + problem.count, 0);
  const verdict = index.runs.verdict[run];
  return h('div.detail', {},
    renderRunMetadata(index, state, run),
    chart && renderWaterfall(index, chart, state.finding.slice(state.finding.lastIndexOf('-') + 1) || parseSearchId(state.q)),
    !index.runs.drawn[run] && h('p.notice', {}, 'This run’s waterfall is not in the sample. To see it, check a file with fewer runs.'),
    renderProblems(matching.filter((problem) => problem.level >= index.minActionLevel)),
    verdict === FAULTY && problems[0]?.level !== VIOLATION && h('p', {}, 'Its violation is elsewhere in ',
      h('a', { href: formatHash({ q: index.runs.trace[run] }), 'data-reveal': '' }, 'this trace'), '.'),
    doubts && h('p.quiet', {}, `Not trusted for an eval: ${doubts.join(', ').replaceAll('_', ' ')}.`),
    notes.length > 0 && h('div.notes', {}, createCollapsible(formatCount(count(notes), 'note'), renderProblems(notes), selected.byFinding || verdict === INCOMPLETE)),
    others.length > 0 && h('div.notes', {}, createCollapsible(`${formatCount(count(others), 'finding')} outside the filters`, renderProblems(others), false)));
}
