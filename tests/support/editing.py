"""Changing the fields of a `trial.toml` in place."""

import tomli_w

from lmtrial.tasks.trialfile import trial_fields


def edit_trial(folder, change):
    fields = trial_fields((folder / "trial.toml").read_text("utf-8"))
    change(fields)
    (folder / "trial.toml").write_text(tomli_w.dumps(fields), "utf-8")
