// The list of runs, a page at a time, with one of them open.

const PAGE_SIZE = 20;

/**
 * Each order but the first puts the highest value first.
 * @type {Record<string, {title: string, value?: (runs: Runs, run: number) => number}>}
 */
const ORDERS = {
  '': { title: 'Worst first' },
  cost: { title: 'Highest cost', value: (runs, run) => runs.cost[run] },
  tokens: { title: 'Most tokens', value: (runs, run) => runs.input[run] + runs.output[run] },
  duration: { title: 'Longest', value: (runs, run) => runs.duration[run] },
  start: { title: 'Newest', value: (runs, run) => runs.startMs[run] },
};

/**
 * All runs are sorted once for each order, so that filtering needs no sort.
 * @type {Record<string, number[]>}
 */
const sortedRuns = {};

/**
 * @param {Index} index
 * @param {number[]} matching
 * @param {string} order
 */
function sortRuns(index, matching, order) {
  const value = (index.priced || order !== 'cost') && ORDERS[order]?.value;
  const { runs } = index;
  if (!value) return matching;
  if (!sortedRuns[order]) {
    const values = runs.trace.map((_, run) => value(runs, run));
    sortedRuns[order] = [...values.keys()].sort((a, b) => values[b] - values[a]);
  }
  const all = sortedRuns[order];
  const isMatching = new Uint8Array(all.length);
  for (const run of matching) isMatching[run] = 1;
  return all.filter((run) => isMatching[run]);
}

/**
 * Computes the page to show and the run to open: the one that the state names, or else the first.
 * @param {Index} index
 * @param {UrlState} state
 * @param {FilterResult} selected
 */
function paginateRuns(index, state, selected) {
  const ordered = sortRuns(index, selected.runs, state.sort);
  const pages = Math.max(Math.ceil(ordered.length / PAGE_SIZE), 1);
  const isLinked = state.run !== '' && state.run !== NONE_OPEN;
  const linked = isLinked ? findRun(index, state) : -1;
  const position = ordered.indexOf(linked);
  const page = position >= 0 ? Math.floor(position / PAGE_SIZE) + 1 : Math.min(Math.max(parseInt(state.page, 10) || 1, 1), pages);
  const rows = ordered.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
  let notice = '';
  if (isLinked && linked < 0) {
    notice = 'The run in the link is not in this report.';
  } else if (isLinked && position < 0) {
    notice = 'The run in the link comes first, though the filters exclude it.';
    rows.unshift(linked);
  }
  return { rows, page, pages, notice, opened: state.run === '' ? rows[0] ?? -1 : linked };
}

/**
 * @param {Index} index
 * @param {FilterResult} selected
 * @param {number} run
 */
function renderFindingChips(index, selected, run) {
  const { findings } = index;
  const rows = [];
  for (let row = findings.run.indexOf(run); findings.run[row] === run; row++) {
    // An info finding would make a healthy run look faulty.
    const shown = findings.level[row] >= index.minActionLevel || selected.byFinding;
    if (shown && selected.hasFinding(findings.service[row], findings.rule[row], findings.level[row], findings.change[row])) rows.push(row);
  }
  return countFindingsBy(index, rows, (row) => findings.service[row] * index.rules.length + findings.rule[row]).map(({ row, worst, count }) =>
    h(`span.mark.${LEVELS[worst]}`, {}, createRuleName(index.rules[findings.rule[row]].id), count > 1 && ` ×${formatNumber(count)}`,
      findings.service[row] !== index.runs.service[run] && [' in ', createName(index.names[findings.service[row]])]));
}

/**
 * @param {Index} index
 * @param {FilterResult} selected
 * @param {number} run
 * @returns {Child[]}
 */
