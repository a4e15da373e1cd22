// Builds elements. Nothing here parses markup, so a name from a span stays text.

/** @typedef {Node | string | false | undefined} Child */

/**
 * @param {string} selector A tag with its classes, as in "p.quiet".
 * @param {Record<string, string | false | undefined>} [attributes]
 * @param {...(Child | Child[])} children
 */
function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === 'string') element.setAttribute(key, value);
  }
  element.classList.add(...classes.filter(Boolean));
  setChildren(element, children.flat());
  return element;
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
function setChildren(parent, children) {
  parent.replaceChildren(...children.filter((child) => child !== false && child !== undefined));
}

/** @param {string} id */
function getElement(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Isolates a name, so that its text direction can't reorder adjacent text.
 * @param {string} text
 */
const createName = (text) => h('bdi.name', {}, text);

/** @param {string} kind A level, a verdict or a change. */
const createBadge = (kind) => h(`span.badge.${kind}`, {}, kind);

/**
 * Offers a line break after each underscore.
 * @param {string} id
 */
const createRuleName = (id) => h('code.rule', {}, id.split(/(?<=_)/).flatMap((part, i) => [i > 0 && h('wbr'), part]));

/**
 * Positions an element on a horizontal axis that runs from 0 to 1.
 * @param {HTMLElement} element
 * @param {number} from
 * @param {number} [to]
 */
function setPosition(element, from, to) {
  element.style.setProperty('--from', `${100 * from}%`);
  if (to !== undefined) element.style.width = `${100 * (to - from)}%`;
  return element;
}

/**
 * A stacked bar. It is hidden from screen readers, because it repeats adjacent numbers.
 * @param {[kind: string, size: number][]} parts
 * @param {number} total
 */
function createMeter(parts, total) {
  const drawn = parts.filter(([, size]) => size > 0).map(([kind, size]) => setPosition(h(`i.${kind}`), 0, size / total));
  return h('span.meter', { 'aria-hidden': 'true' }, drawn);
}

/**
 * @param {string} title
 * @param {Child} [subtitle]
 * @param {Child} [control]
 */
const createHeading = (title, subtitle, control) => h('div.heading', {}, h('h2', {}, title), subtitle && h('p.quiet', {}, subtitle), control);

/**
 * @param {string[]} titles All columns but the first are numeric.
 * @param {HTMLElement} body
 */
function createTable(titles, body) {
  return h('table', {}, h('thead', {}, h('tr', {}, titles.map((title, i) => h(i ? 'th.count' : 'th', { scope: 'col' }, title)))), body);
}

// A ranking grows by this many rows at a time, and as many are printed.
const RANKING_STEP = 200;

/** @type {Map<string, number>} The row counts that the user has chosen, by ranking. */
let rankingSizes = new Map();

addEventListener('beforeprint', () => document.querySelectorAll('.more').forEach((button) => button.dispatchEvent(new Event('print'))));

/**
 * Fills a list with the first initialCount items, and returns the button that shows more.
 * @template T
 * @param {HTMLElement} list
 * @param {T[]} items
 * @param {{key: string, initialCount: number, noun: string}} options The key is that in rankingSizes.
 * @param {(item: T) => HTMLElement} makeRow
 */
function renderRanking(list, items, { key, initialCount, noun }, makeRow) {
  const button = h('button.more', { type: 'button' });
  // A button in place of one row would save nothing.
  const isExpandable = items.length > initialCount + 1;
  let shown = isExpandable ? rankingSizes.get(key) ?? initialCount : items.length;
  const show = (renderedCount = shown) => {
    list.append(...items.slice(list.children.length, renderedCount).map(makeRow));
    [...list.children].forEach((row, i) => row.classList.toggle('folded', i >= shown));
    button.classList.toggle('unprinted', list.children.length === items.length);
    if (shown >= items.length) button.textContent = 'Show fewer';
    else if (items.length - shown <= RANKING_STEP) button.textContent = `Show all ${formatCount(items.length, noun)}`;
    else button.textContent = `Show more of the ${formatCount(items.length, noun)}`;
  };
  button.addEventListener('print', () => show(RANKING_STEP));
  button.addEventListener('click', () => {
    shown = shown >= items.length ? initialCount : shown + RANKING_STEP;
    rankingSizes.set(key, shown);
    show();
    button.scrollIntoView({ block: 'nearest' });
  });
  show();
  return isExpandable && button;
}
