"""The stops that the contract has a word for. `run` records each as "not run: <reason>" and goes on."""

from crosswalk.formats import reasons_v1
from custody import CheckFailed


class NotRun(CheckFailed):
    """A benchmark stops before its test. `summary` may be published; `advice` may name the user's own paths."""

    reason = reasons_v1.CHECK_FAILED

    def __init__(self, summary: str, *advice: str) -> None:
        super().__init__("\n  ".join([summary, *advice]))
        self.summary = summary


class NoAccess(NotRun):
    """The data set's terms are not accepted, or the hub refuses it."""

    reason = reasons_v1.NO_ACCESS


class ParserFailure(NotRun):
    """More than 10% of the rows were dropped."""

    reason = reasons_v1.PARSER_FAILURE


class NeedsDeviation(NotRun):
    """The file lacks a column or a value that the contract names."""

    reason = reasons_v1.NEEDS_DEVIATION


class GateClosed(NotRun):
    """A gate of O7 has no attestation."""

    reason = reasons_v1.GATE_CLOSED


class PinMismatch(NotRun):
    """A data file has another size or hash than its pin."""

    reason = reasons_v1.PIN_MISMATCH


class DeviationRefused(NotRun):
    """The parser is not the one that the benchmark's first test used."""

    reason = reasons_v1.PARSER_CHANGED
