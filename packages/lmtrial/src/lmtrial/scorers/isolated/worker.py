"""The program that the child process runs: `worker.py FILE FUNCTION`. It needs only the standard library.

It answers each line of JSON on its input with one on its output. The first says whether the file could be loaded.
"""

import importlib.util
import json
import os
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

_GRACE_SECONDS = 5  # the parent enforces the time limit. This ends a child whose parent was killed.


def main(file: str, function_name: str, seconds_to_load: str) -> None:
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # what the scorer reads or prints must not touch the replies
    os.dup2(2, 1)
    loaded: list[Callable[..., Any]] = []

    def answer(work: Callable[[], Any], seconds: float) -> None:
        signal.alarm(int(seconds) + _GRACE_SECONDS)
        try:
            reply = json.dumps({"value": work()}, default=_plain)
        except BaseException as error:  # sys.exit() in a scorer is a failure like any other
            reply = json.dumps({"error": _described(error)})
        signal.alarm(0)
        print(reply, file=replies, flush=True)

    answer(lambda: loaded.append(_load(Path(file).absolute(), function_name)), float(seconds_to_load))
    for line in requests:
        arguments, seconds = json.loads(line)
        answer(lambda: loaded[0](*arguments), seconds)  # noqa: B023 (it is called at once)


def _load(file: Path, function_name: str) -> Callable[..., Any]:
    if file.is_relative_to(Path.cwd()):
        sys.path[:0] = [str(file.parent), str(Path.cwd())]
    name = "_scorer" if file.stem in sys.modules else file.stem
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise ImportError(f"{file.name} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    function: Callable[..., Any] | None = getattr(module, function_name, None)
    if not callable(function):
        raise ImportError(f"{file.name} has no function {function_name}")
    return function


def _plain(value: Any) -> Any:
    """NumPy's numbers and booleans, fractions and decimals as Python's own. Anything else is only described."""
    if getattr(value, "ndim", None) == 0:
        return value.item()
    return float(value) if hasattr(value, "as_integer_ratio") else f"a {type(value).__name__}"


def _described(error: BaseException) -> str:
    folder = Path.cwd()
    frames = [each for each in traceback.extract_tb(error.__traceback__) if Path(each.filename).is_relative_to(folder)]
    place = f" ({Path(frames[-1].filename).relative_to(folder)}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error!s:.500}{place}"


if __name__ == "__main__":
    main(*sys.argv[1:])
