"""The verdict in a judge's reply: the last one that the judge gives in its own words."""

import re
from collections.abc import Collection

_NEGATED = re.compile(r"(?i)(?:\bnot|n['’]t)[\s*_\"'“‘]+\Z")
_QUOTATION = re.compile(r"\"[^\"\n]*\"|“[^”\n]*”|`[^`\n]*`|(?<!\w)['‘][^'’\n]*['’](?!\w)")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|\n")
# The ends of a scale, or a rating that wavers: "1 to 5", "between 1 and 5", "3-4", "a 5-point scale".
_RANGE = re.compile(r"(?i)(?<!\d)\d+(?: ?[-–] ?| to | or )\d+|\bbetween \d+ and \d+|(?<!\d)\d+[- ]point scale")
_NEGATION_REACH = 20  # characters


def verdict_in(reply: str, verdicts: Collection[str], *, prompt: str, response: str) -> str | None:
    """The last verdict in the reply, as a whole word and in its own case. One that follows "not" gives none.

    A judge may repeat its prompt or quote the response, and a verdict in what it repeats is not its own.
    """
    pattern = _pattern(verdicts)
    own = _RANGE.sub("\n", _without_repetitions(reply, pattern, prompt, response))
    found = list(pattern.finditer(own))
    if not found or _NEGATED.search(own[max(found[-1].start() - _NEGATION_REACH, 0) : found[-1].start()]):
        return None
    return found[-1][0]


def _pattern(verdicts: Collection[str]) -> re.Pattern[str]:
    """The longest comes first, so that PARTLY RIGHT is not read as RIGHT. In "4/5" and "4.5", 5 is no verdict."""

    def whole(verdict: str) -> str:
        if verdict[0].isdigit():
            return rf"(?<![^\W_])(?<!/)(?<!/ )(?<!\d[.,])(?<!out of ){re.escape(verdict)}(?![^\W_]|[.,]\d)"
        return rf"(?<![^\W_])(?<![^\W_]_){re.escape(verdict)}(?![^\W_]|_[^\W_])"

    return re.compile("|".join(map(whole, sorted(verdicts, key=len, reverse=True))))


def _without_repetitions(reply: str, pattern: re.Pattern[str], prompt: str, response: str) -> str:
    """A bare verdict cannot be told from the judge's own, so a repetition must have some other word too."""
    pieces = {each.strip() for each in (response, *prompt.split("\n"), *_SENTENCE_BREAK.split(response))}
    for piece in sorted(pieces, key=lambda piece: (-len(piece), piece)):
        if pattern.search(piece) and len(re.findall(r"\w+", pattern.sub("x", piece))) > 1:
            reply = reply.replace(piece, "\n")

    def unless_of_the_response(quotation: re.Match[str]) -> str:
        quoted = quotation[0][1:-1].strip(" .,")
        return "\n" if quoted in response and pattern.search(quoted) else quotation[0]

    return _QUOTATION.sub(unless_of_the_response, reply)
