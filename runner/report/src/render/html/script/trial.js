// One trial, with why it failed first.

import { cellOf, detailsOf, marksOf, run } from "./data.js";
import { badge, command, counted, dollars, folded, html, mark, plain, quiet, quoted, record } from "./elements.js";
import { diff, entry, showOutput, showSaid, showSent } from "./transcript.js";

/** @type {(title: string, parts: import("./elements.js").Child[]) => import("./elements.js").Child} */
const titled = (title, parts) => parts.some(Boolean) && html("div", {}, html("h3", {}, title), ...parts);

/**
 * A check is named by what it expected, since a key such as `not` says nothing alone.
 * @param {[string, string[]]} check
 */
function showCheck([status, [key, expected, actual, remarks, criteria]]) {
  // A check on a file words its finding to follow "expected …, got".
  const found = /^(it|one)$/.test(actual) ? "it is there" : actual;
  const aside = [key !== "not" && key, remarks].filter(Boolean).join(", ");
  return html("div", { class: "check" },
    html("p", {}, badge(status), `Expected ${expected.replace(/^not (.*?) to /, "$1 not to ")} `, html("small", { class: "quiet" }, aside)),
    entry("found", showOutput(found)), criteria && entry("judged", plain(criteria)));
}

/** @param {import("./data.js").Details} details */
function showChecks({ checks = [], unlisted }) {
  const { passed = [], others = [] } = Object.groupBy(checks, ([status]) => status === "pass" ? "passed" : "others");
  return [
    ...others.map(showCheck),
    passed.length > 0 && folded(`${counted(passed.length, "check")} passed`, ...passed.map(showCheck)),
    Boolean(unlisted) && quiet(`${counted(unlisted ?? 0, "check")} passed, not listed here.`),
  ];
}

/** @param {import("./data.js").Trial} trial */
export function showTrial(trial) {
  const details = detailsOf(trial);
  const { attempts = [], checks = [], said = [], changes = [], network = [], sent = [] } = details;
  const [input, output, cost] = trial.usage;
  const [file, harness, version, sandbox, sampledIn] = JSON.parse(run.origins[trial.origin]);
  const cell = cellOf(trial);
  const show = `proofmark show ${run.id} ${quoted(trial.id)}`;
  const facts = [`${(trial.ms / 1000).toFixed(2)} s`, input === null ? "tokens unknown" : `${input} tokens in, ${output} out`,
    cost !== null && dollars(cost) + (run.recorded ? " as recorded" : ""), trial.attempt > 1 && `attempt ${trial.attempt}`, trial.scores];
  const origin = [`${file}:${trial.line}`, `harness ${harness}`, version && `runtime ${version}`, sandbox && `sandbox ${sandbox}`,
    sampledIn && `answered in run ${sampledIn}`, trial.tags.length > 0 && `tags: ${trial.tags.join(", ")}`];
  return html("section", { class: "trial" },
    html("h2", {}, badge(trial.status), ` ${run.setups[trial.setup]} #${trial.repeat} `, ...marksOf(cell).map(mark)),
    quiet(facts.filter(Boolean).join(" · ")),
    trial.reason && html("pre", { class: "reason" }, trial.reason),
    cell.probe ? html("p", {}, badge(cell.probe.verdict), !trial.reason && cell.probe.reason) : run.probes && quiet(`This is the control ${trial.name}.`),
    details.cut && html("p", { class: "note" }, "This is cut short. The command below prints it whole."),
    command(details.cut ? `${show} --full` : show),
    titled("Checks", checks.length || details.unlisted ? showChecks(details) : []),
    titled("Earlier attempts", attempts.map(([status, [number, reason]]) => html("div", {}, html("p", {}, badge(status), `Attempt ${number}`), plain(reason)))),
    titled("Diff", changes.map(([change, [path, lines]]) => entry(change, html("b", {}, path), lines && diff(lines)))),
    titled("Network", network.map(showSaid)),
    titled("Transcript", said.map(showSaid)),
    titled("Sent to the model", sent.length ? sent.map((own) => showSent(own, show))
      : [details.cut ? command(`${show} --request 1`) : quiet("No request to a model was seen.")]),
    titled("History", [cell.record && html("p", {}, "This case ", record(cell.record)),
      !run.probes && command(`proofmark history --case ${quoted(cell.row.path)}`)]),
    titled("Provenance", [quiet(origin.filter(Boolean).join(" · "))]));
}
