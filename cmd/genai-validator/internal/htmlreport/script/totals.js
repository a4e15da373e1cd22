// Aggregates a selection, and ranks its services and problems.

/** Counts findings and the runs that have them. Rows must come in the order of their runs. */
class FindingCounts {
  /** Findings by level. */
  levels = [0, 0, 0, 0];
  runs = 0;
  /** The first row, which belongs to the most severe run. */
  row = -1;
  #lastRun = -1;

  /**
   * @param {Index} index
   * @param {number} row
   * @returns {boolean} Whether the row is the first of its run.
   */
  add({ findings, runs }, row) {
    const run = findings.run[row];
    const first = run !== this.#lastRun && runs.verdict[run] !== NO_RUN;
    this.levels[findings.level[row]] += findings.count[row];
    this.runs += Number(first);
    this.#lastRun = run;
    if (this.row < 0) this.row = row;
    return first;
  }

  get count() {
    return this.levels[VIOLATION] + this.levels[WARNING] + this.levels[INFO];
  }

  get worst() {
    return Math.max(this.levels.findLastIndex((count) => count > 0), 0);
  }

  /**
   * Orders by violations and then by warnings, most first. Info findings are ignored.
   * @param {FindingCounts} other
   */
  compare(other) {
    return other.levels[VIOLATION] - this.levels[VIOLATION] || other.levels[WARNING] - this.levels[WARNING];
  }
}

/** @typedef {{name: number, findings: FindingCounts, runs: number, faulty: number}} Service */

/**
 * @param {Index} index
 * @param {number[]} rows
 * @param {(row: number) => number} keyOf
 */
function countFindingsBy(index, rows, keyOf) {
  /** @type {Record<number, FindingCounts>} */
  const groups = {};
  for (let i = 0; i < rows.length; i++) (groups[keyOf(rows[i])] ??= new FindingCounts()).add(index, rows[i]);
  return Object.values(groups);
}

/**
 * Returns the services in descending severity. The number of faulty runs breaks ties.
 * @param {Index} index
 * @param {FilterResult} selected
 */
function rankServices(index, selected) {
  const { runs, findings, spenders } = index;
  /** @type {Service[]} */
  const services = new Array(index.names.length);
  const service = (/** @type {number} */ name) => (services[name] ??= { name, findings: new FindingCounts(), runs: 0, faulty: 0 });
  const addRun = (/** @type {Service} */ to, /** @type {number} */ run) => {
    to.runs++;
    if (runs.verdict[run] === FAULTY) to.faulty++;
  };
  for (const row of selected.findings) {
    const own = service(findings.service[row]);
    const run = findings.run[row];
    if (own.findings.add(index, row) && (selected.byFinding || runs.service[run] !== own.name)) addRun(own, run);
  }
  if (!selected.byFinding) {
    for (const run of selected.runs) if (runs.verdict[run] !== NO_RUN && selected.hasService(runs.service[run])) addRun(service(runs.service[run]), run);
    for (const { spender } of selected.usages) service(spenders.service[spender]);
  }
  return services.filter(Boolean).sort((a, b) => a.findings.compare(b.findings) || b.faulty - a.faulty || b.findings.count - a.findings.count || b.runs - a.runs);
}

/**
 * Returns the findings that require action by rule and level, with those that affect most runs first.
 * @param {Index} index
 * @param {FilterResult} selected
 */
function rankProblems(index, selected) {
  const { service, rule, level, fix } = index.findings;
  const compareByFrequency = (/** @type {FindingCounts} */ a, /** @type {FindingCounts} */ b) => b.runs - a.runs || b.count - a.count;
  const kinds = Map.groupBy(selected.findings.filter((row) => level[row] >= index.minActionLevel), (row) => rule[row] * LEVELS.length + level[row]);
  return [...kinds.values()].map((rows) => ({
    all: countFindingsBy(index, rows, () => 0)[0],
    services: countFindingsBy(index, rows, (row) => service[row]).sort((a, b) => b.count - a.count),
    mostFrequentFix: fix[countFindingsBy(index, rows, (row) => fix[row]).sort(compareByFrequency)[0].row],
  })).sort((a, b) => b.all.worst - a.all.worst || compareByFrequency(a.all, b.all));
}

/**
 * @param {Index} index
 * @param {FilterResult} selected
 */
function computeTotals(index, selected) {
  const { runs } = index;
  const verdicts = [0, 0, 0, 0];
  const latency = { agents: 0, outlived: 0, reported: 0, effective: 0 };
  for (const run of selected.runs) {
    verdicts[runs.verdict[run]]++;
    if (runs.role[run] !== AGENT || runs.duration[run] + runs.overrun[run] === 0) continue;
    latency.agents++;
    latency.outlived += Number(runs.overrun[run] > 0);
    latency.reported += runs.duration[run];
    latency.effective += runs.duration[run] + runs.overrun[run];
  }
  const [findings, usage] = [new FindingCounts(), new UsageTotals(-1)];
  selected.findings.forEach((row) => findings.add(index, row));
  for (const part of selected.usages) usage.add(part);
  const elsewhere = groupUsage(selected.usagesElsewhere, (row) => index.spenders.service[row]).filter(({ tokens }) => tokens > 0);
  return { runs: selected.runs.length - verdicts[NO_RUN], verdicts, latency, findings, usage, elsewhere };
}

/** @typedef {ReturnType<typeof computeTotals>} Totals */
