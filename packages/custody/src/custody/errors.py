"""The three ways in which a command fails, each with its exit code."""


class CustodyError(Exception):
    """A failure whose message is meant for the user: it prints without a traceback."""

    exit_code = 3


class CheckFailed(CustodyError):
    """A pin, a lock or a verification does not hold."""

    exit_code = 1


class BadInput(CustodyError):
    """The caller's mistake: bad usage, or an input that cannot be read as it is."""

    exit_code = 2


class RunFailed(CustodyError):
    """The inputs were good, and the work itself failed."""

    exit_code = 3
