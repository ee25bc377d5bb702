"""The stops that the contract has a word for. `run` records each as "not run: <reason>" and goes on."""

from custody import CheckFailed


class NotRun(CheckFailed):
    """A benchmark stops before its test. `summary` may be published; `advice` may name the user's own paths."""

    reason = "a check failed"

    def __init__(self, summary: str, *advice: str) -> None:
        super().__init__("\n  ".join([summary, *advice]))
        self.summary = summary


class NoAccess(NotRun):
    """The data set's terms are not accepted, or the hub refuses it."""

    reason = "no data access"


class ParserFailure(NotRun):
    """More than 10% of the rows were dropped."""

    reason = "parser failure"


class NeedsDeviation(NotRun):
    """The file lacks a column or a value that the contract names."""

    reason = "needs a deviation"


class GateClosed(NotRun):
    """A gate of O7 has no attestation."""

    reason = "gate closed"


class PinMismatch(NotRun):
    """A data file has another size or hash than its pin."""

    reason = "data pin mismatch"


class DeviationRefused(NotRun):
    """The parser is not the one that the benchmark's first test used."""

    reason = "parser changed after the first test"
