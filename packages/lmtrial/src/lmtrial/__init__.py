"""Your own models, benchmarks and claims: from a raw file to a verdict that a reviewer checks with one command.

Each command is a function here, which prints nothing and returns what `--json` would print.
"""

from lmtrial.steps.demonstration import demo
from lmtrial.steps.drafting import init
from lmtrial.steps.fixing.labelling import label
from lmtrial.steps.fixing.locking import amend, lock
from lmtrial.steps.fixing.stamping import stamp
from lmtrial.steps.planning import plan
from lmtrial.steps.reporting import export, report
from lmtrial.steps.running import run
from lmtrial.steps.verification import verify

__all__ = ["amend", "demo", "export", "init", "label", "lock", "plan", "report", "run", "stamp", "verify"]
