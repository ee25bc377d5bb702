"""A report in nulltest's fields, from either engine: reading its cells, checking it, and comparing two."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from nullrunner.formats.outcome_v1 import NOT_SCORABLE, VERDICTS, verdict_of
from nullrunner.stats.probes import PROBES

Report = Mapping[str, Any]

_SUMMARY = ("verdict", "borderline", "n", "family_size", "n_perm")
_CELL = ("n", "n_pairs", "astar", "astar_pair", "raw_p", "adj_p", "threshold", "underpowered")


@dataclass(frozen=True)
class ProbeCell:
    """In a paired test `n` counts pairs, and `astar` is that of the share of pairs won."""

    probe: str
    stratum: str
    n: int
    astar: float
    adj_p: float
    raw_p: float | None
    threshold: float | None
    separates: bool
    underpowered: bool


def cells(report: Report) -> list[ProbeCell]:
    """The family, with the worst cell first and the others by adjusted p."""
    worst = report.get("worst_cell") or {}
    found = [
        ProbeCell(
            probe,
            stratum,
            cell["n_pairs"] if "n_pairs" in cell else cell["n"],
            cell["astar_pair"] if "astar_pair" in cell else cell["astar"],
            cell["adj_p"],
            cell.get("raw_p"),
            cell.get("threshold"),
            bool(cell.get("separates")),
            bool(cell.get("underpowered")),
        )
        for probe, stratum, cell in _scored(report)
    ]
    return sorted(
        found,
        key=lambda cell: (
            (cell.probe, cell.stratum) != (worst.get("null"), worst.get("stratum")),
            cell.adj_p,
            -(cell.astar - 0.5) * math.sqrt(cell.n),
            (*PROBES, cell.probe).index(cell.probe),  # another version of the tool may have other probes
            cell.stratum,
        ),
    )


def summary(report: Report) -> dict[str, Any]:
    """The verdict numbers of O2, by name, so that no item text can come along."""
    worst = report.get("worst_cell") or {}
    return {
        **{field: report.get(field) for field in _SUMMARY},
        "worst_cell": {field: worst[field] for field in ("null", "stratum", *_CELL) if field in worst},
    }


def fault(report: Any, *, alpha: float) -> str | None:
    """Why this is not a report that agrees with itself, in words that quote none of it."""
    if not isinstance(report, dict) or report.get("verdict") not in VERDICTS:
        return "it has no verdict"
    try:
        family = cells(report)
        if report["verdict"] == NOT_SCORABLE:
            return "it is NOT_SCORABLE, and yet has scored cells" if family else None
        worst = report["worst_cell"]
        verdict, borderline = verdict_of(worst["adj_p"], alpha)
        if (report["verdict"], report.get("borderline", borderline)) != (verdict, borderline):
            return "its verdict does not follow from worst_cell.adj_p"
        if family and worst["adj_p"] != min(cell.adj_p for cell in family):
            return "worst_cell.adj_p is not the least of its cells"
        own = report["nulls"][worst["null"]]["per_stratum"][worst["stratum"]] if family else {}
        if any(worst[field] != own[field] for field in _CELL if field in worst and field in own):
            return "worst_cell differs from that cell under nulls"
        if family and report.get("family_size", len(family)) != len(family):
            return "family_size is not the number of its cells"
    except (AttributeError, KeyError, TypeError, ValueError):
        return "its worst_cell or its nulls are malformed"
    return None


def differences(ours: Report, theirs: Report) -> list[str]:
    """Every figure on which our engine and the pinned tool disagree, and every cell that only one of them scores."""
    first, second = _figures(ours), _figures(theirs)
    return [
        f"{place}: native {first.get(place)!r}, pinned {second.get(place)!r}"
        for place in {**first, **second}
        if first.get(place) != second.get(place) and (place.endswith("adj_p") or (place in first and place in second))
    ]


def _figures(report: Report) -> dict[str, Any]:
    if report["verdict"] == NOT_SCORABLE:
        return {"verdict": NOT_SCORABLE}
    worst = report["worst_cell"]
    return {
        **{field: report[field] for field in (*_SUMMARY, "n_separating_cells") if field in report},
        **{f"worst_cell.{field}": worst[field] for field in ("null", "stratum", *_CELL) if field in worst},
        **{
            f"nulls.{probe}.{stratum}.{field}": cell[field]
            for probe, stratum, cell in _scored(report)
            for field in (*_CELL, "separates")
            if field in cell
        },
    }


def _scored(report: Report) -> Iterator[tuple[str, str, Report]]:
    for probe, null in (report.get("nulls") or {}).items():
        for stratum, cell in null.get("per_stratum", {}).items():
            if cell and cell.get("adj_p") is not None:
                yield probe, stratum, cell
