"""lm-eval's object for a task: with its data set, or with only the documents that are to be scored."""

import copy
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from custody import BadInput, CustodyError, RunFailed
from lmtrial.harness.catalogue import Catalogue, Config, Definition, tasks_in
from lmtrial.harness.library import described

Task = Any  # lm-eval's ConfigurableTask

_SPLIT_KEYS = ("training_split", "validation_split", "fewshot_split", "fewshot_config", "process_docs", "num_fewshot")


def imported_config(catalogue: Catalogue, definition: Definition) -> Config:
    """The config with its functions, which runs the task's Python files."""
    if definition.config.get("unsafe_code"):  # such a task was admitted by --allow-code, and its metric asks for this
        os.environ["HF_ALLOW_CODE_EVAL"] = "1"
    try:
        found = catalogue.find(definition.changed_by or definition.name, import_functions=True)
    except CustodyError:
        raise
    except Exception as error:  # a task's code may raise anything
        raise failure(definition.name, error) from error
    return copy.deepcopy(next(each.config for each in tasks_in(found) if each.name == definition.name))


def with_data(config: Config, *, shots: int | None, commit: str | None = None) -> Task:
    """As in lm-eval, a task that is defined with no shots keeps none."""
    from lm_eval.api.task import ConfigurableTask

    class Loading(ConfigurableTask):  # type: ignore[misc]
        def download(self, *arguments: Any, **options: Any) -> None:
            try:
                super().download(*arguments, **options)
            except ImportError:
                raise
            except Exception as error:  # those of the hub, its HTTP client and `datasets` share no class
                raise _out_of_reach(config, error) from error

    defined = config.get("num_fewshot")
    settings: Config = {"num_fewshot": defined or 0 if shots is None or defined == 0 else shots}
    if commit:
        settings["dataset_kwargs"] = (config.get("dataset_kwargs") or {}) | {"revision": commit}
    return Loading(config=config | settings)


def with_documents(config: Config, documents: Sequence[dict[str, Any]]) -> Task:
    """lm-eval learns a task's columns, and whether it has several targets, from the first document."""
    from lm_eval.api.task import ConfigurableTask

    class Documents(list[dict[str, Any]]):
        features = documents[0]

    settings = {"custom_dataset": lambda **_: {"test": Documents(documents)}, "test_split": "test"}
    return ConfigurableTask(config=config | dict.fromkeys(_SPLIT_KEYS) | settings)


def commit_of(task: Task) -> str | None:
    """`datasets` keeps a data set from the hub in a folder that is named by the commit."""
    if task.config.custom_dataset:
        return None
    folders = {Path(file["filename"]).parent.name for split in task.dataset.values() for file in split.cache_files}
    return next((name for name in folders if re.fullmatch(r"[0-9a-f]{40}", name)), None)


def failure(name: str, error: Exception) -> CustodyError:
    if missing := next((each for each in (error, error.__cause__) if isinstance(each, ImportError)), None):
        return BadInput(f"{name} needs a package that is not installed. {described(missing)}")
    if isinstance(error, CustodyError):
        return type(error)(f"{name}: {error}")
    return RunFailed(f"lm-eval cannot build {name}. {described(error)}")


def _out_of_reach(config: Config, error: Exception) -> RunFailed:
    path = config.get("dataset_path")
    heading = f"cannot load {path or 'the data set'}, the data of {config['task']}"
    if " gated " in str(error):  # `datasets` has one class for a gated data set and a missing one
        return RunFailed(
            f"{heading}: it is gated. Accept its terms at https://huggingface.co/datasets/{path}, and log in with "
            "`hf auth login`."
        )
    if isinstance(error, ConnectionError):
        return RunFailed(
            f"{heading}: the hub is out of reach, and the cache has no copy. Check the network and HF_HUB_OFFLINE; or "
            "run this where the hub can be reached, and copy the trial's folder."
        )
    return RunFailed(f"{heading}. {described(error)}")
