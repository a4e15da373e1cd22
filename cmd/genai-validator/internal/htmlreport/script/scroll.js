// Decides what is in view, and what has the focus, after the page was rendered again.

/** @param {HTMLElement} element */
function jumpTo(element) {
  element.focus({ preventScroll: true });
  element.scrollIntoView();
}

/** @param {UrlState} state */
function revealLinkTarget(state) {
  if (state.run && state.run !== NONE_OPEN) revealRun();
  else if (state.q.trim()) revealResults();
}

function revealRun() {
  const line = document.querySelector('.opened > a');
  jumpTo(line instanceof HTMLElement ? line : getElement('runs'));
  document.querySelector('.messages [aria-current]')?.scrollIntoView({ block: 'nearest' });
}

// Scrolls to the filters, which the results follow, unless the first result is in view. The focus stays in the search field.
function revealResults() {
  const content = getElement('content');
  const firstResult = content.querySelector('#nothing + #runs a.line') ?? getElement('nothing');
  const isCovered = content.getBoundingClientRect().top < getElement('filters').getBoundingClientRect().bottom;
  if (isCovered || firstResult.getBoundingClientRect().bottom > innerHeight) getElement('explorer').scrollIntoView();
}

// Returns the section that the user has scrolled to, if any.
function findCurrentSection() {
  if (getElement('content').getBoundingClientRect().top >= 0) return undefined;
  return [...document.querySelectorAll('#content section')].find((section) => section.getBoundingClientRect().bottom > innerHeight / 2);
}

/**
 * Returns a function that gives the focus to the element that has replaced control, and scrolls it to where control was.
 * @param {HTMLElement} control
 */
function trackControl(control) {
  const { top } = control.getBoundingClientRect();
  const section = control.closest('section');
  const { key } = control.dataset;
  return () => {
    if (control.isConnected) return;
    const replacement = key && section?.querySelector(`[data-key="${CSS.escape(key)}"]`);
    if (replacement instanceof HTMLElement) {
      replacement.focus({ preventScroll: true });
      scrollTo(0, replacement.getBoundingClientRect().top - top + scrollY);
      return;
    }
    getElement('content').focus({ preventScroll: true });
    revealResults();
  };
}
