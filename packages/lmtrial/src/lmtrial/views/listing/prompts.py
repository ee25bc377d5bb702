"""The exact prompts of a task, for the page. A text that several questions share is there once."""

from collections.abc import Iterator, Sequence

from lmtrial.core.rows import Question
from lmtrial.findings import Findings
from lmtrial.tasks.prompts import Call
from lmtrial.tasks.stored_prompts import has_prompts
from lmtrial.views.wording import listed, model_name

_LEAST_SHARED = 40  # characters

# A piece of a prompt is a text, None for the question's own text, or the place of a shared text: the question whose
# row holds it, and its place among that row's.
Piece = str | tuple[int, int] | None


def prompt_forms(findings: Findings) -> dict[str, str]:
    """For each form in which some model is given a prompt, a sentence about it."""
    names: dict[str, list[str]] = {}
    for name, model in findings.trial.models.items():
        names.setdefault("turns" if model.chat else "plain", []).append(model_name(findings, name))
    forms = {form: f"For {listed(models)}." if len(names) > 1 else "" for form, models in names.items()}
    if "turns" in forms:
        forms["turns"] += " The model's chat template sets these turns."
    if any(model.answers for model in findings.trial.models.values()):
        form = "plain" if "plain" in forms else "turns"
        forms[form] += " This is the trial's prompt. The tool that made imported answers may have given another."
    return {form: words.strip() for form, words in forms.items()}


def missing_prompts(findings: Findings) -> Iterator[str]:
    """Why the page has only the questions' own text, for the tasks of which that is so."""
    tasks = findings.trial.tasks
    missing = [name for name in tasks if has_prompts(tasks[name]) and not tasks[name].private]
    if missing := [name for name in missing if findings.prompts(name) is None]:
        yield f"This folder holds no prompts of {listed(missing)}."
        if any(task.private for task in tasks.values()):
            yield "Prompts whose shots could give a private task away are not stored."


def prompt_rows(
    calls: Sequence[Call], questions: Sequence[Question], forms: Sequence[str], *, longest_uncut: int | None
) -> Iterator[object]:
    """A row holds the shared texts that it is the first to use, and then each of its prompts in each form."""
    places: dict[str, tuple[int, int]] = {}
    for at, (call, question) in enumerate(zip(calls, questions, strict=True)):
        own = question.text if longest_uncut is None or len(question.text or "") <= longest_uncut else None
        row = _Row(at, own, places)
        yield [row.shared, [[row.prompt(branch, form) for branch in call.branches()] for form in forms]]


class _Row:
    def __init__(self, at: int, own_text: str | None, places: dict[str, tuple[int, int]]) -> None:
        self._at, self._own_text, self._places = at, own_text, places
        self.shared: list[str] = []

    def prompt(self, call: Call, form: str) -> object:
        """Its turns, of which a plain prompt has one with no role, and the continuations that are scored."""
        if form == "turns" or call.history:
            turns = [(turn["role"], [self._piece(turn["content"])]) for turn in call.turns()]
            return [turns, call.chat_choices("")]
        pieces = call.plain().rpartition(call.text) if call.text else (call.plain(),)
        return [[("", [self._piece(text) for text in pieces if text])], call.choices]

    def _piece(self, text: str) -> Piece:
        if text == self._own_text:
            return None
        if len(text) < _LEAST_SHARED:
            return text
        if text not in self._places:
            self._places[text] = (self._at, len(self.shared))
            self.shared.append(text)
        return self._places[text]
