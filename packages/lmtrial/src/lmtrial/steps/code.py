"""The code that a trial pins: all that can change its numbers, and no more."""

from custody.kit.code import Code
from lmtrial.core.trial import Trial


def trial_packages(trial: Trial) -> tuple[str, ...]:
    """nullrunner serves only the surface picker."""
    packages = ["custody", "lmscore", "benchfile", "lmtrial"]
    if any("surface" in task.controls for task in trial.tasks.values()):
        packages.append("nullrunner")
    return tuple(packages)


def trial_code(trial: Trial) -> Code:
    return Code.take(*trial_packages(trial))
