"""The surface-cue test and its controls: can probes with no model recover a benchmark's labels from its text?"""

from nullrunner.audit.pinned import fetch_tool
from nullrunner.audit.running import cue_test, run
from nullrunner.audit.selftests import selftest
from nullrunner.audit.study import freeze
from nullrunner.audit.verification import Verified, verify

__all__ = ["Verified", "cue_test", "fetch_tool", "freeze", "run", "selftest", "verify"]
