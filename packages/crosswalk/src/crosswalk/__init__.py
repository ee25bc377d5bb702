"""HLE, GraphWalks and multiple-choice items for the cue test, and the four-box grid."""

from crosswalk.builders.build import Build, build_b1, build_b3
from crosswalk.builders.own_file import build_mc
from crosswalk.demonstration import Demo, demo
from crosswalk.drawing.page import Drawn, grid
from crosswalk.errors import NotRun
from crosswalk.pipeline.runner import Run, run
from crosswalk.pipeline.verification import Verified, verify
from crosswalk.prereg.code import freeze

__all__ = [
    "Build",
    "Demo",
    "Drawn",
    "NotRun",
    "Run",
    "Verified",
    "build_b1",
    "build_b3",
    "build_mc",
    "demo",
    "freeze",
    "grid",
    "run",
    "verify",
]
