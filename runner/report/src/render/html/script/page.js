// Puts the page together, with the answer first, and keeps it in step with its address.

import { amend, view } from "./address.js";
import { showAnswer } from "./answer.js";
import { caseList, followFilters, search, setFilters, showTotals } from "./cases.js";
import { run } from "./data.js";
import { dialog, followTrials } from "./dialog.js";
import { button, counted, dollars, filled, html, quiet, showBlock } from "./elements.js";
import { connections, costChart, costOf, passRates, provenance } from "./figures.js";

function followAddress() {
  document.documentElement.dataset.theme = view().get("theme") ?? "";
  followFilters();
  followTrials();
}

function switchTheme() {
  const theme = view().get("theme");
  const isDark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  amend({ theme: [isDark ? "light" : "dark"] });
  followAddress();
}

function showHeader() {
  const cost = costOf(run.statistics);
  const facts = [run.id, counted(run.planned, "trial"), `${run.started.slice(0, 16).replace("T", " ")} UTC`,
    cost && cost.sum > 0 && cost.bound + dollars(cost.sum) + (run.recorded ? " as recorded" : ""),
    ...["branch", "commit"].map((key) => run.provenance.find(([name]) => name === key)?.[1])];
  return html("header", {}, html("h1", {}, run.probes ? "Proofmark probes" : "Proofmark run"), button("Light or dark", switchTheme),
    html("div", {}, quiet(facts.filter(Boolean).join(" · ")), html("code", { class: "quiet" }, run.command)));
}

document.title = `Proofmark ${run.id}`;
filled(document.body, {}, [
  showHeader(),
  html("main", {},
    showAnswer((result) => setFilters({ result })),
    run.experiment && html("section", { class: `gate ${run.experiment.verdict}`, id: "variants" }, ...run.experiment.blocks.map(showBlock)),
    showTotals(),
    ...run.notes.map((note) => html("p", { class: "note" }, note)),
    run.warnings.length > 0 && html("section", {}, ...run.warnings.map(showBlock)),
    caseList,
    ...(run.probes ? [] : [passRates(), costChart()]),
    connections(),
    provenance()),
  dialog,
]);
addEventListener("popstate", followAddress);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || dialog.open || event.target === search) return;
  event.preventDefault();
  search.focus();
});
followAddress();
