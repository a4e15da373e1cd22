// Renders the page for a URL state, and converts user input to URL states.

class Page {
  #index;
  #state = parseUrlState('');
  /** @type {FilterResult | undefined} */
  #selected;
  /** @type {FilterResult | undefined} The selection that the displayed aggregates were computed from. */
  #renderedSelection;
  // Counts the calls of #render, so that a slow one doesn't overwrite a later one.
  #renderId = 0;

  /** @param {Index} index */
  constructor(index) {
    this.#index = index;
    addFilterOptions(index);
    // The browser would scroll before the page has its content.
    history.scrollRestoration = 'manual';
    addEventListener('popstate', () => this.showHistoryEntry());
    addEventListener('scrollend', saveViewState);
    document.addEventListener('toggle', saveViewState, true);
    document.addEventListener('click', (event) => this.#click(event));
    document.addEventListener('input', (event) => this.#input(event));
    document.addEventListener('keydown', (event) => {
      if (event.key !== '/' || event.ctrlKey || event.metaKey || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      getControl('q')?.focus();
    });
    getElement('filters').addEventListener('submit', (event) => {
      event.preventDefault();
      jumpTo(getElement('runs'));
    });
  }

  /** @param {MouseEvent} event */
  #click(event) {
    const link = event.target instanceof Element && event.target.closest('a');
    saveViewState();
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    // A jump within the page must leave the filters in the URL.
    if ('jump' in link.dataset) return jumpTo(getElement(link.hash.slice(1)));
    updateHistory('pushState', link.hash);
    if ('reveal' in link.dataset) this.#render((state) => (state.run ? revealRun() : jumpTo(getElement('runs'))));
    else this.#render(trackControl(link));
  }

  /** @param {Event} event */
  #input({ target: field }) {
    if (!(field instanceof HTMLInputElement || field instanceof HTMLSelectElement)) return;
    // A search is one history entry, regardless of the number of keystrokes.
    const typing = field.name === 'q' && this.#state.q !== '';
    if (!typing) saveViewState();
    updateHistory(typing ? 'replaceState' : 'pushState', buildFilterHash(this.#state, { [field.name]: field.value }));
    if (!field.form) {
      this.#render(trackControl(field));
      return;
    }
    const section = findCurrentSection();
    this.#render((state) => {
      if (state.q.trim() || (section && !section.checkVisibility())) revealResults();
      else section?.scrollIntoView();
    });
  }

  // Shows the current history entry as the user left it, or else scrolls to what its URL names.
  showHistoryEntry() {
    /** @type {ViewState | null} */
    const view = history.state;
    if (!view) return this.#render(revealLinkTarget);
    rankingSizes = new Map(view.rankingSizes);
    this.#renderedSelection = undefined;
    return this.#render(() => restoreViewState(view));
  }

  /** @param {(state: UrlState) => void} updateScroll Sets the scroll position and the focus, once the URL's state is rendered. */
  async #render(updateScroll) {
    this.#renderId++;
    const renderId = this.#renderId;
    const state = parseUrlState(location.hash);
    const main = getElement('content');
    main.ariaBusy = 'true';
    if (FILTERS.some((key) => state[key] !== this.#state[key])) this.#selected = undefined;
    this.#state = state;
    syncFilterControls(state);
    if (parseSearchId(state.q)) await loadFindingIds(this.#index);
    if (renderId !== this.#renderId) return;
    this.#selected ??= applyFilters(this.#index, state);
    const selected = this.#selected;
    const runs = await renderRuns(this.#index, state, selected);
    if (renderId !== this.#renderId) return;
    this.#showAggregates(state, selected);
    setChildren(getElement('runs'), runs);
    showExplorer(this.#index);
    updateScroll(state);
    main.ariaBusy = 'false';
    saveViewState();
  }

  /**
   * @param {UrlState} state
   * @param {FilterResult} selected
   */
  #showAggregates(state, selected) {
    if (selected === this.#renderedSelection) return;
    this.#renderedSelection = selected;
    const index = this.#index;
    const totals = computeTotals(index, selected);
    const empty = selected.runs.length + selected.usages.length === 0;
    setChildren(getElement('chosen'), selected.filtered ? renderFilterSummary(index, state, totals) : []);
    getElement('nothing').hidden = !empty;
    setChildren(getElement('cards'), empty ? [] : renderCards(index, state, totals));
    setChildren(getElement('changes'), renderChanges(index, state));
    setChildren(getElement('fixes'), renderTopProblems(index, state, selected, totals));
    setChildren(getElement('services'), empty ? [] : renderServices(index, state, selected));
    setChildren(getElement('rules'), empty ? [] : renderRules(index, state, selected));
    setChildren(getElement('spend'), empty ? [] : renderUsage(index, state, selected, totals));
    // During a search, the runs come first.
    getElement(state.q.trim() ? 'nothing' : 'spend').after(getElement('runs'));
  }
}

/**
 * Sets the URL's hash. In a frame's srcdoc, a bare hash would resolve against the outer page's URL.
 * @param {'pushState' | 'replaceState'} method
 * @param {string} hash
 */
function updateHistory(method, hash) {
  history[method](null, '', location.href.split('#')[0] + hash);
}

/**
 * Replaces the static summary. If anything fails before this call, the summary stays.
 * @param {Index} index
 */
function showExplorer(index) {
  getElement('summary').hidden = !index.partial;
  getElement('no-script').hidden = true;
  getElement('explorer').hidden = false;
  getElement('jumps').hidden = false;
}

// page.go calls this after the last file.
async function start() {
  const index = await readIndex();
  await new Page(index).showHistoryEntry();
  // The first search for an id need not wait for this.
  requestAnimationFrame(() => setTimeout(() => loadFindingIds(index)));
}
