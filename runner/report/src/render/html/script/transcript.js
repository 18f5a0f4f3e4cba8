// What a model was sent, and what its agent said and did.

import { promptAt } from "./data.js";
import { command, counted, folded, html, plain, quiet } from "./elements.js";

const END_LINES = 10;

/** @type {(label: string, ...content: import("./elements.js").Child[]) => HTMLElement} */
export const entry = (label, ...content) => html("div", { class: `entry ${label}` }, html("span", {}, label), html("div", {}, ...content));

export const diff = (/** @type {string} */ text) => html("pre", { class: "diff" }, ...text.trimEnd().split("\n").map((line) =>
  html("span", { class: { "+": "plus", "-": "minus", "@": "quiet" }[line[0]] ?? "" }, line)));

/** @type {(sign: string, text: string) => HTMLElement} */
const signed = (sign, text) => diff(text.trimEnd().split("\n").map((line) => sign + line).join("\n"));

/** Runtimes name their arguments differently, so each is known by its name or its start. */
function showArgument(/** @type {string[]} */ [name, value]) {
  if (/^(patch|patch_?text|diff)$/i.test(name) || value.startsWith("*** Begin Patch")) return diff(value);
  if (/^(command|cmd)$/.test(name)) return html("pre", { class: "shell" }, value);
  if (/^old(_?(str|string|text))?$/i.test(name)) return signed("-", value);
  if (/^(new(_?(str|string|text))?|content|file_text)$/i.test(name)) return signed("+", value);
  return html("pre", {}, html("span", { class: "quiet" }, `${name}: `), value);
}

/** A path comes before what is done to it, and old text before new. */
const argumentRank = (/** @type {string[]} */ [name]) => /path|file$/i.test(name) ? 0 : /^(old|command|cmd)/.test(name) ? 1 : 2;

/** A long output shows its ends, since a command's verdict comes last. */
export function showOutput(/** @type {string} */ text) {
  const lines = text.trimEnd().split("\n");
  if (lines.length < 3 * END_LINES) return plain(text);
  const [head, middle, tail] = [lines.slice(0, END_LINES), lines.slice(END_LINES, -END_LINES), lines.slice(-END_LINES)];
  return html("div", {}, plain(head.join("\n")), folded("The lines between", plain(middle.join("\n"))), plain(tail.join("\n")));
}

/** @param {[string, string[]]} said */
export function showSaid([label, [text, ...rest]]) {
  if (label === "gap") return html("p", { class: "note" }, "The middle is left out.");
  if (label === "result" || label === "failed") return entry(label, showOutput(text), rest[0] && quiet(`exit code ${rest[0]}`));
  if (!rest.length) return entry(label, plain(text));
  const pairs = rest.flatMap((name, place) => place % 2 ? [] : [[name, rest[place + 1]]]);
  return entry(label, html("b", {}, text), ...pairs.sort((a, b) => argumentRank(a) - argumentRank(b)).map(showArgument));
}

/**
 * @param {import("./data.js").Sent} sent
 * @param {string} show The command that prints the trial.
 */
export function showSent([request, step, places], show) {
  /** @type {[string | null, [string[], unknown] | null]} */
  const [system, tools] = [promptAt(places[0]), promptAt(places[1])];
  return html("div", { class: "sent" }, step && html("b", {}, step),
    system ? folded(`System prompt, ${counted(system.length, "character")}`, plain(system))
      : quiet(system === null ? "This page had no room for the system prompt." : "No system prompt."),
    tools?.[0].length
      ? folded(`${counted(tools[0].length, "tool")}: ${tools[0].join(", ")}`,
        tools[1] ? plain(JSON.stringify(tools[1], null, 2)) : quiet("This page had no room for their definitions."))
      : quiet(tools ? "No tools." : "This page had no room for the tools."),
    command(`${show} --request ${request}`));
}
