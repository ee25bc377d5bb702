"""Our own engine for the pooled, paired and grouped tests: from items to nulltest's report fields."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from custody import BadInput
from nullrunner.formats.outcome_v1 import NOT_SCORABLE, verdict_of
from nullrunner.formats.settings_v1 import AuditSettings
from nullrunner.items.labelled import Items, members, one_key_each, paired
from nullrunner.items.limits import MAX_PERMUTATIONS, MAX_POSITIONS, MAX_STATISTICS
from nullrunner.stats.blocks import in_order, plan_blocks
from nullrunner.stats.cells import PairedCells, RankedCells
from nullrunner.stats.choice_rules import ChoiceRules
from nullrunner.stats.features import lay_out
from nullrunner.stats.kernel import Array
from nullrunner.stats.minp import Corrected, correct, permutations_needed
from nullrunner.stats.permute import Partition, deal_folds, permutations
from nullrunner.stats.probes import FITTED, PROBES

MIN_CELL = 12

Progress = Callable[[int, int], None]
CellName = tuple[str, str]  # probe, stratum


def evaluate(
    items: Items,
    options: AuditSettings,
    *,
    jobs: int | None = None,
    progress: Progress | None = None,
    ties_by_effect: bool = False,
) -> dict[str, Any]:
    """`ties_by_effect` picks a paired test's worst cell as the other tests do, and as release 1.0 did."""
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
        **_test(items, options, jobs, progress, by_name=options.test == "paired" and not ties_by_effect),
    }


def require_room(items: Items, options: AuditSettings) -> None:
    """Refuse what `evaluate` would, before any permutation. Cells are scored only if that many might not fit."""
    most = len(PROBES) * (len(set(items.strata)) + 1) + MAX_POSITIONS + len(PROBES)
    if not _fits(most, permutations_needed(most, options.n_perm, options.alpha)):
        items = paired(items) if options.test == "paired" else items
        if _can_be_permuted(items, options):
            _Family(items, options)


def _permuted_within(items: Items, options: AuditSettings) -> list[list[int]]:
    if options.test == "pooled":
        return [each for _, each in sorted(members(items.strata).items())]
    return list(members(items.groups or ()).values())


def _can_be_permuted(items: Items, options: AuditSettings) -> bool:
    return any(len({items.labels[index] for index in each}) == 2 for each in _permuted_within(items, options))


class _Family:
    """The cells that can be scored, then the choice rules, and the permutations that they need."""

    def __init__(self, items: Items, options: AuditSettings) -> None:
        self.within = _permuted_within(items, options)
        units = [[index] for index in range(len(items))] if options.test == "pooled" else self.within
        folds = deal_folds(Partition.of(units), options.seed)
        self._features = {name: lay_out(probe, items.texts, folds) for name, probe in FITTED.items()}
        self.cells = PairedCells(items) if options.test == "paired" else RankedCells(items, folds)
        self.rules = ChoiceRules(items, units) if options.test == "grouped" and one_key_each(items) else None

        self.labels = np.array(items.labels, np.uint8)
        observed = self.statistics(self.labels.reshape(-1, 1))[:, 0]
        self.scorable = np.flatnonzero(~np.isnan(observed))
        self.observed = observed[self.scorable]
        names = [(probe, stratum) for probe in PROBES for stratum in self.cells.sizes]
        self.names = [names[row] for row in self.scorable if row < len(names)]
        self.n_perm = permutations_needed(len(self.names), options.n_perm, options.alpha) if self.names else 0
        self.total = self.n_perm
        if self.rules:  # with many positions they are the larger family, and go on along the same permutations
            self.total = permutations_needed(len(self.rules.names), max(self.n_perm, options.n_perm), options.alpha)
        if not _fits(len(self.scorable), self.total):
            raise BadInput(
                f"{len(self.scorable):,} cells would take {self.total:,} permutations. The limit is "
                f"{MAX_PERMUTATIONS:,} permutations, and {MAX_STATISTICS:,} for cells × permutations. "
                "Use fewer strata (--stratum-key), a larger --alpha or a smaller --n-perm."
            )

    def statistics(self, labels: Array) -> Array:
        fitted = {name: each.scores(labels) for name, each in self._features.items()}
        return np.vstack([each.statistics(labels, fitted) for each in (self.cells, self.rules) if each])


def _test(
    items: Items, options: AuditSettings, jobs: int | None, progress: Progress | None, by_name: bool
) -> dict[str, Any]:
    if not _can_be_permuted(items, options):
        return _report({}, {}, 0, options, by_name)
    family = _Family(items, options)
    total, n_perm, observed, split = family.total, family.n_perm, family.observed, len(family.names)
    sizes, jobs = plan_blocks(len(items), total, jobs)
    swap = options.test == "paired"
    blocks = permutations(family.labels, Partition.of(family.within), sizes, seed=options.seed, swap=swap)
    permuted, done = np.empty((len(observed), total)), 0
    for block in in_order(family.statistics, blocks, jobs):
        permuted[:, done : done + block.shape[1]] = block[family.scorable]
        done += block.shape[1]
        if progress:
            progress(done, total)

    corrected = dict(zip(family.names, correct(observed[:split], permuted[:split, :n_perm]), strict=True))
    report = _report(corrected, family.cells.sizes, n_perm, options, by_name)
    if family.rules:
        found = correct(observed[split:], permuted[split:])
        report["choice_rules"] = family.rules.report(found, n_perm=total, alpha=options.alpha)
    return report


def _report(
    family: Mapping[CellName, Corrected], sizes: Mapping[str, int], n_perm: int, options: AuditSettings, by_name: bool
) -> dict[str, Any]:
    """`by_name` breaks a tie for the worst cell by probe and stratum alone, as nulltest_paired.py does."""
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

        def rank(name: CellName) -> tuple[Any, ...]:
            cell = family[name]
            if by_name:
                return cell.adj_p, name
            return cell.adj_p, -(cell.observed - 0.5) * math.sqrt(sizes[name[1]]), -cell.observed

        probe, stratum = min(family, key=rank)
        worst = nulls[probe]["per_stratum"][stratum]
        report["worst_cell"] = {"null": probe, "stratum": stratum, **{field: worst[field] for field in fields}}
        report["verdict"], report["borderline"] = verdict_of(worst["adj_p"], options.alpha)
    return report


def _fits(cells: int, total: int) -> bool:
    return total <= MAX_PERMUTATIONS and cells * total <= MAX_STATISTICS
