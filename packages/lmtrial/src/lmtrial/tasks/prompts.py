"""What a model is asked: each question after its shots, as plain text or as turns."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from custody import BadInput
from lmscore.kit import Turn, response_seed
from lmtrial.core.names import RowKey
from lmtrial.core.records import Variant
from lmtrial.core.trial import GIVEN, TaskTable
from lmtrial.tasks.conversations import Said, conversation, transcript
from lmtrial.tasks.entries import Entry, texts_of
from lmtrial.tasks.kinds.catalog import kind_of
from lmtrial.tasks.sandbox.budget import TaskBudget
from lmtrial.tasks.targets import targets_of
from lmtrial.tasks.templates import Option, Values, letter, render, values_of

# Parts are cut by characters, so that no tokenizer is needed to check them. This is under a minute's work for a
# model of 360M parameters on two cores.
_PART_CHARACTERS = 48_000
_CHARACTERS_A_TOKEN = 2  # of the cap, since most responses end well before it
_PART_ROWS = (16, 1024)
_MOST_RESPONSES = 2_000_000

ShotsFor = Callable[[Entry], Sequence[Entry]]


@dataclass(frozen=True, eq=False)
class Opening:
    """What comes before a question. All the questions of a category share one."""

    preamble: str
    shots: tuple[tuple[str, str], ...]  # a prompt and its answer
    text: str

    @classmethod
    def of(cls, preamble: str, shots: tuple[tuple[str, str], ...]) -> "Opening":
        return cls(preamble, shots, preamble + "".join(f"{prompt}{answer}\n\n" for prompt, answer in shots))


@dataclass(frozen=True, slots=True)
class Call:
    """One row of a cell. `choices` stand in the order shown, and a generation task has none.

    Only a sampled response has a `seed`, which follows from the trial's seed, the question and the repeat.
    Where each choice follows a text of its own, those are the `contexts`, and `text` is the first. `history` holds the
    turns of a conversation that come before `text`.
    """

    id: str
    rotation: int
    system: str
    opening: Opening
    text: str
    choices: tuple[str, ...]
    repeat: int = 0
    seed: int | None = None
    contexts: tuple[str, ...] = ()
    history: tuple[Said, ...] = ()

    @property
    def key(self) -> RowKey:
        return RowKey(self.id, self.rotation, self.repeat)

    def branches(self) -> list["Call"]:
        """A call for each context, with its one choice; or just this call, if its choices share a prompt."""
        pairs = zip(self.contexts, self.choices, strict=False)
        return [dataclasses.replace(self, text=text, choices=(own,), contexts=()) for text, own in pairs] or [self]

    def plain(self) -> str:
        """A conversation has no plain form that a model is given, so its transcript is only for people."""
        if self.history:
            return transcript([(turn["role"], turn["content"]) for turn in self.turns()])
        return (f"{self.system}\n\n" if self.system else "") + self.opening.text + self.text

    def as_logged(self) -> str:
        """The plain prompt as another tool's log would have it."""
        return self.plain()

    def turns(self) -> list[Turn]:
        system = "\n\n".join(filter(None, [self.system, self.opening.preamble]))
        turns = [Turn(role="system", content=system)] if system else []
        for prompt, answer in self.opening.shots:
            turns += [Turn(role="user", content=prompt), Turn(role="assistant", content=answer.removeprefix(" "))]
        turns += (Turn(role=role, content=text) for role, text in self.history)
        return [*turns, Turn(role="user", content=self.text)]

    def chat_choices(self, indent: str) -> list[str]:
        """In a chat the template decides what stands before an answer: nothing, or a space of its own."""
        return [indent + choice.removeprefix(" ") for choice in self.choices]

    @property
    def characters(self) -> list[int]:
        return [len(choice.removeprefix(" ")) for choice in self.choices]


@dataclass(frozen=True)
class Script:
    """All the calls of one task, or of one of its controls. They are the same for every model."""

    calls: Sequence[Call]
    sha256: str
    part_size: int


def write_script(task: TaskTable, variant: Variant, entries: Sequence[Entry], shots_for: ShotsFor, seed: int) -> Script:
    openings: dict[str | None, Opening] = {}
    by_text: dict[object, Opening] = {}
    calls: list[Call] = []
    budget = TaskBudget(entry.row for entry in entries)
    for entry in entries:
        if entry.category not in openings:
            opening = _opening(task, variant, entry, shots_for(entry))
            openings[entry.category] = by_text.setdefault((opening.preamble, opening.shots), opening)
        for rotation in range(len(entry.options) if variant == "rotated" else 1):
            call = call_for(task, variant, entry, openings[entry.category], rotation)
            budget.spend_on(call.system, call.text, *call.choices, *call.contexts[1:])
            calls.append(call)
    return script_of(task, calls, list(by_text.values()), seed)


def script_of(task: TaskTable, calls: Sequence[Call], openings: Sequence[Opening], seed: int) -> Script:
    """`calls` have no repeats yet, and `openings` are all that they use."""
    if len(calls) * task.repeats > _MOST_RESPONSES:
        raise BadInput(
            f"{len(calls):,} questions with {task.repeats:,} repeats are more than the {_MOST_RESPONSES:,} responses "
            "that a task may have. Lower `repeats`, or take a `sample` of the questions."
        )
    if task.repeats > 1 or task.sampling:
        calls = [repeat for call in calls for repeat in _repeats(task, call, seed)]
    return Script(calls, calls_digest(calls, openings), _part_size(task, calls, openings))


