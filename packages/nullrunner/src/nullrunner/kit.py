"""All that a sibling package may use, beyond the public interface. It changes only with the minor version."""

# ruff: noqa: F401
from nullrunner.audit.figures import check_steps, read_figures, step_names
from nullrunner.audit.pinned import load_tool
from nullrunner.formats.outcome_v1 import DISQUALIFIED, PASS, SMALL_N, Outcome, decide
from nullrunner.formats.plan_v1 import PartOf, read_plan
from nullrunner.formats.settings_v1 import TOOL_SHA256
from nullrunner.items.limits import MAX_ITEMS, MAX_POSITIONS
from nullrunner.stats.picks import Picks, pick_options
from nullrunner.views import phrases
