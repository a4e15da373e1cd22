// Applies the filters. Every number on the page is computed from one FilterResult.

/**
 * @typedef {object} FilterResult
 * @property {number[]} runs Rows of Index.runs, in descending severity.
 * @property {number[]} findings Rows of Index.findings.
 * @property {UsageTotals[]} usages One for each spender.
 * @property {UsageTotals[]} usagesElsewhere Those of other services in the selected service's runs.
 * @property {boolean} filtered
 * @property {boolean} byFinding Set if only the runs with certain findings are kept.
 * @property {(service: number) => boolean} hasService
 * @property {(service: number, rule: number, level: number, change: number) => boolean} hasFinding
 */

const ANY = -2;

/**
 * Returns the index of value in list, ANY if value is empty, or -1, which nothing matches.
 * @param {string[]} list
 * @param {string} value
 */
const findFilterIndex = (list, value) => (value ? list.indexOf(value) : ANY);

/**
 * @param {number} matching
 * @param {number} position
 */
const matchesFilter = (matching, position) => matching === ANY || matching === position;

/**
 * Returns the id or the part of an id that a query is, or undefined. People paste a traceparent,
 * their backend's URL, or a finding's "#span".
 * @param {string} query
 */
function parseSearchId(query) {
  const text = query.trim().toLowerCase();
  return (/([0-9a-f]{32})/.exec(text) ?? /\b([0-9a-f]{16})\b/.exec(text) ?? /^#?([0-9a-f]{6,})$/.exec(text))?.[1];
}

/**
 * Marks the runs whose ids or names contain the query.
 * @param {Index} index
 * @param {string} query
 */
function searchRuns({ names, rules, runs, findings, spend, spenders, findingIds }, query) {
  const text = query.trim().toLowerCase();
  const found = new Uint8Array(runs.trace.length);
  if (!text) return found.fill(1);
  const id = parseSearchId(query);
  // A short word such as "add" is in the middle of many ids.
  const inId = (/** @type {string} */ own) => (id ? own.includes(id) : own.startsWith(text));
  const inName = names.map((name) => name.toLowerCase().includes(text));
  const inRule = rules.map((rule) => rule.id.toLowerCase().includes(text));
  const isFound = (/** @type {number} */ name) => inName[name];
  for (let run = 0; run < found.length; run++) {
    const inNames = inName[runs.name[run]] || inName[runs.service[run]] || runs.attributes[run].some(isFound);
    if (inNames || inId(runs.trace[run]) || inId(runs.span[run]) || (id && findingIds?.[run].includes(id))) found[run] = 1;
  }
  findings.run.forEach((run, row) => {
    if (inName[findings.name[row]] || inName[findings.service[row]] || inRule[findings.rule[row]]) found[run] = 1;
  });
  const inSpender = spenders.service.map((service, row) => inName[service] || inName[spenders.model[row]] || inName[spenders.agent[row]]);
  return markRunsWithUsage(spend, inSpender, found);
}

/**
 * A service's runs are those that it starts and those in which it has a finding.
 * Its findings and its usage are those of its own spans.
 * @param {Index} index
 * @param {UrlState} state
 * @returns {FilterResult}
 */
function applyFilters(index, state) {
  const { names, runs, findings, spend, spenders } = index;
  const [service, model, agent, change] = [state.service, state.model, state.agent, state.change].map((value) => findFilterIndex(names, value));
  const level = findFilterIndex(LEVELS, state.level);
  const verdict = findFilterIndex(VERDICTS, state.verdict);
  const rule = findFilterIndex(index.rules.map(({ id }) => id), state.rule);
  /** @type {FilterResult['hasFinding']} */
  const hasFinding = (s, r, l, c) => matchesFilter(service, s) && matchesFilter(rule, r) && matchesFilter(level, l) && matchesFilter(change, c);
  const hasModelAndAgent = spenders.model.map((own, row) => matchesFilter(model, own) && matchesFilter(agent, spenders.agent[row]));
  const hasSpender = spenders.service.map((own, row) => matchesFilter(service, own) && hasModelAndAgent[row]);
  const byFinding = Boolean(state.level || state.rule || state.change);
  const bySpender = Boolean(state.model || state.agent);
  const byRun = byFinding || Boolean(state.verdict || state.q.trim());

  const eligible = searchRuns(index, state.q);
  const hasUsage = bySpender && markRunsWithUsage(spend, hasSpender, new Uint8Array(eligible.length));
  for (let run = 0; run < eligible.length; run++) {
    if (!matchesFilter(verdict, runs.verdict[run]) || (hasUsage && !hasUsage[run])) eligible[run] = 0;
  }

  const findingRows = [];
  const flagged = new Uint8Array(eligible.length);
  for (let row = 0; row < findings.run.length; row++) {
    if (!eligible[findings.run[row]] || !hasFinding(findings.service[row], findings.rule[row], findings.level[row], findings.change[row])) continue;
    findingRows.push(row);
    flagged[findings.run[row]] = 1;
  }

  const included = byFinding ? flagged : eligible;
  const runRows = [];
  for (let run = 0; run < included.length; run++) {
    if (included[run] && (bySpender || flagged[run] || matchesFilter(service, runs.service[run]))) runRows.push(run);
  }

  const usages = sumUsage(index, hasSpender, (row) => (spend.run[row] < 0 ? !byRun : included[spend.run[row]] === 1));
  const isElsewhere = hasModelAndAgent.map((matches, row) => matches && !hasSpender[row]);
  const usagesElsewhere = state.service ? sumUsageInRuns(index, isElsewhere, runRows) : [];
  return {
    runs: runRows, findings: findingRows, usages, usagesElsewhere,
    filtered: FILTERS.some((key) => state[key].trim()), byFinding,
    hasService: (own) => matchesFilter(service, own), hasFinding,
  };
}

/**
 * Marks the runs that have usage in a row of Index.spenders for which hasSpender is set.
 * @param {Spend} spend
 * @param {boolean[]} hasSpender
 * @param {Uint8Array} marks
 */
function markRunsWithUsage(spend, hasSpender, marks) {
  spend.run.forEach((run, row) => {
    if (run >= 0 && hasSpender[spend.spender[row]]) marks[run] = 1;
  });
  return marks;
}

/**
 * Returns the totals of each spender for which hasSpender is set, over the rows of Index.spend that match.
 * @param {Index} index
 * @param {boolean[]} hasSpender
 * @param {(row: number) => boolean} matchesRow
 */
function sumUsage(index, hasSpender, matchesRow) {
  const { spend } = index;
  /** @type {UsageTotals[]} */
  const usages = new Array(hasSpender.length);
  for (let row = 0; row < spend.run.length; row++) {
    const spender = spend.spender[row];
    if (hasSpender[spender] && matchesRow(row)) (usages[spender] ??= new UsageTotals(spender)).addRow(index, row);
  }
  return usages.filter(Boolean);
}

/**
 * Like sumUsage, over all that the lines of the runs in runRows include.
 * @param {Index} index
 * @param {boolean[]} hasSpender
 * @param {number[]} runRows
 */
function sumUsageInRuns(index, hasSpender, runRows) {
  const marks = markCalledRuns(index.runs, runRows);
  const isMarked = (/** @type {number} */ run) => run >= 0 && marks[run] === 1;
  return sumUsage(index, hasSpender, (row) => isMarked(index.spend.run[row]) || isMarked(index.spend.caller[row]));
}

/**
 * Marks the runs in rows, and those that they call, directly or not.
 * @param {Runs} runs
 * @param {number[]} rows
 */
function markCalledRuns({ caller }, rows) {
  const marks = new Uint8Array(caller.length);
  for (const run of rows) marks[run] = 1;
  for (let changed = true; changed;) {
    changed = false;
    for (let run = 0; run < caller.length; run++) {
      if (marks[run] || caller[run] < 0 || !marks[caller[run]]) continue;
      marks[run] = 1;
      changed = true;
    }
  }
  return marks;
}
