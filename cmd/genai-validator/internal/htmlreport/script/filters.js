// The filter controls, and the summary of the active filters.

// A longer list would make the page slow. The search and the ranking reach the other services.
const MAX_OPTIONS = 2000;

/** @param {string} name */
const getControl = (name) => /** @type {HTMLInputElement | HTMLSelectElement | null} */ (document.querySelector(`#filters [name=${name}]`));

/** @param {Index} index */
function addFilterOptions(index) {
  const { names, runs, findings, spenders } = index;
  const services = new Set([...new Set(findings.service), ...new Set(runs.service), ...new Set(spenders.service)]);
  const choices = {
    service: [...services].slice(0, MAX_OPTIONS).map((name) => names[name]),
    rule: [...new Set(findings.rule)].map((rule) => index.rules[rule].id),
  };
  for (const [name, values] of Object.entries(choices)) {
    getControl(name)?.append(...values.sort(new Intl.Collator('en', { numeric: true }).compare).map((value) => new Option(value, value)));
  }
}

/** @param {UrlState} state */
function syncFilterControls(state) {
  for (const key of FILTERS) {
    const field = getControl(key);
    if (!field) continue;
    if (field.value !== state[key]) field.value = state[key];
    // A link can name a value that is not among the options.
    if (field.value !== state[key]) field.append(new Option(state[key], state[key], false, true));
    field.classList.toggle('set', state[key] !== '');
  }
}

/**
 * Shows each filter's full value, which a closed select element may truncate.
 * @param {Index} index
 * @param {UrlState} state
 * @param {Totals} totals
 * @returns {Child[]}
 */
function renderFilterSummary(index, state, totals) {
  const all = index.runs.verdict.reduce((sum, verdict) => sum + Number(verdict !== NO_RUN), 0);
  return [
    h('b', {}, `${formatNumber(totals.runs)} of ${formatCount(all, 'run')}`),
    ...FILTERS.filter((key) => state[key].trim()).map((key) =>
      h('a.chip', { href: buildFilterHash(state, { [key]: '' }), title: 'Remove this filter' }, h('span.quiet', {}, key === 'q' ? 'search' : key), ' ', createName(state[key]))),
    h('a', { href: '#', id: 'clear' }, 'Clear the filters'),
  ];
}
