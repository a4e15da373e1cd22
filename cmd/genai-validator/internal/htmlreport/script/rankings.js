// The rankings of problems, services and rules by severity.

const INITIAL_PROBLEM_COUNT = 3;
const MAX_SERVICES_PER_PROBLEM = 3;
const INITIAL_ROW_COUNT = 6;

/**
 * @param {Index} index
 * @param {UrlState} state
 * @param {FilterResult} selected
 * @param {Totals} totals
 * @returns {Child[]}
 */
function renderTopProblems(index, state, selected, totals) {
  const { names, findings } = index;
  const problems = rankProblems(index, selected);
  if (problems.length === 0) return selected.byFinding || totals.runs === 0 ? [] : [renderNoProblems(selected, totals)];
  const list = h('ol.problems');
  const more = renderRanking(list, problems, { key: 'fixes', initialCount: INITIAL_PROBLEM_COUNT, noun: 'problem' }, ({ all, services, mostFrequentFix }) => {
    const rule = index.rules[findings.rule[all.row]];
    const filters = { rule: rule.id, level: LEVELS[all.worst] };
    const serviceLinks = services.slice(0, MAX_SERVICES_PER_PROBLEM).flatMap(({ row, count }, i) => {
      const service = names[findings.service[row]];
      return [i > 0 && ', ', createFilterLink(state, { ...filters, service }, createName(service)), services.length > 1 && `\u00a0(${formatNumber(count)})`];
    });
    return h('li', {},
      h('div', {},
        h('h3', {}, createBadge(filters.level), ' ', createRuleName(rule.id), ' ', h('span.gist', {}, rule.summary)),
        h('p.quiet.places', {}, 'In ', serviceLinks, services.length > MAX_SERVICES_PER_PROBLEM && ` and ${formatCount(services.length - MAX_SERVICES_PER_PROBLEM, 'more service')}`),
        h('p.quiet', {}, h('b', {}, 'Fix: '), names[mostFrequentFix])),
      h('div.extent', {},
        h('p', {}, h('b', {}, formatCount(all.count, 'finding')), all.runs > 0 && ` in ${formatCount(all.runs, 'run')}`),
        h('a', { href: buildFilterHash(state, { ...filters, run: getRunKey(index, findings.run[all.row]) }), 'data-reveal': '' }, 'See the worst run')));
  });
  return [createHeading('Fix first', 'By level, then by the runs affected'), list, more];
}

/**
 * @param {FilterResult} selected
 * @param {Totals} totals
 */
function renderNoProblems(selected, { runs, verdicts, findings }) {
  const allClean = verdicts[CLEAN] === runs;
  return h(`div.well.${allClean ? 'clean' : 'incomplete'}`, {},
    h('h2', {}, allClean && !selected.filtered ? 'No problems found' : 'Nothing to fix here'),
    h('p', {}, `No violation and no warning in ${formatCount(runs, 'run')}.`,
      verdicts[INCOMPLETE] > 0 && ` Parent spans are missing in ${formatNumber(verdicts[INCOMPLETE])}, so not all could be checked.`,
      verdicts[FAULTY] > 0 && ` A violation elsewhere in the trace makes ${formatNumber(verdicts[FAULTY])} faulty.`,
      allClean && findings.count > 0 && ' Notes need no action.'));
}

/** @param {FindingCounts} counts */
function renderLevelCells({ levels }) {
  return [VIOLATION, WARNING, INFO].map((level) => h(`td.count.${levels[level] ? LEVELS[level] : 'zero'}`, {}, formatNumber(levels[level])));
}

const LEVEL_TITLES = ['Violations', 'Warnings', 'Notes'];

/**
 * @param {Index} index
 * @param {UrlState} state
 * @param {FilterResult} selected
 */
function renderServices(index, state, selected) {
  const { names } = index;
  const services = rankServices(index, selected);
  const isHealthy = (/** @type {Service} */ service) => !selected.byFinding && service.findings.worst < index.minActionLevel;
  const body = h('tbody');
  const more = renderRanking(body, services, { key: 'services', initialCount: INITIAL_ROW_COUNT, noun: 'service' }, (service) => h('tr', {},
    h(isHealthy(service) ? 'th.is-well' : 'th', { scope: 'row' }, createFilterLink(state, { service: names[service.name] }, createName(names[service.name]))),
    renderLevelCells(service.findings),
    h('td.count', {}, `${formatNumber(service.faulty)} of ${formatNumber(service.runs)}`)));
  const healthyCount = services.filter(isHealthy).length;
  return [
    createHeading('Services', healthyCount > 0 ? `${formatNumber(healthyCount)} of ${formatNumber(services.length)} without a violation or a warning` : 'Worst first'),
    createTable(['Service', ...LEVEL_TITLES, 'Faulty runs'], body),
    more,
  ];
}

/**
 * @param {Index} index
 * @param {UrlState} state
 * @param {FilterResult} selected
 */
function renderRules(index, state, selected) {
  const ruleCounts = countFindingsBy(index, selected.findings, (row) => index.findings.rule[row]).sort((a, b) => a.compare(b) || b.count - a.count);
  if (ruleCounts.length === 0) return [createHeading('Rules'), h('p.quiet', {}, 'No rule found anything.')];
  const body = h('tbody');
  const more = renderRanking(body, ruleCounts, { key: 'rules', initialCount: INITIAL_ROW_COUNT, noun: 'rule' }, (counts) => {
    const rule = index.rules[index.findings.rule[counts.row]];
    return h('tr', {},
      h('th', { scope: 'row', title: rule.summary }, createFilterLink(state, { rule: rule.id }, createRuleName(rule.id))),
      renderLevelCells(counts),
      h('td.count', {}, formatNumber(counts.runs)));
  });
  return [createHeading('Rules', 'Worst first'), createTable(['Rule', ...LEVEL_TITLES, 'Runs'], body), more];
}
