// Formats numbers and times for display.

const integerFormat = new Intl.NumberFormat('en-US', { maximumFractionDigits: 0 });
const threeDigitFormat = new Intl.NumberFormat('en-US', { maximumSignificantDigits: 3 });

/** @param {number} n */
const formatNumber = (n) => integerFormat.format(n);

/**
 * @param {number} n
 * @param {string} noun
 */
const formatCount = (n, noun) => `${formatNumber(n)} ${noun}${n === 1 ? '' : 's'}`;

/**
 * Prices are in the user's currency, so there is no symbol. A small or unpriced amount is never shown as zero.
 * @param {{cost: number, unpriced: number}} usage
 * @param {number} [scale] An amount of which three digits are to be shown, so that a column lines up.
 */
function formatCost({ cost, unpriced }, scale = cost) {
  if (cost === 0 && unpriced > 0) return 'unpriced';
  const decimals = scale > 0 ? Math.max(2, 2 - Math.floor(Math.log10(scale))) : 2;
  const minimum = 10 ** -decimals;
  const format = new Intl.NumberFormat('en-US', { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
  return cost > 0 && cost < minimum / 2 ? `<${format.format(minimum)}` : format.format(cost);
}

/**
 * @param {number} part
 * @param {number} total
 */
function formatPercent(part, total) {
  const share = (100 * part) / (total || 1);
  if (share > 0 && share < 1) return '<1%';
  return share > 99 && share < 100 ? '>99%' : `${formatNumber(share)}%`;
}

/** @type {[unit: string, ns: number, from: number][]} */
const TIME_UNITS = [['h', 3600e9, 7200e9], ['min', 60e9, 120e9], ['s', 1e9, 999.5e6], ['ms', 1e6, 999.5e3], ['µs', 1e3, 999.5]];

/** @param {number} ns */
function formatDuration(ns) {
  const [unit, size] = TIME_UNITS.find(([, , from]) => ns >= from) ?? ['ns', 1];
  return ns === 0 ? '0' : `${threeDigitFormat.format(ns / size)}\u00a0${unit}`;
}

/**
 * In UTC, so that everyone who opens a link reads the same.
 * @param {number} ms
 */
const formatTimestamp = (ms) => (ms > 0 ? new Date(ms).toISOString().slice(0, 19).replace('T', ' ') : 'no time');

/**
 * The two directions are given separately, since they can cancel out.
 * @param {UsageTotals} usage
 */
function formatNaiveError({ tooMany, tooFew }) {
  const parts = [tooMany > 0 && `${formatNumber(tooMany)}\u00a0too\u00a0many`, tooFew > 0 && `${formatNumber(tooFew)}\u00a0too\u00a0few`];
  return parts.filter(Boolean).join(', ') || 'the same';
}

/**
 * @param {number} n
 * @param {number} level
 */
const formatFindingCount = (n, level) => formatCount(n, level === INFO ? 'note' : LEVELS[level]);
