// The run's rates, scores, cost, connections and provenance.

import { linked } from "./address.js";
import { run, trials } from "./data.js";
import { command, counted, dollars, folded, html, mark, percent, quiet, showBlock, svg, table } from "./elements.js";

const figure = (/** @type {number} */ value) => String(Number(value.toPrecision(4)));

/** What some setups cost, or the least that they did where a part is unknown. */
export function costOf(/** @type {import("./data.js").Figures[]} */ setups) {
  const spreads = setups.map((one) => one.cost_usd).filter((spread) => spread.trials > 0);
  const sum = spreads.reduce((all, spread) => all + (spread.total ?? spread.at_least ?? 0), 0);
  const isWhole = spreads.length > 0 && spreads.every((spread) => spread.total !== null);
  return isWhole || sum > 0 ? { sum, bound: isWhole ? "" : "at least " } : null;
}

function scoresTable() {
  const body = run.statistics.flatMap(({ scores }, setup) => Object.entries(scores).map(([name, { mean, interval, cases }]) =>
    [run.setups[setup], name, figure(mean), interval ? `${figure(interval.low)} to ${figure(interval.high)}` : "-", String(cases)]));
  return body.length > 0 && html("div", {}, html("h3", {}, "Scores"), table(["setup", "score", "mean", "95% interval", "cases"], body));
}

export function passRates() {
  const body = run.statistics.map((one, setup) => {
    const { pass_rate: rate, interval } = one;
    const cost = costOf([one]);
    return [
      run.setups[setup],
      html("b", {}, rate === null ? "-" : percent(rate)),
      interval && html("div", {},
        svg("svg", { class: "interval", "aria-hidden": "true" },
          svg("line", { class: "grid", x1: 0, x2: "100%", y1: 8, y2: 8 }),
          svg("line", { class: "range", "stroke-width": 6, x1: percent(interval.low), x2: percent(interval.high), y1: 8, y2: 8 }),
          svg("circle", { cx: percent(rate ?? 0), cy: 8, r: 5 })),
        html("small", { class: "quiet nowrap" }, `${percent(interval.low)} to ${percent(interval.high)}`)),
      String(one.cases), `${one.totals.pass}/${one.judged}`, String(one.not_judged), cost ? cost.bound + dollars(cost.sum) : "unknown",
    ];
  });
  return html("section", { id: "rates" }, html("h2", {}, "Pass rates"),
    table(["setup", "rate", "95% interval", "cases", "passed", "not judged", run.recorded ? "recorded cost" : "cost"], body),
    scoresTable(),
    run.details.length > 0 && folded("Repeats, tokens and time", ...run.details.map(showBlock)));
}

/** Its width is in percent and is never scaled, so its text keeps its size on a phone. */
export function costChart() {
  const points = run.statistics.flatMap((one, setup) => {
    const [{ pass_rate: rate, interval }, spent] = [one, costOf([one])];
    if (!spent || rate === null || !interval) return [];
    const cost = spent.sum / one.cost_usd.trials;
    return [{ cost, rate, interval, told: `${run.setups[setup]}: ${percent(rate)}, for ${spent.bound}${dollars(cost)} a trial` }];
  });
  if (!points.some((point) => point.cost > 0)) return null;
  const most = 1.15 * Math.max(...points.map((point) => point.cost));
  const x = (/** @type {number} */ cost) => `${14 + (84 * cost) / most}%`;
  const y = (/** @type {number} */ rate) => 170 - 156 * rate;
  const unknown = run.statistics.length - points.length;
  return html("section", {}, html("h2", {}, `${run.recorded ? "Recorded cost" : "Cost"} against pass rate`), html("div", { class: "pair" },
    svg("svg", { class: "chart", height: 212, role: "img", "aria-label": points.map(({ told }) => told).join("; ") },
      ...[0, 0.5, 1].flatMap((part) => [
        svg("line", { class: "grid", x1: x(0), x2: x(most), y1: y(part), y2: y(part) }),
        svg("text", { x: x(0), dx: -8, y: y(part) + 4, "text-anchor": "end" }, `${100 * part}%`),
        svg("text", { x: x(most * part), y: 190, "text-anchor": part === 1 ? "end" : "middle" }, dollars(most * part)),
      ]),
      svg("text", { x: x(most / 2), y: 208, "text-anchor": "middle" }, "mean cost of a trial"),
      ...points.map(({ cost, rate, interval, told }, place) => svg("g", {}, svg("title", {}, told),
        svg("line", { class: "range", "stroke-width": 3, x1: x(cost), x2: x(cost), y1: y(interval.low), y2: y(interval.high) }),
        svg("circle", { cx: x(cost), cy: y(rate), r: 9 }),
        svg("text", { class: "number", x: x(cost), y: y(rate) + 4, "text-anchor": "middle" }, String(place + 1))))),
    html("ol", {}, ...points.map(({ told }) => html("li", {}, told)))),
  unknown > 0 && quiet(`Not shown, for want of a cost or a verdict: ${counted(unknown, "setup")}.`));
}

export function connections() {
  const body = run.connections.map(([[outcome, target], [count, index]]) => {
    const first = trials.find((trial) => trial.index === index);
    return [target, mark(outcome), String(count), first && linked(html("a", {}, `${first.suite}/${first.name}`), first.id)];
  });
  return body.length > 0 && html("section", { id: "network" }, html("h2", {}, "Network"), table(["host", "outcome", "times", "first in"], body));
}

export function provenance() {
  const facts = [...run.provenance, ["Proofmark", run.version], ["evidence", `${run.sealed ? "sealed" : "not sealed"}, head ${run.head}`]];
  return html("section", { id: "provenance" }, html("h2", {}, "Provenance"),
    html("dl", {}, ...facts.flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)])),
    !run.probes && quiet("To follow each case from run to run:"), !run.probes && command("proofmark history"));
}
