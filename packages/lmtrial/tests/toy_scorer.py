"""A whole new rule: `answer = "stars"` gives a response one point for each star in it, from 0 to 5."""

from lmtrial.core.scores import Mark, Scale
from lmtrial.scorers.scorer import ResponseScorer


class Stars(ResponseScorer):
    id = "stars@1"
    needs_target = False
    scale = Scale(low=0.0, high=5.0, unit="stars")
    method = "Each response got a point for each of its stars."

    def mark_response(self, response, case):
        stars = response.count("*")
        return Mark(float(stars), "scored", str(stars)) if stars <= 5 else None
