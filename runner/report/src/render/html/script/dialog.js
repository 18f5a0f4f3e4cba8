// Shows the trials that the address names, alone or side by side.

import { leave, view, visit } from "./address.js";
import { byId, cellOf, cells, run } from "./data.js";
import { button, command, copier, html, quoted, select } from "./elements.js";
import { showTrial } from "./trial.js";

/** @typedef {import("./data.js").Trial} Opened */

// The pickers outlive a choice, since a new one would forget what was being typed in it.
const pickers = [select("Trial", []), select("Beside", [])];
const title = html("h2", {});
const panes = html("div", { class: "panes", tabindex: 0 });
export const dialog = html("dialog", { "aria-label": "Trial" },
  html("div", { class: "top" }, title, copier("Copy link", () => location.href), button("Close", leave, { autofocus: "" }),
    html("div", { class: "bar" }, ...pickers)), panes);
/** @type {Opened[]} */
let offered = [];

/** The trials of the same case, with a probe's controls or a control's probes. */
function kinOf(/** @type {Opened} */ trial) {
  const row = [...cellOf(trial).row.cells.values()];
  const related = cellOf(trial).probe ? row : [...cells.filter((cell) => cell.probe?.trials.includes(trial.id)), ...row];
  return related.flatMap((cell) => cell.probe?.trials.flatMap((id) => byId.get(id) ?? []) ?? cell.trials);
}

function offer(/** @type {Opened[]} */ shown) {
  offered = [...new Set([...shown.flatMap(kinOf), ...shown])];
  const manyProbes = new Set(offered.filter((trial) => cellOf(trial).probe).map((trial) => trial.name)).size > 1;
  const options = () => offered.map((trial) => {
    const isControl = run.probes && !cellOf(trial).probe;
    const whose = isControl ? "control on " : manyProbes || (!run.probes && trial.name !== shown[0].name) ? `${trial.name} on ` : "";
    return html("option", { value: trial.id }, `${whose}${run.setups[trial.setup]} #${trial.repeat}: ${trial.status}`);
  });
  pickers[0].replaceChildren(...options());
  pickers[1].replaceChildren(html("option", { value: "" }, "Set beside…"), ...options());
}

const showMissing = (/** @type {string} */ id) => html("section", {},
  html("p", { class: "note", role: "alert" }, `This page has no trial ${id}. The link may be to another run.`),
  byId.size < run.begun && command(`proofmark show ${run.id} ${quoted(id)}`));

export function followTrials() {
  const ids = view().getAll("trial").slice(0, 2);
  if (!ids.length) {
    offered = [];
    return dialog.close();
  }
  const named = ids.map((id) => byId.get(id));
  const shown = named.filter((trial) => trial !== undefined);
  if (!shown.every((trial) => offered.includes(trial))) offer(shown);
  pickers.forEach((picker, place) => {
    picker.hidden = !shown.length || offered.length < 2;
    if (picker.value !== (shown[place]?.id ?? "")) picker.value = shown[place]?.id ?? "";
  });
  title.textContent = shown.length ? cellOf(shown[0]).row.label : "No such trial";
  panes.replaceChildren(html("div", { class: "pair" }, ...named.map((trial, place) => trial ? showTrial(trial) : showMissing(ids[place]))));
  if (!dialog.open) dialog.showModal();
  panes.scrollTop = 0;
}

for (const picker of pickers) picker.addEventListener("change", () => visit(pickers.map(({ value }) => value)));
// Escape closes by way of the address, as the button does.
dialog.addEventListener("close", () => {
  if (!dialog.open && view().has("trial")) leave();
});
