"""A progress bar that shows only when the caller asks for it."""

import contextlib
from collections.abc import Callable


def bar(description: str, total: int, *, shown: bool) -> contextlib.AbstractContextManager[Callable[[int], None]]:
    if not shown:
        return contextlib.nullcontext(lambda steps: None)
    from custody.terminal import progress

    return progress(description, total)
