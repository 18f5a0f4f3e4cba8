// The totals, and the list of cases against setups with its filters.

import { amend, linked, view } from "./address.js";
import { cells, isTroubled, marksOf, rows, run, worstOf } from "./data.js";
import { SIGNS, button, filled, html, mark, record, select, spoken, table } from "./elements.js";

/** @typedef {import("./data.js").Cell} Listed */

const ROWS_AT_ONCE = 100;

const counts = run.probes
  ? ["holds", "violated", "inconclusive", "unsupported"].map((word) =>
    ({ word, count: run.probes?.cells.filter((probe) => probe.verdict === word).length ?? 0 }))
  : Object.entries(run.totals).map(([word, count]) => ({ word, count }));
const unbegun = run.planned - run.begun;
const allTags = [...new Set(rows.flatMap((row) => row.tags))].sort();

/** The words by which a cell is filtered. */
function wordsOf(/** @type {Listed} */ cell) {
  const words = [...(cell.probe ? [cell.probe.verdict] : cell.trials.map((trial) => trial.status)), ...marksOf(cell)];
  if (isTroubled(cell)) words.push("trouble");
  if (cell.change) words.push("changed");
  if (cell.change === "known_flake") words.push("flaky");
  return words;
}

const present = new Set(cells.flatMap(wordsOf));
/** @type {Record<string, string>} */
const NAMES = { changed: "Changed from the baseline", worse: "Worse than the baseline", known: "Known violation" };
export const search = html("input", { type: "search", placeholder: "Search cases, setups, reasons  ( / )", "aria-label": "Search" });
/** By their keys in the address. */
const filters = {
  q: search,
  result: select("Result", [["", "Any result"], ["trouble", "Did not pass"], ...(run.setups.length > 1 ? [["differs", "Setups disagree"]] : []),
    ...[...present].filter((word) => word !== "trouble").sort().map((word) => [word, NAMES[word] ?? spoken(word)])]),
  setup: select("Setup", [["", "Every setup"], ...run.setups.map((name, place) => [String(place), name])]),
  tag: select("Tag", [["", "Any tag"], ...allTags.map((tag) => [tag, tag])]),
};
const tally = html("p", { class: "quiet", role: "status" });
const matrix = html("div", { id: "matrix" });
export const caseList = html("section", {}, html("h2", {}, run.probes ? "Compatibility matrix" : "Cases"),
  html("div", { class: "bar" }, search, filters.result, run.setups.length > 1 && filters.setup, allTags.length > 0 && filters.tag), tally, matrix);

function showCell(/** @type {Listed | undefined} */ cell) {
  if (!cell) return "-";
  const { probe, trials: own } = cell;
  /** @type {(word: string, label: string, trial: import("./data.js").Trial) => HTMLElement} */
  const link = (word, label, trial) => linked(html("a", {
    class: `badge ${word}`, title: trial.reason, "aria-label": `${label}: ${trial.name} on ${run.setups[trial.setup]}`,
  }, `${SIGNS[word]} ${label}`), trial.id);
  const links = probe
    ? [link(probe.verdict, probe.verdict + (probe.varying ? " (varies)" : ""), worstOf(cell))]
    : [...Map.groupBy(own, (trial) => trial.status)].map(([status, same]) =>
      link(status, own.length > 1 ? `${same.length} ${status}` : status, same[0]));
  const marks = marksOf(cell).map((word) =>
    linked(html("a", {}, mark(word)), (word === "retried" && own.find((trial) => trial.attempt > 1) || worstOf(cell)).id));
  return html("span", {}, ...links, ...marks, own.length === 1 && own[0].scores && html("small", { class: "quiet" }, own[0].scores),
    Number(run.gate?.pooled) > 1 && cell.record && html("div", { class: "quiet" }, record(cell.record)));
}

/** @type {(cell: Listed, terms: string[]) => boolean} */
function mentions({ row, trials: own }, terms) {
  if (!terms.length) return true;
  const text = [row.path, run.setups[own[0].setup], ...own.flatMap((trial) => [trial.id, trial.reason])].join("\n").toLowerCase();
  return terms.every((term) => text.includes(term) || row.tags.some((tag) => tag.toLowerCase() === term));
}

function showMatrix(limit = ROWS_AT_ONCE) {
  const [result, tag] = [filters.result.value, filters.tag.value];
  const places = [...run.setups.keys()].filter((place) => ["", String(place)].includes(filters.setup.value));
  const terms = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const ranked = rows.flatMap((row) => {
    const own = places.flatMap((place) => row.cells.get(place) ?? []);
    const fits = (/** @type {Listed} */ cell) =>
      result === "differs" ? own.some((other) => isTroubled(other) !== isTroubled(cell)) : !result || wordsOf(cell).includes(result);
    if ((tag && !row.tags.includes(tag)) || !own.some((cell) => fits(cell) && mentions(cell, terms))) return [];
    const tests = [(/** @type {Listed} */ cell) => cell.fails || cell.probe?.worse, isTroubled, () => true];
    return [{ row, rank: tests.findIndex((test) => own.some(test)) }];
  }).sort((a, b) => a.rank - b.rank);
  const noun = run.probes ? "probe" : "case";
  tally.textContent = `${ranked.length} of ${rows.length} ${noun}s${unbegun ? ` that began. ${unbegun} of ${run.planned} planned trials never did.` : ""}`;
  matrix.replaceChildren(table([noun, ...places.map((place) => run.setups[place])], ranked.slice(0, limit).map(({ row }) => [
    html("span", {}, row.label, ...row.tags.map((own) => button(own, () => setFilters({ tag: own }), { class: "tag" }))),
    ...places.map((place) => showCell(row.cells.get(place))),
  ])));
  if (limit < ranked.length) {
    matrix.append(button(`Show more (${ranked.length - limit} left)`, () => {
      showMatrix(limit * 3);
      matrix.querySelectorAll("tbody tr")[limit].querySelector("a")?.focus();
    }));
  }
}

function applyFilters() {
  amend(Object.fromEntries(Object.entries(filters).map(([key, control]) => [key, [control.value]])));
  showMatrix();
}

/** Sets these filters, clears the others, and brings the list into view. */
export function setFilters(/** @type {Record<string, string>} */ values) {
  for (const [key, control] of Object.entries(filters)) control.value = values[key] ?? "";
  applyFilters();
  caseList.scrollIntoView();
}

/** The list is left alone if its filters are the same, so that it keeps its focus and its length. */
export function followFilters() {
  const stale = Object.entries(filters).filter(([key, control]) => control.value !== (view().get(key) ?? ""));
  for (const [key, control] of stale) control.value = view().get(key) ?? "";
  if (stale.length || !matrix.firstChild) showMatrix();
}

export function showTotals() {
  const tiles = counts.filter(({ count }) => count > 0).map(({ word, count }) =>
    filled(button("", () => setFilters({ result: filters.result.value === word ? "" : word }), { class: word }), {},
      [html("b", {}, String(count)), ` ${SIGNS[word]} ${word}`]));
  return html("div", { class: "totals" }, ...tiles,
    unbegun > 0 && html("span", { class: "cancelled" }, html("b", {}, String(unbegun)), unbegun === 1 ? " trial never began" : " trials never began"));
}

for (const control of Object.values(filters)) control.addEventListener("input", applyFilters);