def own_text(task: TaskTable, entry: Entry) -> str:
    """The question as its prompt shows it, without shots. What follows each option's context is part of it."""
    values = values_of(entry, entry.options)
    words = _worded(task, entry, values)
    if not words.contexts:
        return words.whole
    pairs = zip(words.contexts, kind_of(task).choices(task, entry, values), strict=True)
    return "\n".join(context + choice for context, choice in pairs)


def blank_text(task: TaskTable, entry: Entry) -> str:
    """What `own_text` would be if every field of the row were empty."""
    return _worded(task, entry, values_of(entry, entry.options, blank=True)).whole


def call_for(task: TaskTable, variant: Variant, entry: Entry, opening: Opening, rotation: int = 0) -> Call:
    options = entry.options[rotation:] + entry.options[:rotation]
    values = shown = values_of(entry, options)
    is_blind = variant == "choices_only"
    if is_blind and task.choices_only is None:
        shown = values_of(entry, options, blank=True)
    system = render("system", task.system, shown, entry=entry) if task.system else ""
    words = _worded(task, entry, shown, task.choices_only if is_blind else None)
    history = words.history
    if history and history[0][0] == "system":
        system, history = "\n\n".join(filter(None, [system, history[0][1]])), history[1:]
    choices = kind_of(task).choices(task, entry, values)
    return Call(entry.id, rotation, system, opening, words.text, choices, contexts=words.contexts, history=history)


@dataclass(frozen=True, slots=True)
class _Words:
    text: str
    contexts: tuple[str, ...] = ()
    history: tuple[Said, ...] = ()

    @property
    def whole(self) -> str:
        if self.history:
            return transcript([*self.history, ("user", self.text)])
        return "\n".join(self.contexts) or self.text


def _worded(task: TaskTable, entry: Entry, values: Values, choices_only: str | None = None) -> _Words:
    if task.answer == GIVEN and not (task.prompt or task.messages):  # the whole row stands for the question
        return _Words("\n".join(f"{name}: {' '.join(texts_of(value))}" for name, value in values["row"].items()))
    if task.messages and choices_only is None:
        *history, (_, text) = conversation(task.messages, values, entry)
        return _Words(text, history=tuple(history))
    templates = {"choices_only": choices_only, "context": task.context, "text": task.text, "prompt": task.prompt}
    key, template = next((key, template) for key, template in templates.items() if template is not None)
    if task.context is None:
        return _Words(render(key, template, values, entry=entry))
    contexts = [render(key, template, values | {"option": Option.of(each)}, entry=entry) for each in values["options"]]
    return _Words(contexts[0], contexts=tuple(contexts))


def _repeats(task: TaskTable, call: Call, seed: int) -> Iterator[Call]:
    """The question's text counts beside its id, since two tasks often number their questions alike."""
    is_sampled = task.sampling is not None
    for repeat in range(task.repeats):
        own = response_seed(seed, [call.id, call.text], repeat) if is_sampled else None
        yield dataclasses.replace(call, repeat=repeat, seed=own)


def _opening(task: TaskTable, variant: Variant, first: Entry, shots: Sequence[Entry]) -> Opening:
    preamble = render("preamble", task.preamble, {"category": first.category or ""})
    none = Opening("", (), "")
    calls = [call_for(task, variant, shot, none) for shot in shots]
    pairs = tuple(
        (call.contexts[shot.key or 0] if call.contexts else call.text, _shot_answer(task, shot, call))
        for shot, call in zip(shots, calls, strict=True)
    )
    return Opening.of(preamble, pairs)


def _shot_answer(task: TaskTable, shot: Entry, call: Call) -> str:
    if task.shot_answer is not None:
        values = values_of(shot, shot.options)
        keyed = {} if shot.key is None else values["options"][shot.key]
        return render("shot_answer", task.shot_answer, values | keyed, entry=shot)
    if call.choices:
        return call.choices[shot.key or 0]
    return " " + (targets_of(task, shot)[0].strip() if shot.key is None else letter(shot.key))


def calls_digest(calls: Iterable[Call], openings: Sequence[Opening]) -> str:
    numbers = {opening: number for number, opening in enumerate(openings)}
    digest = hashlib.sha256(json.dumps([(opening.preamble, opening.shots) for opening in openings]).encode())
    for call in calls:
        fields = (call.id, call.rotation, call.system, numbers[call.opening], call.text, call.choices)
        later: list[object] = [] if call.seed is None else [call.seed]  # left out if unused, so that older digests stay
        later += [call.contexts, call.history] if call.contexts or call.history else []
        digest.update(json.dumps([*fields, *later]).encode())
    return digest.hexdigest()


def _part_size(task: TaskTable, calls: Sequence[Call], openings: Sequence[Opening]) -> int:
    """Shots count once, since the engine shares them."""
    work = sum(len(opening.text) for opening in openings)
    work += sum(len(call.text) + sum(map(len, (*call.choices, *call.contexts[1:]))) for call in calls)
    work += sum(len(text) for call in calls for _, text in call.history)
    if kind_of(task).asks_responses:
        work += len(calls) * task.max_tokens * _CHARACTERS_A_TOKEN
    least, most = (1, _PART_ROWS[1]) if task.text else _PART_ROWS  # one document may be more than a part's work
    size = min(max(_PART_CHARACTERS * len(calls) // max(work, 1), least), most)
    parts = -(-len(calls) // size)
    return -(-len(calls) // parts)  # of one size, so that the last is no stub
