"""The conditions under which lm-eval's code runs in this process."""

import contextlib
import functools
import importlib.metadata
import importlib.util
import io
import logging
import random
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from custody import BadInput

# The defaults of `lm_eval --seed`.
PYTHON_SEED, NUMPY_SEED, SHOTS_SEED = 0, 1234, 1234
OWN_DEFINITIONS = "lm_eval_tasks"  # in a trial's folder: its copies from --include-path


def tasks_folder() -> Path:
    """The folder of the definitions that come with lm-eval."""
    found = importlib.util.find_spec("lm_eval")
    if found is None or found.origin is None:
        raise BadInput("this needs lm-eval, which is not installed: install lmtrial's `lm-eval` extra")
    return Path(found.origin).resolve().parent / "tasks"


def installed_version() -> str:
    tasks_folder()
    return importlib.metadata.version("lm_eval")


@contextlib.contextmanager
def running_lm_eval() -> Iterator[None]:
    """Keep lm-eval's logs and prints off the terminal, and compile each of its templates only once."""
    tasks_folder()
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.ERROR)
        import datasets
        from lm_eval.utils import env

        if datasets.is_progress_bar_enabled():
            stack.callback(datasets.enable_progress_bars)
            datasets.disable_progress_bars()
        stack.callback(setattr, env, "from_string", env.from_string)
        env.from_string = functools.cache(env.from_string)
        yield


@contextlib.contextmanager
def keeping_random_state() -> Iterator[None]:
    """Some tasks shuffle their options with the global generators. These are put back as they were."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextlib.contextmanager
def default_seeds() -> Iterator[None]:
    with keeping_random_state():
        random.seed(PYTHON_SEED)
        np.random.seed(NUMPY_SEED)
        yield


def described(error: BaseException) -> str:
    """An exception of lm-eval's or of a task's own code, in one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
