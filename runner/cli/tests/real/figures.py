"""Works out the figures of old/ and new/ from their trials, and holds the reported ones to them."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import special, stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import proportion_confint


def read(side):
    summary = json.loads(Path(side, "summary.json").read_text())
    cases = defaultdict(list)
    for trial in summary["trials"]:
        cases[trial["case"]].append(trial["status"] == "pass")
    return summary, np.array(list(cases.values()))


def same(reported, expected):
    np.testing.assert_allclose(reported, expected, rtol=1e-7, atol=1e-12)


(_, before), (summary, after) = read("old"), read("new")
cases, repeats = after.shape
figures = summary["statistics"][0]
passes = after.sum(axis=1)

same(figures["pass_rate"], after.mean())
interval = proportion_confint(after.mean(axis=1).sum(), cases, method="beta")
same([figures["interval"]["low"], figures["interval"]["high"]], interval)
assert figures["pass_at_k"][-1]["k"] == repeats
for row in figures["pass_at_k"]:
    ways = special.comb(repeats, row["k"])
    same(row["pass_at_k"], np.mean(1 - special.comb(repeats - passes, row["k"]) / ways))
    same(row["pass_all_k"], np.mean(special.comb(passes, row["k"]) / ways))
assert len(figures["flaky"]) == np.sum((passes > 0) & (passes < repeats))
times = [trial["duration_ms"] for trial in summary["trials"]]
same([figures["duration_ms"][f"p{n}"] for n in (50, 90, 99)], np.percentile(times, [50, 90, 99]))

if repeats == 1:
    worse, better = np.sum(before & ~after), np.sum(~before & after)
    assert worse > better
    chance = mcnemar([[0, worse], [better, 0]], exact=True).pvalue / 2
elif cases == 1:
    table = [[after.sum(), (~after).sum()], [before.sum(), (~before).sum()]]
    chance = stats.fisher_exact(table, alternative="less").pvalue
else:
    sums = [1.0]
    for total in before.sum(axis=1) + passes:
        sums = np.convolve(
            sums, stats.hypergeom.pmf(range(repeats + 1), 2 * repeats, total, repeats)
        )
    chance = sums[: after.sum() + 1].sum()
test = summary["gate"]["comparison"]["tests"][0]
same(test["p_value"], chance)
changes = np.append(after.mean(axis=1) - before.mean(axis=1), [-1, 1])
interval = stats.norm.interval(0.95, changes.mean(), stats.sem(changes, ddof=0))
same([test["interval"]["low"], test["interval"]["high"]], np.clip(interval, -1, 1))
print(json.dumps({"cases": cases}))
