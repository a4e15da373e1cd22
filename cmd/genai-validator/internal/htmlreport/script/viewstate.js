// The UI state that a link does not hold: the scroll position, the focus, and what is expanded.
// Each history entry stores its own, for Back, Forward and a reload.

/**
 * @typedef {object} ViewState
 * @property {number} scrollTop
 * @property {Map<string, number>} rankingSizes
 * @property {boolean[]} openDetails In document order.
 * @property {number} focusedLink An index in listLinks(), or -1.
 */

const listDetails = () => [...document.querySelectorAll('details')];

const listLinks = () => /** @type {HTMLElement[]} */ ([...document.querySelectorAll('#explorer a:not(.folded *)')]);

function saveViewState() {
  // While the page is busy, it still shows the previous history entry.
  if (getElement('content').ariaBusy !== 'false') return;
  /** @type {ViewState} */
  const view = {
    scrollTop: scrollY,
    rankingSizes,
    openDetails: listDetails().map((details) => details.open),
    focusedLink: listLinks().findIndex((link) => link === document.activeElement),
  };
  history.replaceState(view, '');
}

/** @param {ViewState} view Its rankingSizes must have been rendered. */
function restoreViewState(view) {
  listDetails().forEach((details, i) => (details.open = view.openDetails[i] ?? details.open));
  listLinks()[view.focusedLink]?.focus({ preventScroll: true });
  scrollTo(0, view.scrollTop);
}
