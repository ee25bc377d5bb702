"""Exact likelihoods and decoding that replays, under pinned studies. torch is imported only when weights load."""

from lmscore.api import freeze, merge, plan, report, run, verify
from lmscore.engine.calls import Score
from lmscore.model import Model, Response, load
from lmscore.runner.planning import Frozen
from lmscore.runner.protocol import Replay
from lmscore.runner.results import Sealed, Verified

__all__ = [
    "Frozen",
    "Model",
    "Replay",
    "Response",
    "Score",
    "Sealed",
    "Verified",
    "freeze",
    "load",
    "merge",
    "plan",
    "report",
    "run",
    "verify",
]
