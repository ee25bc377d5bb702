"""`answer = "exact"`: the whole response, less the whitespace around it."""

from lmtrial.scorers.scorer import MatchingScorer


class Exact(MatchingScorer):
    id = "exact@1"
    compared_by = "exact match"

    def parse(self, response: str) -> str | None:
        return response.strip() or None
