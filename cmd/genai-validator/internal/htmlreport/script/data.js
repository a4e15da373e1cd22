// What index.go and details.go write into the page. A table is an object of
// columns, and a column of names holds indexes into Index.names.

/**
 * @typedef {object} Index
 * @property {string[]} names The first is empty.
 * @property {{id: string, summary: string, harm: string}[]} rules
 * @property {Runs} runs In descending severity.
 * @property {Findings} findings In the order of their runs.
 * @property {Spend} spend
 * @property {Record<'service' | 'model' | 'agent', number[]>} spenders
 * @property {boolean} priced Without prices, the columns cost and unpriced are empty.
 * @property {Change[]} [changes] Absent without a baseline.
 * @property {number} minActionLevel The lowest level that requires action.
 * @property {number} blockSize The number of runs in a block of details.
 * @property {number} maxWaterfalls
 * @property {boolean} partial Set if there were too many runs to list all.
 * @property {string[]} [findingIds] By run, the span ids and trace ids of its findings. loadFindingIds sets it.
 */

/**
 * A row with the verdict NO_RUN represents a trace's findings outside any run.
 * The overrun is how long the run's descendants continued after its span ended.
 * The caller is the row of the run in another service that called this one, or -1.
 * @typedef {Record<'trace' | 'span', string[]> & {attributes: number[][], drawn: boolean[]} & Record<
 *   'service' | 'role' | 'name' | 'caller' | 'verdict' | 'startMs' | 'duration' | 'overrun' | 'input' | 'output' |
 *   'modelCalls' | 'toolCalls' | 'cost' | 'unpriced', number[]>} Runs
 */

/**
 * A row counts the findings of one run that agree in all other columns.
 * @typedef {Record<'run' | 'service' | 'rule' | 'level' | 'name' | 'fix' | 'change' | 'count', number[]>} Findings
 */

/**
 * Over all rows, everything counts once. The run is -1 for spans outside any.
 * The caller is a run in another trace whose line includes the row, or -1.
 * A naive sum is the counted tokens, plus tooMany, minus tooFew.
 * @typedef {Record<'run' | 'caller' | 'spender' | 'input' | 'output' | 'tooMany' | 'tooFew' | 'unexplained' |
 *   'modelCalls' | 'requested' | 'executed' | 'cost' | 'unpriced', number[]>} Spend
 */

/**
 * @typedef {object} Change
 * @property {string} change
 * @property {string} rule
 * @property {string} level
 * @property {string} service
 * @property {string} agent
 * @property {string} tool
 * @property {string} before
 * @property {string} now
 */

/**
 * @typedef {object} Detail
 * @property {Problem[]} [problems] In descending severity.
 * @property {Chart} [chart]
 * @property {string[]} [doubts] Why a clean run is not trusted in an eval.
 */

/**
 * The findings of a run that share a service, a rule, a level, a fix and a change.
 * @typedef {object} Problem
 * @property {number} service
 * @property {number} rule
 * @property {number} level
 * @property {number} fix
 * @property {number} change
 * @property {number} count
 * @property {{span: string, message: string}[]} listed
 */

/**
 * Times are nanoseconds from the chart's start.
 * @typedef {object} Chart
 * @property {number} length
 * @property {number[]} guides
 * @property {{trace: string, hidden: number, hiddenOffenders: number, rows: Row[]}[]} lanes
 */

/**
 * @typedef {object} Row
 * @property {number} depth
 * @property {number} role
 * @property {number} name
 * @property {number} service
 * @property {string} [span] Set only for the subject of a finding.
 * @property {number} [level]
 * @property {[start: number, end: number]} [time]
 * @property {[input: number, output: number]} [tokens]
 * @property {boolean} [counted]
 * @property {boolean} [failed]
 * @property {{text: string, tone: string, level: number}[]} [notes]
 * @property {{start: number, end: number, overrun: number}[]} [excesses]
 * @property {number[]} [moments]
 */

const LEVELS = ['', 'info', 'warning', 'violation'];
const [INFO, WARNING, VIOLATION] = [1, 2, 3];
const VERDICTS = ['', 'clean', 'incomplete', 'faulty'];
const [NO_RUN, CLEAN, INCOMPLETE, FAULTY] = [0, 1, 2, 3];
const ROLES = ['span', 'step', 'agent', 'model', 'tool'];
const AGENT = 2;

/**
 * Decodes a template's text, which is base64 of gzipped JSON.
 * @param {Element} template
 * @returns {Promise<any>}
 */
function decodePayload(template) {
  const binary = atob(/** @type {HTMLTemplateElement} */ (template).content.textContent);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('gzip'))).json();
}

async function readIndex() {
  /** @type {Index} */
  const index = await decodePayload(getElement('index'));
  // These columns are delta-encoded.
  for (const runs of [index.findings.run, index.spend.run]) {
    for (let row = 1; row < runs.length; row++) runs[row] += runs[row - 1];
  }
  return index;
}

/** @type {Promise<string[]> | undefined} */
let pendingFindingIds;

/** @param {Index} index */
async function loadFindingIds(index) {
  pendingFindingIds ??= decodePayload(getElement('finding-ids'));
  index.findingIds = await pendingFindingIds;
}

/** @type {{blockIndex: number, details: Promise<Detail[]>} | undefined} */
let lastBlock;

/**
 * Decodes the block that holds a run's detail.
 * @param {Index} index
 * @param {number} run
 * @returns {Promise<Detail>}
 */
async function readDetail(index, run) {
  const blockIndex = Math.floor(run / index.blockSize);
  if (lastBlock?.blockIndex !== blockIndex) lastBlock = { blockIndex, details: decodePayload(document.querySelectorAll('template.details')[blockIndex]) };
  return (await lastBlock.details)[run % index.blockSize];
}