function renderRunCells(index, selected, run) {
  const { runs, names } = index;
  const isRun = runs.verdict[run] !== NO_RUN;
  return [
    h('span.verdict', {}, isRun ? createBadge(VERDICTS[runs.verdict[run]]) : h('span.badge', {}, 'no run')),
    h('span.who', {},
      h('span', {}, h('span.quiet', {}, isRun ? ROLES[runs.role[run]] : 'spans'), ' ', h('b', {}, createName(names[runs.name[run]])), ' ',
        h('span.quiet', {}, 'in'), ' ', createName(names[runs.service[run]])),
      renderFindingChips(index, selected, run)),
    h('span.figures', {},
      h('code.trace.quiet', {}, runs.trace[run].slice(0, 8)),
      h('span.started.quiet', {}, isRun && formatTimestamp(runs.startMs[run])),
      h('span.length.count', {}, isRun && runs.startMs[run] > 0 && formatDuration(runs.duration[run])),
      h('span.tokens.count', { 'data-unit': isRun && 'tokens' }, isRun && formatNumber(runs.input[run] + runs.output[run])),
      index.priced && h('span.cost.count', { 'data-unit': isRun && 'cost' }, isRun && formatCost({ cost: runs.cost[run], unpriced: runs.unpriced[run] }))),
  ];
}

/**
 * @param {UrlState} state
 * @param {number} page
 * @param {number} pages
 */
function renderPager(state, page, pages) {
  const step = (/** @type {string} */ title, /** @type {number} */ to) => (to >= 1 && to <= pages && to !== page
    ? h('a.button', { href: buildFilterHash(state, { page: String(to), run: NONE_OPEN }), 'data-key': title }, title)
    : h('span.button.quiet', { 'data-key': title, tabindex: '-1' }, title));
  return h('nav.pager', { 'aria-label': 'Pages of runs' },
    step('First', 1), step('Previous', page - 1), h('span', {}, `Page ${formatNumber(page)} of ${formatNumber(pages)}`), step('Next', page + 1), step('Last', pages));
}

/**
 * @param {Index} index
 * @param {UrlState} state
 * @param {FilterResult} selected
 * @returns {Promise<Child[]>}
 */
async function renderRuns(index, state, selected) {
  const { rows, page, pages, notice, opened } = paginateRuns(index, state, selected);
  if (rows.length === 0) return [notice !== '' && h('p.notice', {}, notice)];
  const detail = opened < 0 ? {} : await readDetail(index, opened);
  const items = rows.map((run) => {
    const key = getRunKey(index, run);
    const href = buildFilterHash(state, run === opened ? { run: NONE_OPEN, page: String(page) } : { run: key });
    return h(run === opened ? 'li.run.opened' : 'li.run', { 'data-run': key },
      h('a.line', { href, 'data-key': key, 'aria-expanded': String(run === opened) }, renderRunCells(index, selected, run)),
      run === opened && renderRunDetail(index, { ...state, page: '', run: key }, selected, run, detail));
  });
  const orders = Object.entries(ORDERS).filter(([key]) => index.priced || key !== 'cost');
  const sort = h('select', { name: 'sort', 'data-key': 'sort', 'aria-label': 'Order of the runs' },
    orders.map(([value, { title }]) => h('option', { value, selected: value === state.sort && '' }, title)));
  const outside = selected.runs.reduce((sum, run) => sum + Number(index.runs.verdict[run] === NO_RUN), 0);
  const drawn = selected.runs.reduce((sum, run) => sum + Number(index.runs.drawn[run]), 0);
  return [
    createHeading(formatCount(selected.runs.length - outside, 'run'), outside > 0 && `and ${formatCount(outside, 'trace')} with findings outside any run`, sort),
    drawn < selected.runs.length && h('p.notice', { id: 'sampled' },
      `Past ${formatCount(index.maxWaterfalls, 'run')}, waterfalls are sampled: ${formatNumber(drawn)} of these have one. All have their figures and findings.`),
    notice !== '' && h('p.notice', {}, notice),
    h('div.line.titles', { 'aria-hidden': 'true' }, h('span.verdict', {}, 'Verdict'), h('span.who', {}, 'Run'), h('span.figures', {},
      h('span.trace', {}, 'Trace'), h('span.started', {}, 'Start (UTC)'), h('span.length.count', {}, 'Duration'), h('span.tokens.count', {}, 'Tokens'),
      index.priced && h('span.cost.count', {}, 'Cost'))),
    h('ol.runs', {}, items),
    pages > 1 && renderPager(state, page, pages),
  ];
}
