// The URL's hash holds all UI state, by name and by id and never by index,
// so a link also works on a report with more input.

const FILTERS = /** @type {const} */ (['q', 'service', 'level', 'rule', 'verdict', 'change', 'model', 'agent']);
const URL_STATE_KEYS = /** @type {const} */ ([...FILTERS, 'sort', 'page', 'run', 'finding']);

/**
 * An empty string means unset. A run is "trace-span", or NONE_OPEN, and a finding is "rule-span".
 * @typedef {Record<typeof URL_STATE_KEYS[number], string>} UrlState
 */

const NONE_OPEN = 'none';

/** @param {string} hash */
function parseUrlState(hash) {
  const values = new URLSearchParams(hash.slice(1));
  return /** @type {UrlState} */ (Object.fromEntries(URL_STATE_KEYS.map((key) => [key, values.get(key) ?? ''])));
}

/** @param {Partial<UrlState>} state */
function formatHash(state) {
  return `#${new URLSearchParams(URL_STATE_KEYS.map((key) => [key, state[key] ?? '']).filter(([, value]) => value))}`;
}

/**
 * Returns the hash for other filters, which resets the page and the open run.
 * @param {UrlState} state
 * @param {Partial<UrlState>} changes
 */
const buildFilterHash = (state, changes) => formatHash({ ...state, page: '', run: '', finding: '', ...changes });

/**
 * A link that narrows the filters.
 * @param {UrlState} state
 * @param {Partial<UrlState>} changes
 * @param {...Child} children
 */
const createFilterLink = (state, changes, ...children) => h('a', { href: buildFilterHash(state, changes), 'data-key': formatHash(changes) }, children);

/**
 * @param {Index} index
 * @param {number} run
 */
const getRunKey = (index, run) => `${index.runs.trace[run]}-${index.runs.span[run]}`;

/**
 * Returns the run that the state names, or -1. More input can put another span at
 * the root of a run, so the fallback is the trace's run with a finding of that rule.
 * @param {Index} index
 * @param {UrlState} state
 */
function findRun({ runs, findings, rules }, state) {
  const [trace, span] = state.run.split('-');
  const exact = runs.trace.findIndex((id, run) => id === trace && runs.span[run] === span);
  if (exact >= 0) return exact;
  const rule = rules.findIndex(({ id }) => id === getRuleId(state.finding));
  return findings.run.find((run, row) => findings.rule[row] === rule && runs.trace[run] === trace) ?? runs.trace.indexOf(trace);
}

/** @param {string} finding */
const getRuleId = (finding) => finding.slice(0, finding.lastIndexOf('-'));
