// The parts that the page is built from. Text only ever becomes a text node.

/** @typedef {Node | string | false | null | undefined} Child */

/** @type {Record<string, string>} */
export const SIGNS = {
  pass: "✓", fail: "✗", timeout: "◷", error: "!", unsupported: "–", cancelled: "○",
  holds: "✓", violated: "✗", inconclusive: "?",
};

export const percent = (/** @type {number} */ rate) =>
  `${(100 * (rate > 0 && rate < 1 ? Math.min(Math.max(rate, 0.001), 0.999) : rate)).toFixed(1)}%`;
export const dollars = (/** @type {number} */ cost) => `$${Number(cost.toPrecision(3))}`;
export const spoken = (/** @type {string} */ word) => word.replace("_", " ");
/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
/** A word as a shell would take it. */
export const quoted = (/** @type {string} */ word) => /^\w[\w./#@:,+-]*$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

/**
 * @template {Element} E
 * @param {E} element
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * On a phone each row is stacked, so each cell carries its column's name.
 * @type {(header: string[], body: Child[][]) => HTMLElement}
 */
export const table = (header, body) => html("div", { class: "scroll" }, html("table", { class: "stacks" },
  html("thead", {}, html("tr", {}, ...header.map((name) => html("th", { scope: "col" }, name)))),
  html("tbody", {}, ...body.map(([first, ...rest]) => html("tr", {}, html("th", { scope: "row" }, first),
    ...rest.map((cell, place) => html("td", { "data-name": header[place + 1] }, cell)))))));

/** @type {(label: string, act: () => void, attributes?: Record<string, string>) => HTMLButtonElement} */
export function button(label, act, attributes = {}) {
  const made = html("button", attributes, label);
  made.addEventListener("click", act);
  return made;
}

/** @type {(label: string, options: string[][]) => HTMLSelectElement} */
export const select = (label, options) =>
  html("select", { "aria-label": label }, ...options.map(([value, text]) => html("option", { value }, text)));

/** @type {(title: string, ...children: Child[]) => HTMLElement} */
export const folded = (title, ...children) => html("details", {}, html("summary", {}, title), ...children);
export const badge = (/** @type {string} */ word) => html("span", { class: `badge ${word}` }, `${SIGNS[word]} ${word}`);
export const mark = (/** @type {string} */ word) => html("span", { class: `mark ${word}` }, spoken(word));
export const plain = (/** @type {string} */ text) => html("pre", {}, text.trimEnd());
export const quiet = (/** @type {string} */ text) => html("p", { class: "quiet" }, text);

/** @type {(label: string, text: () => string) => HTMLButtonElement} */
export function copier(label, text) {
  const made = button(label, async () => {
    try {
      await navigator.clipboard.writeText(text());
    } catch {
      // A page that is served without TLS has no clipboard.
      return void prompt("Copy this:", text());
    }
    made.textContent = "Copied";
    setTimeout(() => (made.textContent = label), 1500);
  });
  return made;
}

/** A command for the reader to run. */
export const command = (/** @type {string} */ line) => html("div", { class: "command" }, html("code", {}, line), copier("Copy", () => line));

/** A baseline's trials of a case, oldest first. */
export function record(/** @type {[string, number, number]} */ [marks, passed, judged]) {
  const words = [...marks].map((sign) => ({ ".": "pass", F: "fail" })[sign] ?? "cancelled");
  return html("span", { class: "record" }, judged ? `passed ${passed} of ${judged} before ` : "was not judged before ",
    marks.length > 1 && html("span", { "aria-hidden": "true" }, ...words.map((word) => html("span", { class: word }, SIGNS[word]))));
}

/** @param {import("./data.js").Block} block */
export function showBlock({ heading, paragraph, alert, list, header, rows: body }) {
  if (alert) return html("p", { class: "note" }, alert);
  if (header) return table(header, body ?? []);
  if (list) return html("ul", {}, ...list.map((item) => html("li", {}, item)));
  return heading ? html("h2", {}, heading) : html("p", {}, paragraph);
}
