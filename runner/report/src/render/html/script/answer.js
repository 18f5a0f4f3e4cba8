// What the page leads with: the verdict, what got worse, why, and the command to look closer.

import { linked } from "./address.js";
import { cells, isTroubled, marksOf, run, worstOf } from "./data.js";
import { badge, button, command, counted, folded, html, mark, quiet, quoted, record, showBlock, spoken } from "./elements.js";

/** @typedef {import("./data.js").Cell} Finding */

const FINDINGS_SHOWN = 4;
const WORSE = ["new_violation", "regressed", "new_failure"];
const GRAVEST_FIRST = ["fail", "timeout", "error", "cancelled", "unsupported", "pass"];

const isWorse = (/** @type {Finding} */ cell) => Boolean(cell.fails || cell.probe?.worse || WORSE.includes(cell.change ?? ""));
const gravity = (/** @type {Finding} */ cell) => (cell.fails ? 0 : 10) + GRAVEST_FIRST.indexOf(worstOf(cell).status);
const reasonOf = (/** @type {Finding} */ cell) => cell.probe?.reason ?? worstOf(cell).reason;

/** A test runner names what failed in its last lines. */
function ends(/** @type {string} */ reason) {
  const lines = reason.split("\n");
  return lines.length > 6 ? [...lines.slice(0, 2), "…", ...lines.slice(-3)].join("\n") : reason;
}

/** One case, with each setup on which it went wrong in the same way. */
function showFinding(/** @type {Finding[]} */ alike) {
  const [cell] = alike;
  const trial = worstOf(cell);
  const passed = cell.trials.filter(({ status }) => status === "pass").length;
  const link = linked(html("a", {}, cell.row.path), trial.id);
  const others = alike.length > 3 ? ` and ${alike.length - 3} more` : "";
  const made = html("li", { class: "finding" },
    html("p", {}, badge(cell.probe?.verdict ?? trial.status), link, " ", ...marksOf(cell).map(mark)),
    html("p", { class: "quiet" }, alike.slice(0, 3).map((own) => run.setups[own.trials[0].setup]).join(", ") + others,
      cell.probe?.before && ` · before: ${cell.probe.before}`,
      cell.record && " · ", cell.record && record(cell.record),
      !cell.probe && cell.trials.length > 1 && ` · ${passed} of ${cell.trials.length} now`),
    html("pre", { class: "reason" }, ends(reasonOf(cell))));
  made.addEventListener("click", ({ target }) => {
    if (target !== link && getSelection()?.isCollapsed) link.click();
  });
  return made;
}

/** @type {(found: Finding[], listAll: () => void) => import("./elements.js").Child[]} */
function showFindings(found, listAll) {
  if (!found.length) return [];
  const sorted = found.toSorted((a, b) => gravity(a) - gravity(b));
  const sameness = (/** @type {Finding} */ cell) =>
    JSON.stringify([cell.row.path, marksOf(cell), cell.record, cell.trials.map(({ status }) => status), reasonOf(cell)]);
  const groups = [...Map.groupBy(sorted, sameness).values()];
  const more = groups.slice(FINDINGS_SHOWN).flat().length;
  return [
    html("ul", { class: "findings" }, ...groups.slice(0, FINDINGS_SHOWN).map(showFinding)),
    more > 0 && html("p", {}, button(`List these and ${more} more`, listAll)),
    command(`proofmark show ${run.id} ${quoted(worstOf(sorted[0]).id)}`),
  ];
}

/** The verdict of a run that has no gate, and its tone. */
function ownVerdict() {
  if (run.probes) {
    const { compared, unmeasured, cells: probes } = run.probes;
    const count = (/** @type {string} */ word) => probes.filter((probe) => probe.verdict === word).length;
    const worse = probes.filter((probe) => probe.worse).length;
    const known = probes.filter((probe) => probe.verdict === "violated" && !probe.worse).length;
    const tone = run.sealed && count("holds") > 0 ? "pass" : "inconclusive";
    if (unmeasured) return [unmeasured, worse || (!compared && count("violated")) ? "fail" : "inconclusive"];
    if (compared) return [`${worse || "None"} worse than the baseline, ${counted(known, "known violation")}`, worse ? "fail" : tone];
    if (count("violated")) return [`${count("violated")} of ${counted(probes.length, "probe")} violated`, "fail"];
    return [`${count("holds")} of ${counted(probes.length, "probe")} held${run.sealed ? "" : " before the run ended"}`, tone];
  }
  const { pass, fail, timeout } = run.totals;
  const [failed, unjudged] = [fail + timeout, run.planned - pass - fail - timeout];
  const of = `of ${counted(run.planned, "trial")}`;
  if (failed) return [`${failed} ${of} failed${unjudged ? `, and ${unjudged} not judged` : ""}`, "fail"];
  return unjudged ? [`${unjudged} ${of} not judged`, "inconclusive"] : [`${pass} ${of} passed`, "pass"];
}

/** @param {(result: string) => void} choose Filters the list of cases. */
export function showAnswer(choose) {
  const { gate } = run;
  const [headline, tone] = gate ? [gate.headline, gate.verdict] : ownVerdict();
  const worse = cells.filter(isWorse);
  const troubled = cells.filter((cell) => isTroubled(cell) && cell.probe?.verdict !== "unsupported");
  const changes = gate?.counts.reduce((sum, [, count]) => sum + count, 0) ?? 0;
  const removed = new Map(gate?.counts).get("removed") ?? 0;
  const findings = worse.length
    ? showFindings(worse, () => choose(run.probes ? "worse" : "changed"))
    : showFindings(troubled, () => choose("trouble"));
  const isExcused = !worse.length && findings.length > 0 && tone === "pass";
  return html("section", { class: `gate ${tone}`, id: "answer" },
    html("h2", {}, headline),
    run.caveat && html("p", { class: "note" }, run.caveat),
    gate && gate.reasons.length > 0 && showBlock({ list: gate.reasons }),
    ...(isExcused ? [folded("What did not pass", ...findings)] : findings),
    changes > 0 && html("p", { class: "bar changes" }, `${counted(changes, "change")}:`, ...(gate?.counts ?? []).map(([change, count]) =>
      change === "removed" ? `${count} removed` : button(`${count} ${spoken(change)}`, () => choose(change), { class: change }))),
    gate && removed > 0 && folded("Removed cases", showBlock({ list: gate.removed }),
      removed > gate.removed.length && quiet(`and ${removed - gate.removed.length} more, in summary.json`)),
    gate && gate.blocks.length > 0 && folded("The comparison, and what differs from the baseline", ...gate.blocks.map(showBlock)));
}
