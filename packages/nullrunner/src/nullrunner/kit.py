"""All that a sibling package may use, beyond the public interface. It changes only with the minor version."""

# ruff: noqa: F401
from nullrunner.audit import pinned
from nullrunner.audit.controls import GROUPED_SHUFFLES, PLANTED_RUNS, PRIMARY, TOOL_EXPLAIN, planted_fraction
from nullrunner.audit.pinned import TOOL_SHA256
from nullrunner.audit.steps import COMMAND, REPORT
from nullrunner.audit.verification import read_plan
from nullrunner.formats import nulltest_report
from nullrunner.formats import outcome_v1 as outcome
from nullrunner.formats.outcome_v1 import (
    BORDERLINE,
    DISQUALIFIED,
    MEANING,
    NOT_SCORABLE,
    PAIRED_LABEL,
    PASS,
    POWER_CAVEAT,
    SMALL_N,
    WORDING,
    Outcome,
    decide,
    headline,
    verdict_of,
)
from nullrunner.formats.plan_v1 import PartOf
from nullrunner.formats.settings_v1 import Options
from nullrunner.tables.limits import MAX_BYTES, MAX_ITEMS, MAX_POSITIONS
from nullrunner.tables.reader import Row, Table, as_text, parse_table
from nullrunner.views import phrases
