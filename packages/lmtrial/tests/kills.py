"""A kill at any point of a command's writing: after it, nothing more reaches the disk, not even a clean-up."""

import contextlib
import itertools
import os
from unittest import mock


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_at(point):
    """Before the call with this number, among all that change or sync a folder."""
    calls = itertools.count()

    def guarded(real):
        def call(*arguments, **options):
            if next(calls) >= point:
                raise Killed
            return real(*arguments, **options)

        return call

    with mock.patch.multiple(
        os, **{name: guarded(getattr(os, name)) for name in ("link", "rename", "unlink", "fsync")}
    ):
        yield
