"""`answer = "last_number"`: the last number in the response."""

import re
from decimal import Decimal

from lmtrial.scorers.reading.numbers import last_number, only_number
from lmtrial.scorers.scorer import MatchingScorer

# A dash after a word or a bracket subtracts, as in 10-3. Commas count only between groups of three.
_NUMBER = re.compile(
    r"(?:(?<![\w)\]])(?P<minus>[-−])[$€£]?)?"
    r"(?P<digits>(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:\.[0-9]+)?|(?<![\w.])\.[0-9]+)"
)
# A last number that is only the end of a figure: 1/5, 1,5, 3:30, 1E+05 or 2^8.
_COMPOUND = re.compile(r"[0-9](?:(?:\s*[/^]\s*|:|\}\{|[eE][-+]?)-?[0-9]+|,(?:[0-9]{1,2}|[0-9]{4,}))[^0-9]*\Z")


class LastNumber(MatchingScorer):
    """A number is read whole or not at all, and a target is one number."""

    id = "last_number@2"
    compared_by = "its last number"
    target_advice = '. A target must be one number in digits: cut it out in `target`, or use answer = "math".'

    def parse(self, response: str) -> str | None:
        return last_number(response)

    def parse_target(self, target: str) -> str | None:
        return only_number(target)


class LastNumberV1(MatchingScorer):
    """The first version, for the folders that ran under it. It can lose a sign, or take a figure's tail for it all."""

    id = "last_number@1"
    compared_by = "its last number"

    def parse(self, response: str) -> str | None:
        return _last_number(response)

    def parse_target(self, target: str) -> str | None:
        return None if _COMPOUND.search(target) else _last_number(target)


def _last_number(text: str) -> str | None:
    numbers = list(_NUMBER.finditer(text))
    if not numbers:
        return None
    plain = format(Decimal(numbers[-1]["digits"].replace(",", "")), "f")
    plain = plain.rstrip("0").rstrip(".") if "." in plain else plain
    return f"-{plain}" if numbers[-1]["minus"] and plain != "0" else plain
