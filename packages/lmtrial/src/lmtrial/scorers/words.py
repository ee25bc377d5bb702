"""`answer = "words"` and `answer = "f1"`: SQuAD's exact match and its token F1."""

from collections.abc import Iterator, Sequence

from lmtrial.core.rows import Case, Question
from lmtrial.core.scores import Mark, Scale
from lmtrial.scorers.reading.squad import token_f1, words_of
from lmtrial.scorers.scorer import ResponseScorer


class Words(ResponseScorer):
    id = "words@1"

    @property
    def method(self) -> str:
        return self.method_of("SQuAD's exact match, which sets case, punctuation and articles aside")

    def question_fault(self, question: Question) -> str | None:
        return None if (question.target or "").strip() else "its target is blank, so no response could be right"

    def warnings(self, questions: Sequence[Question]) -> Iterator[str]:
        empty = [(each.id, target) for each in questions for target in each.all_targets if not words_of(target)]
        if empty:
            yield (
                f"SQuAD's rules leave no word of {len(empty):,} of its targets, such as {empty[0][1]!r} of question "
                f"{empty[0][0]}. As in SQuAD's own program, any response without words matches those, an empty one too."
            )

    def right_answer(self, question: Question) -> str | None:
        return " ".join(words_of(question.target or ""))

    def mark_response(self, response: str, case: Case) -> Mark | None:
        given, wanted = words_of(response), list(map(words_of, case.question.all_targets))
        return self.compare(given, wanted) if given or [] in wanted else None

    def compare(self, given: list[str], wanted: Sequence[list[str]]) -> Mark:
        return Mark.of(given in wanted, " ".join(given))


class F1(Words):
    id = "f1@1"

    @property
    def scale(self) -> Scale:
        return Scale(low=0.0, high=1.0, unit="F1")

    @property
    def method(self) -> str:
        return self.method_of("SQuAD's token F1, which sets case, punctuation and articles aside")

    def compare(self, given: list[str], wanted: Sequence[list[str]]) -> Mark:
        return Mark(max(token_f1(given, each) for each in wanted), "scored", " ".join(given))
