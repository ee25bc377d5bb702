"""Our own engine for the pooled, paired and grouped tests: from items to nulltest's report fields."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from custody import BadInput
from nullrunner.formats.outcome_v1 import NOT_SCORABLE, verdict_of
from nullrunner.formats.settings_v1 import AuditSettings
from nullrunner.stats.blocks import in_order, plan_blocks
from nullrunner.stats.cells import PairedCells, RankedCells
from nullrunner.stats.choice_rules import ChoiceRules
from nullrunner.stats.features import lay_out
from nullrunner.stats.kernel import Array
from nullrunner.stats.minp import Corrected, correct, permutations_needed
from nullrunner.stats.permute import Partition, deal_folds, permutations
from nullrunner.stats.probes import FITTED, PROBES
from nullrunner.tables.items import Items, members, one_key_each, paired
from nullrunner.tables.limits import MAX_PERMUTATIONS, MAX_STATISTICS

MIN_CELL = 12

Progress = Callable[[int, int], None]
CellName = tuple[str, str]  # probe, stratum


def evaluate(
    items: Items, options: AuditSettings, *, jobs: int | None = None, progress: Progress | None = None
) -> dict[str, Any]:
    if options.test == "paired":
        every, items = items, paired(items)
        counts = {"n_pairs": len(items) // 2, "n_dropped_groups": len(set(every.groups or ())) - len(items) // 2}
    else:
        counts = {"n_groups": len(set(items.groups or ()))} if options.test == "grouped" else {}
    strata = dict(sorted(members(items.strata).items()))
    rates = {name: sum(items.labels[index] for index in each) / len(each) for name, each in strata.items()}
    return {
        **counts,
        "n": len(items),
        "n_fake": sum(items.labels),
        "n_real": len(items) - sum(items.labels),
        "strata": list(strata),
        "label_rate_by_stratum": {name: round(rate, 3) for name, rate in rates.items()},
        "n_perm_requested": options.n_perm,
        "alpha": options.alpha,
        **_test(items, options, list(strata.values()), jobs, progress),
    }


def _test(
    items: Items, options: AuditSettings, strata: list[list[int]], jobs: int | None, progress: Progress | None
) -> dict[str, Any]:
    pooled = options.test == "pooled"
    units = [[index] for index in range(len(items))] if pooled else list(members(items.groups or ()).values())
    within = strata if pooled else units
    if not any(len({items.labels[index] for index in each}) == 2 for each in within):
        return _report({}, {}, 0, options)
    folds = deal_folds(Partition.of(units), options.seed)
    features = {name: lay_out(probe, items.texts, folds) for name, probe in FITTED.items()}
    cells = PairedCells(items) if options.test == "paired" else RankedCells(items, folds)
    rules = ChoiceRules(items, units) if options.test == "grouped" and one_key_each(items) else None

    def statistics(labels: Array) -> Array:
        fitted = {name: each.scores(labels) for name, each in features.items()}
        return np.vstack([family.statistics(labels, fitted) for family in (cells, rules) if family])

    labels = np.array(items.labels, np.uint8)
    observed = statistics(labels.reshape(-1, 1))[:, 0]
    scorable = np.flatnonzero(~np.isnan(observed))  # the family's cells, and then the rules
    names = [(probe, stratum) for probe in PROBES for stratum in cells.sizes]
    family = [names[row] for row in scorable if row < len(names)]
    n_perm = permutations_needed(len(family), options.n_perm, options.alpha) if family else 0
    # With many positions the rules are the larger family, and go on along the same stream of permutations.
    total = permutations_needed(len(rules.names), max(n_perm, options.n_perm), options.alpha) if rules else n_perm
    _require_room(len(scorable), total)

    sizes, jobs = plan_blocks(len(items), total, jobs)
    blocks = permutations(labels, Partition.of(within), sizes, seed=options.seed, swap=options.test == "paired")
    permuted, done = np.empty((len(scorable), total)), 0
    for block in in_order(statistics, blocks, jobs):
        permuted[:, done : done + block.shape[1]] = block[scorable]
        done += block.shape[1]
        if progress:
            progress(done, total)

    observed, split = observed[scorable], len(family)
    corrected = dict(zip(family, correct(observed[:split], permuted[:split, :n_perm]), strict=True))
    report = _report(corrected, cells.sizes, n_perm, options)
    if rules:
        found = correct(observed[split:], permuted[split:])
        report["choice_rules"] = rules.report(found, n_perm=total, alpha=options.alpha)
    return report


def _report(
    family: Mapping[CellName, Corrected], sizes: Mapping[str, int], n_perm: int, options: AuditSettings
) -> dict[str, Any]:
    n, astar = ("n_pairs", "astar_pair") if options.test == "paired" else ("n", "astar")
    nulls: dict[str, Any] = {probe: {"per_stratum": {}} for probe in PROBES}
    for (probe, stratum), cell in family.items():
        nulls[probe]["per_stratum"][stratum] = {
            n: sizes[stratum],
            astar: round(cell.observed, 3),
            "threshold": None if cell.threshold is None else round(cell.threshold, 3),
            "raw_p": round(cell.raw_p, 4),
            "adj_p": round(cell.adj_p, 4),
            "separates": cell.adj_p < options.alpha,
            "underpowered": sizes[stratum] < MIN_CELL,
        }
    fields = (n, astar, "raw_p", "adj_p", "threshold", "underpowered")
    report = {
        "verdict": NOT_SCORABLE,
        "worst_cell": dict.fromkeys(("null", "stratum", *fields)),
        "family_size": len(family),
        "n_perm": n_perm,
        "n_separating_cells": sum(cell.adj_p < options.alpha for cell in family.values()),
        "nulls": nulls,
    }
    if options.test == "grouped":
        report["choice_rules"] = None
    if family:

        def rank(name: CellName) -> tuple[float, float, float]:
            cell = family[name]
            return cell.adj_p, -(cell.observed - 0.5) * math.sqrt(sizes[name[1]]), -cell.observed

        probe, stratum = min(family, key=rank)
        worst = nulls[probe]["per_stratum"][stratum]
        report["worst_cell"] = {"null": probe, "stratum": stratum, **{field: worst[field] for field in fields}}
        report["verdict"], report["borderline"] = verdict_of(worst["adj_p"], options.alpha)
    return report


def _require_room(cells: int, total: int) -> None:
    if total > MAX_PERMUTATIONS or cells * total > MAX_STATISTICS:
        raise BadInput(
            f"{cells:,} cells would take {total:,} permutations. The limit is {MAX_PERMUTATIONS:,} permutations, and "
            f"{MAX_STATISTICS:,} for cells × permutations. Use fewer strata (--stratum-key), a larger --alpha "
            "or a smaller --n-perm."
        )
