"""The code that a trial pins: all that can change its numbers, and no more."""

from dataclasses import dataclass

from custody.kit.code import Code
from lmtrial.core.records import TrialPlan
from lmtrial.core.trial import SURFACE, Trial

_ALWAYS = ("custody", "lmscore", "benchfile", "lmtrial")


@dataclass(frozen=True)
class TrialCode:
    """The surface picker's code is pinned apart. It acts only through its picks, which a claim on them includes.

    So a new task with that control leaves the other claims as they were.
    """

    main: Code
    picker: Code | None

    @property
    def digests(self) -> tuple[str, str | None]:
        return self.main.sha256, self.picker.sha256 if self.picker else None

    def is_that_of(self, plan: TrialPlan) -> bool:
        return self.digests == (plan.code_sha256, plan.picker_code_sha256)

    def require_unchanged(self) -> None:
        for code in filter(None, [self.main, self.picker]):
            code.source.check()


def trial_packages(trial: Trial) -> tuple[str, ...]:
    return (*_ALWAYS, *_picker_packages(trial))


def trial_code(trial: Trial) -> TrialCode:
    picker = _picker_packages(trial)
    return TrialCode(Code.take(*_ALWAYS), Code.take(*picker) if picker else None)


def _picker_packages(trial: Trial) -> tuple[str, ...]:
    return ("nullrunner",) if any(SURFACE in task.controls for task in trial.tasks.values()) else ()
