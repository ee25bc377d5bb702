"""The surface-cue test and its controls: can probes with no model recover a benchmark's labels from its text?"""

from nullrunner.audit import cue_test, run
from nullrunner.pinned import fetch_tool
from nullrunner.selftests import selftest
from nullrunner.study import freeze
from nullrunner.verification import Verified, verify

__all__ = ["Verified", "cue_test", "fetch_tool", "freeze", "run", "selftest", "verify"]
