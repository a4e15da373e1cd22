// Draws a run's spans on one time axis. The axis always fits the page's width.

const MAX_INDENT = 8;
// The share of the axis that a bar's label needs on a phone.
const LABEL_WIDTH_RATIO = 0.28;

/**
 * Returns the axis ticks, at round durations.
 * @param {number} length
 */
function computeTicks(length) {
  const [, unit] = TIME_UNITS.find(([, , from]) => length >= from) ?? ['ns', 1];
  const minimum = length / 4 / unit;
  const power = 10 ** Math.floor(Math.log10(minimum));
  const step = unit * power * ([1, 2, 2.5, 5].find((factor) => factor * power >= minimum) ?? 10);
  return length > 0 ? [0, 1, 2, 3].map((i) => i * step).filter((tick) => tick < 0.85 * length) : [];
}

/**
 * Draws the interval that violates a rule, and writes the overrun on it, or beside it if it is short.
 * @param {number} from
 * @param {number} to
 * @param {number} overrun
 */
function renderExcessBar(from, to, overrun) {
  let side = 'inside';
  if (to - from < LABEL_WIDTH_RATIO) side = to < 1 - LABEL_WIDTH_RATIO ? 'after' : 'before';
  const label = overrun !== 0 && h(`b.overrun.${side}`, {}, `${formatDuration(Math.abs(overrun))} ${overrun > 0 ? 'late' : 'early'}`);
  return setPosition(h('span.excess', {}, label), from, to);
}

/**
 * @param {Index} index
 * @param {Chart} chart
 * @param {Row} row
 * @param {{service: boolean, linked: boolean}} show
 */
function renderWaterfallRow({ names, minActionLevel }, chart, row, show) {
  const at = (/** @type {number} */ time) => Math.min(Math.max(time / (chart.length || 1), 0), 1);
  const notes = (row.notes ?? []).map(({ text, tone, level }) =>
    h(`span.mark.${tone === 'blame' ? LEVELS[level] : tone}.${level < minActionLevel ? 'of-note' : ''}`, {}, tone === 'blame' ? createRuleName(text) : text));
  const label = h('div.label', { role: 'rowheader' },
    h('span', {}, h('span.quiet', {}, ROLES[row.role]), ' ', createName(names[row.name]),
      show.service && h('span.service', {}, ' in ', createName(names[row.service]))),
    row.failed && h('span.mark.neutral', {}, 'error'), notes);
  label.style.setProperty('--depth', String(Math.min(row.depth, MAX_INDENT)));
  return h(`div.span.${LEVELS[row.level ?? 0]}`, { role: 'row', 'aria-current': show.linked && 'true' },
    label,
    h('div.track', { role: 'cell' },
      chart.guides.map((guide) => setPosition(h('i.guide'), at(guide))),
      row.time && setPosition(h(`i.bar.${ROLES[row.role]}-time`), at(row.time[0]), at(row.time[1])),
      (row.excesses ?? []).map(({ start, end, overrun }) => renderExcessBar(at(start), at(end), overrun)),
      (row.moments ?? []).map((time) => setPosition(h('i.event'), at(time)))),
    h('div.length.count', { role: 'cell' }, row.time ? formatDuration(row.time[1] - row.time[0]) : 'no times'),
    h('div.usage.count', { role: 'cell' }, row.tokens && [
      h(row.counted ? 'span' : 'span.quiet', {}, `${formatNumber(row.tokens[0])}\u00a0in, ${formatNumber(row.tokens[1])}\u00a0out`),
      !row.counted && h('small', {}, ' not counted'),
    ]));
}

/**
 * @param {Index} index
 * @param {Chart} chart
 * @param {string | undefined} linkedSpan
 */
function renderWaterfall(index, chart, linkedSpan) {
  const rows = chart.lanes.flatMap((lane) => lane.rows);
  const service = rows.some((row) => row.service !== rows[0].service);
  const lanes = chart.lanes.map((lane, i) => h('div.lane', { role: 'rowgroup' },
    i > 0 && h('div.remark', { role: 'row' }, h('span', { role: 'cell' },
      h('a', { href: formatHash({ q: lane.trace }), 'data-reveal': '' }, 'Related trace'), ' ', createCopyableId(lane.trace, 'trace'))),
    lane.rows.map((row) => renderWaterfallRow(index, chart, row, { service, linked: row.span !== undefined && row.span === linkedSpan })),
    lane.hidden > 0 && h('div.remark', { role: 'row' }, h('span', { role: 'cell' },
      `Not drawn: ${formatCount(lane.hidden, 'other span')} of the trace`, lane.hiddenOffenders > 0 && `, ${formatNumber(lane.hiddenOffenders)} of them at fault`))));
  const keys = ROLES.filter((_, role) => rows.some((row) => row.role === role)).map((role) => h(`span.key.${role}-time`, {}, role));
  return h('div.chart', {},
    h('div.waterfall', { role: 'table', 'aria-label': 'Waterfall' },
      h('div.span.axis', { role: 'row' },
        h('div.label', { role: 'columnheader' }, 'Span'),
        h('div.track', { role: 'columnheader', 'aria-label': 'Time' }, computeTicks(chart.length).map((tick) => setPosition(h('span.tick', {}, formatDuration(tick)), tick / chart.length))),
        h('div.length.count', { role: 'columnheader' }, 'Duration'),
        h('div.usage.count', { role: 'columnheader' }, 'Tokens')),
      lanes),
    h('p.legend', {}, keys,
      rows.some((row) => row.excesses) && h('span.key.at-fault', {}, 'time at fault'),
      rows.some((row) => row.moments) && h('span.key.usage-event', {}, 'usage event')));
}
