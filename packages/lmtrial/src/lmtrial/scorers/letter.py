"""`answer = "letter"`: the letter that the response gives as its answer."""

import re
import string

from lmtrial.core.rows import Case, Question, ResponseRow
from lmtrial.core.scores import Mark
from lmtrial.scorers.reading.letters import MAX_OPTIONS, given_letter
from lmtrial.scorers.scorer import ResponseScorer

_TARGET = re.compile(r"\s*[(\[]?([A-Za-z])[)\].]?\s*")


class Letter(ResponseScorer):
    """With options, a mark's answer is an option's index in the task's own order. Without, it is the letter."""

    id = "letter@1"

    @property
    def method(self) -> str:
        return self.method_of("the last letter that it gave as its answer")

    def question_fault(self, question: Question) -> str | None:
        if question.option_count:
            return f"it has more than {MAX_OPTIONS} options" if question.option_count > MAX_OPTIONS else None
        if None in _target_letters(question):
            return (
                f"its target {(question.target or '')[-80:]!r} is not one letter. Remove `target`, and the letter is "
                "found from the file's options and key."
            )
        return None

    def right_answer(self, question: Question) -> int | str | None:
        return question.key if question.option_count else _target_letters(question)[0]

    def mark_row(self, row: ResponseRow, case: Case) -> Mark | None:
        count = case.question.option_count
        if not count:
            return self.mark_response(row.response or "", case)
        if (letter := given_letter(row.response or "", count, case.question.options or ())) is None:
            return None
        picked = (string.ascii_uppercase.index(letter) + row.rotation) % count
        return Mark.of(picked == case.question.key, picked)

    def mark_response(self, response: str, case: Case) -> Mark | None:
        """Where the options are not known, letters up to J count, or up to the target's if that is later."""
        right = list(filter(None, _target_letters(case.question)))
        letter = given_letter(response, string.ascii_uppercase.index(max(["J", *right])) + 1)
        return None if letter is None else Mark.of(letter in right, letter)


def _target_letters(question: Question) -> list[str | None]:
    return [found[1].upper() if found else None for found in map(_TARGET.fullmatch, question.all_targets)]
