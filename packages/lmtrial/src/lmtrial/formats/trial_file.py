"""`trial.toml` as it is stored. It only ever gains optional keys, so it has one version, with the working keys."""

from typing import Literal

from lmtrial.core.trial import Trial

SCHEMA = "trial_v1"


class TrialFile(Trial, frozen=True, kw_only=True):
    """A trial, after the line that names its format."""

    schema: Literal["trial_v1"]
