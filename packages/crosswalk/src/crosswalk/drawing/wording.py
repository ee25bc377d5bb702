"""Sentences that the page, the figure and the terminal share, and that nothing stores."""

import datetime
import textwrap

from crosswalk.formats.grid_v1 import ShownDeviation
from crosswalk.formats.records_v1 import ArmStep
from crosswalk.formats.sentences_v1 import GENERATED as GENERATED

BORDERLINE_NOTE = "BORDERLINE: the adjusted p is at least 0.025 and below 0.1."
FEW_QUESTIONS = "With fewer than 700 questions, a PASS establishes nothing."
STANDINGS = {
    "locked": "the lock, its gates, the data pins and the tool's pin all held",
    "pinned": "the data pins held, but the run lacked a lock or the pinned tool",
    "exploratory": "the data was not held to its pins",
}


def day(date: datetime.date) -> str:
    return f"{date:%B} {date.day}, {date.year}"


def figures(step: ArmStep) -> list[str]:
    """Two short sentences, of whichever figures the report gave."""
    cell = step.worst_cell
    if cell is None:
        return []
    first = [step.n and f"n = {step.n:,}", cell.astar and f"A* = {cell.astar:.3f}", f"adjusted p = {cell.adj_p:.4f}"]
    second = [f"Worst cell: {cell.probe} in {cell.stratum}."] if cell.probe else []
    return [", ".join(part for part in first if part) + ".", *second]


def gist(deviation: ShownDeviation) -> str:
    return textwrap.shorten(deviation.note, 200, placeholder=" …")
