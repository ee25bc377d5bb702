"""What carries a cue. This is in-sample and describes only: no verdict depends on it."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from nullrunner.formats import nulltest_report
from nullrunner.formats.settings_v1 import Test
from nullrunner.items.labelled import ALL, Items, members, paired
from nullrunner.stats.probes import FITTED, FIXED

EXPLAIN = "explain.json"
SHOWN = 8
SEEN_AT_LEAST = 3


def explanation(items: Items, report: nulltest_report.Report, *, test: Test) -> dict[str, Any]:
    return {"schema": "nullrunner_explain_v1", "cells": list(cue_tables(items, report, test=test))}


def cue_tables(items: Items, report: nulltest_report.Report, *, test: Test) -> Iterator[dict[str, Any]]:
    """One table for the worst cell, and one for each other cell that separates."""
    items = paired(items) if test == "paired" else items
    strata: dict[str, Sequence[int]] = {**members(items.strata)}
    if test == "paired":
        strata[ALL] = range(len(items))
    for place, cell in enumerate(nulltest_report.cells(report)):
        if place == 0 or cell.separates:
            inside = strata.get(cell.stratum, ())
            zeros, ones = ([items.texts[i] for i in inside if items.labels[i] == label] for label in (0, 1))
            table = {"null": cell.probe, "stratum": cell.stratum, "n_real": len(zeros), "n_fake": len(ones)}
            if cell.probe in FITTED:
                yield table | _extremes(FITTED[cell.probe], zeros, ones)
            elif cell.probe in FIXED and zeros and ones:
                medians = [round(statistics.median(map(FIXED[cell.probe], texts)), 3) for texts in (zeros, ones)]
                yield table | {"median_0": medians[0], "median_1": medians[1]}


def _extremes(probe: Callable[[str], list[str]], zeros: list[str], ones: list[str]) -> dict[str, Any]:
    c0, c1 = (Counter(feature for text in texts for feature in set(probe(text))) for texts in (zeros, ones))
    odds = {
        feature: round(math.log((c1[feature] + 0.5) / (len(ones) + 1) / ((c0[feature] + 0.5) / (len(zeros) + 1))), 9)
        for feature, seen in (c0 + c1).items()
        if seen >= SEEN_AT_LEAST
    }

    def towards(sign: int) -> list[dict[str, Any]]:
        leaning = sorted((-sign * value, feature) for feature, value in odds.items() if sign * value > 0)
        return [
            {"feature": feature, "log_odds": round(odds[feature], 3), "count_0": c0[feature], "count_1": c1[feature]}
            for _, feature in leaning[:SHOWN]
        ]

    return {"towards_0": towards(-1), "towards_1": towards(1)}
