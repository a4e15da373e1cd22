// Ids that can be selected and copied.

const COPY_STATUS_MS = 2000;

/**
 * @param {string} id
 * @param {'trace' | 'span'} kind
 */
function createCopyableId(id, kind) {
  const text = h('code', {}, id);
  const button = h('button.copy', { type: 'button', title: `Copy the ${kind} id`, 'aria-live': 'polite' }, 'Copy');
  button.addEventListener('click', async () => {
    button.textContent = await copyText(text) ? 'Copied' : 'Selected';
    setTimeout(() => (button.textContent = 'Copy'), COPY_STATUS_MS);
  });
  return h(`span.${kind}-id`, {}, text, button);
}

/**
 * Copies an element's text. If the browser refuses, the text is left selected, and the result is false.
 * @param {HTMLElement} element
 */
async function copyText(element) {
  try {
    await navigator.clipboard.writeText(element.textContent);
    return true;
  } catch {
    // The Clipboard API is unavailable over plain HTTP, and in some frames.
    getSelection()?.selectAllChildren(element);
    return document.execCommand('copy');
  }
}
