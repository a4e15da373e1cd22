// Sums token usage and cost over rows of Index.spend.

class UsageTotals {
  input = 0;
  output = 0;
  tooMany = 0;
  tooFew = 0;
  unexplained = 0;
  modelCalls = 0;
  requested = 0;
  executed = 0;
  cost = 0;
  unpriced = 0;

  /** @param {number} spender A row of Index.spenders that identifies these totals. */
  constructor(spender) {
    this.spender = spender;
  }

  /**
   * This runs for every row on every filter, so it names each column.
   * @param {Index} index
   * @param {number} row
   */
  addRow({ spend, priced }, row) {
    this.input += spend.input[row];
    this.output += spend.output[row];
    this.tooMany += spend.tooMany[row];
    this.tooFew += spend.tooFew[row];
    this.unexplained += spend.unexplained[row];
    this.modelCalls += spend.modelCalls[row];
    this.requested += spend.requested[row];
    this.executed += spend.executed[row];
    if (!priced) return;
    this.cost += spend.cost[row];
    this.unpriced += spend.unpriced[row];
  }

  /** @param {UsageTotals} other */
  add(other) {
    for (const value of USAGE_FIELDS) this[value] += other[value];
  }

  get tokens() {
    return this.input + this.output;
  }

  get naiveSum() {
    return this.tokens + this.tooMany - this.tooFew;
  }
}

const USAGE_FIELDS = /** @type {const} */ (['input', 'output', 'tooMany', 'tooFew', 'unexplained', 'modelCalls', 'requested', 'executed', 'cost', 'unpriced']);

/**
 * Merges the totals for which keyOf returns the same key. It returns them highest first.
 * @param {UsageTotals[]} usages
 * @param {(spender: number) => number} keyOf
 */
function groupUsage(usages, keyOf) {
  /** @type {Record<number, UsageTotals>} */
  const grouped = {};
  for (const usage of usages) (grouped[keyOf(usage.spender)] ??= new UsageTotals(usage.spender)).add(usage);
  return Object.values(grouped).sort((a, b) => b.cost - a.cost || b.tokens - a.tokens);
}
