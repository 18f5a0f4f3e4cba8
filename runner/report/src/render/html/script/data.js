// Reads the data that stands beside the script, and groups its trials into rows and cells.

/**
 * @typedef {{heading?: string, paragraph?: string, alert?: string, list?: string[], header?: string[], rows?: string[][]}} Block
 * @typedef {{low: number, high: number}} Interval
 * @typedef {{trials: number, total: number | null, at_least?: number}} Spread
 * @typedef {{cases: number, judged: number, not_judged: number, pass_rate: number | null, interval: Interval | null,
 *   totals: Record<string, number>, cost_usd: Spread,
 *   scores: Record<string, {mean: number, interval: Interval | null, cases: number}>}} Figures
 * @typedef {{verdict: string, varying: boolean, reason: string, trials: string[], before: string | null, worse: boolean}} Probe
 * @typedef {{verdict: string, headline: string, reasons: string[], blocks: Block[], counts: [string, number][],
 *   removed: string[], pooled: number}} Gate
 * @typedef {{id: string, command: string, started: string, version: string, head: string, sealed: boolean,
 *   planned: number, begun: number, totals: Record<string, number>, caveat: string | null, notes: string[],
 *   setups: string[], origins: string[], statistics: Figures[], details: Block[], gate: Gate | null,
 *   probes: {compared: boolean, unmeasured: string | null, cells: Probe[]} | null, experiment: {verdict: string, blocks: Block[]} | null,
 *   warnings: Block[], recorded: boolean, provenance: string[][], connections: [string[], number[]][]}} Run
 * @typedef {{change?: string, fails?: boolean, flaky?: boolean, record?: [string, number, number]}} Standing
 * @typedef {{index: number, id: string, suite: string, name: string, setup: number, repeat: number, attempt: number,
 *   status: string, reason: string, ms: number, usage: (number | null)[], tags: string[], scores: string,
 *   origin: number, line: number, standing: Standing | null}} Trial
 * @typedef {Standing & {trials: Trial[], row: Row, probe?: Probe}} Cell One case on one setup.
 * @typedef {{label: string, path: string, tags: string[], cells: Map<number, Cell>}} Row
 * @typedef {[string, string[]][]} Entries
 * @typedef {[number, string | null, (number | null)[]]} Sent
 * @typedef {{attempts?: Entries, checks?: Entries, said?: Entries, changes?: Entries, network?: Entries,
 *   sent?: Sent[], unlisted?: number, cut: boolean}} Details
 */

const textOf = (/** @type {string} */ id) => document.getElementById(id)?.textContent ?? "";
const linesOf = (/** @type {string} */ id) => textOf(id).split("\n").filter(Boolean);

/** @type {Run} */
export const run = JSON.parse(textOf("run"));
/** @type {Trial[]} */
export const trials = linesOf("trials").map((text) => {
  const [index, [id, suite, name], setup, repeat, attempt, status, reason, ms, usage, tags, scores, [origin, line], standing] = JSON.parse(text);
  return { index, id, suite, name, setup, repeat, attempt, status, reason, ms, usage, tags, scores, origin, line, standing };
}).sort((a, b) => a.index - b.index);
export const byId = new Map(trials.map((trial) => [trial.id, trial]));
/** @type {Map<Trial, Cell>} */
const cellsByTrial = new Map();
export const cellOf = (/** @type {Trial} */ trial) => /** @type {Cell} */ (cellsByTrial.get(trial));
export const rows = gatherRows();
export const cells = rows.flatMap((row) => [...row.cells.values()]);
/** @type {Map<number, string> | undefined} */
let detailsByTrial;

function gatherRows() {
  const manySuites = trials.some((trial) => trial.suite !== trials[0].suite);
  const probeOf = new Map(run.probes?.cells.map((probe) => [probe.trials[0], probe]));
  /** @type {Map<string, Row>} */
  const found = new Map();
  for (const trial of trials) {
    const path = `${trial.suite}/${trial.name}`;
    const row = found.get(path) ?? { label: manySuites ? path : trial.name, path, tags: trial.tags, cells: new Map() };
    /** @type {Cell} */
    const cell = row.cells.get(trial.setup) ?? { trials: [], row, probe: probeOf.get(trial.id) };
    found.set(path, row);
    row.cells.set(trial.setup, Object.assign(cell, trial.standing));
    cell.trials.push(trial);
    cellsByTrial.set(trial, cell);
  }
  // A probe's control is reached from the probe.
  return [...found.values()].filter((row) => !run.probes || [...row.cells.values()].some((cell) => cell.probe));
}

const hasFailed = (/** @type {Trial} */ trial) => trial.status === "fail" || trial.status === "timeout";
const hasPassed = (/** @type {Trial} */ trial) => trial.status === "pass";

/** The trial that best shows what went wrong in a cell. */
export const worstOf = (/** @type {Cell} */ { trials: own }) => own.find(hasFailed) ?? own.find((trial) => !hasPassed(trial)) ?? own[0];
export const isTroubled = (/** @type {Cell} */ cell) => cell.probe ? cell.probe.verdict !== "holds" : !cell.trials.every(hasPassed);

/** What there is to say of a cell beside its result. */
export function marksOf(/** @type {Cell} */ { trials: own, change, flaky, probe }) {
  const isFlaky = !probe && change !== "known_flake" && (flaky || (own.some(hasPassed) && own.some(hasFailed)));
  const isKnown = probe?.verdict === "violated" && probe.before === "violated";
  return [change, probe?.worse && "worse", isKnown && "known", isFlaky && "flaky", own.some((trial) => trial.attempt > 1) && "retried"]
    .filter((mark) => typeof mark === "string");
}

/** @type {(trial: Trial) => Details} */
export function detailsOf(trial) {
  detailsByTrial ??= new Map(linesOf("details").map((line) => [parseInt(line), line.slice(line.indexOf(" ") + 1)]));
  return JSON.parse(detailsByTrial.get(trial.index) ?? '{"cut":true}');
}

/** A system prompt or a set of tools, or null where the page had no room for it. */
export const promptAt = (/** @type {number | null} */ place) => place === null ? null : JSON.parse(linesOf("prompts")[place]);
