"""What a model is asked in a task of lm-eval's: each question after its own shots, with lm-eval's delimiters."""

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass

from lmscore.kit import Turn
from lmtrial.core.records import Variant
from lmtrial.core.trial import TaskTable
from lmtrial.harness.table import OpeningTurn, Request
from lmtrial.tasks.entries import Entry
from lmtrial.tasks.kinds.catalog import kind_of
from lmtrial.tasks.prompts import Call, Opening, Script, call_for, script_of


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestCall(Call):
    """As in lm-eval, whitespace at the end of a plain prompt stands at the start of its `choices`."""

    request: Request
    choices_in_chat: tuple[str, ...]

    def as_logged(self, text: str | None = None) -> str:
        """lm-eval logs a prompt with any whitespace at its end. `text` may stand in the place of the question's."""
        own = self.text if text is None else text
        return self.opening.text + own + self.request.prefill_gap + self.request.prefill

    def plain(self) -> str:
        return self.as_logged().rstrip() if self.choices else self.as_logged()

    def turns(self) -> list[Turn]:
        """A last turn of the assistant's is one that the model goes on with."""
        turns = [Turn(role=turn.role, content=turn.content) for turn in self.request.opening]
        turns.append(Turn(role="user", content=self.text))
        return [*turns, Turn(role="assistant", content=self.request.prefill)] if self.request.prefill else turns

    def chat_choices(self, indent: str) -> list[str]:
        """lm-eval adds no space of the template's. Options that each end a prompt all have the same choice."""
        return list(self.choices_in_chat[: len(self.choices)])

    @property
    def characters(self) -> list[int]:
        """An empty option counts as one. A task that has one is scored by lm-eval's code, and not by these."""
        return [max(count, 1) for count in self.request.characters or map(len, self.choices)]


def request_script(task: TaskTable, variant: Variant, entries: Sequence[Entry], seed: int) -> Script:
    openings: dict[tuple[OpeningTurn, ...], Opening] = {}
    calls = []
    for entry, request in ((entry, entry.request) for entry in entries if entry.request):
        if request.opening not in openings:
            openings[request.opening] = opening_of(request.opening)
        calls.append(_call(task, variant, entry, request, openings[request.opening]))
    script = script_of(task, calls, list(openings.values()), seed)
    return dataclasses.replace(script, sha256=requests_digest(calls, script.sha256))


def requests_digest(calls: Sequence[RequestCall], usual_digest: str) -> str:
    """`calls` have no repeats. `usual_digest` is that of their fields that any call has."""
    digest = hashlib.sha256()
    for call in calls:
        digest.update(json.dumps((call.plain(), call.turns(), call.choices_in_chat, call.characters)).encode())
    digest.update(usual_digest.encode())
    return digest.hexdigest()


def opening_of(turns: Sequence[OpeningTurn]) -> Opening:
    preamble = "".join(turn.content for turn in turns if turn.role == "system")
    said = [turn.content for turn in turns if turn.role != "system"]
    shots = tuple(itertools.zip_longest(said[::2], said[1::2], fillvalue=""))
    return Opening(preamble, shots, "".join(turn.content + turn.after for turn in turns))


def _call(task: TaskTable, variant: Variant, entry: Entry, request: Request, opening: Opening) -> RequestCall:
    """The control choices_only hides the question that is scored. The shots stay as they are."""
    if variant == "choices_only" and task.choices_only is None:
        entry, variant = dataclasses.replace(entry, row={**entry.row, "prompt": request.choices_only}), "plain"
    usual = call_for(task, variant, entry, opening)
    choices, in_chat = (
        (request.choices, request.chat_choices) if kind_of(task).asks_likelihoods else (usual.choices,) * 2
    )
    call = RequestCall(
        entry.id, 0, "", opening, usual.text, (), contexts=usual.contexts, request=request, choices_in_chat=in_chat
    )
    prompts = [call.as_logged(text) for text in usual.contexts] or [call.as_logged()] * len(choices)
    moved = (prompt[len(prompt.rstrip()) :] + choice for prompt, choice in zip(prompts, choices, strict=True))
    return dataclasses.replace(call, choices=tuple(moved))
