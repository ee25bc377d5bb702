"""Mistakes in a task that would give a number, and a meaningless one."""

import json
import re
from collections.abc import Sequence

from custody import BadInput
from lmtrial.core.trial import TaskTable
from lmtrial.tasks.entries import Entry
from lmtrial.tasks.kinds.catalog import kind_of
from lmtrial.tasks.prompts import Script, blank_text, own_text
from lmtrial.tasks.refusals import summarised
from lmtrial.tasks.sameness.shots import ShotTwins
from lmtrial.tasks.selection import Scored

_REWORDED_SHARE = 0.1  # of the questions, whose options a template may change, as by escaping a sign
_JOINED = re.compile(r"[A-Za-z,:;.][A-Za-z]")


def require_no_shot_scored(task: TaskTable, twins: ShotTwins, scored: Sequence[Scored]) -> None:
    for each in scored:
        if shot := twins.shot_of(each):
            raise BadInput(
                f"the shot {shot} of {task.shots_file} is also the scored question {each.entry.id}, whose answer it "
                "would give away. Take it out of one file, or remove `shots_file`: shots then come from `file`, "
                "unscored."
            )


def require_distinct_choices(script: Script) -> None:
    for call in script.calls:
        if call.contexts and len(set(zip(call.contexts, call.choices, strict=True))) < len(call.choices):
            raise BadInput(
                f"question {call.id}: `context` and `choice` give two options the same texts, "
                f"{call.contexts[0]!r:.100} and {call.choices[0]!r:.100}. `context` should use {{{{ option }}}}."
            )
        if (not call.contexts and len(set(call.choices)) < len(call.choices)) or 0 in call.characters:
            raise BadInput(
                f"question {call.id}: `choice` gives the texts {list(call.choices)!r:.200}, which must all differ and "
                "not be empty. It should use {{ text }} or {{ letter }}."
            )


def require_options_listed(task: TaskTable, entries: Sequence[Entry], script: Script) -> None:
    """A letter means an option only if the model saw the options in the trial's order, which may not be the file's."""
    if not (kind_of(task).has_options and kind_of(task).asks_responses):
        return
    prompts = {call.id: call.plain() for call in script.calls if not call.repeat}
    unlisted = [entry.id for entry in entries if not _lists_in_order(entry.options, prompts[entry.id])]
    if len(unlisted) > _REWORDED_SHARE * len(entries):
        raise BadInput(
            f"the prompts of {len(unlisted):,} questions, such as {unlisted[0]}, do not list the options in the "
            "trial's order, so a letter would not mean its option. List them as "
            "{% for o in options %}{{ o.letter }}. {{ o.text }}\\n{% endfor %}"
        )


def _lists_in_order(options: Sequence[str], prompt: str) -> bool:
    prompt = " ".join(prompt.split())
    end = len(prompt)
    for option in reversed(options):
        end = prompt.rfind(" ".join(option.split()), 0, max(end, 0))
    return end >= 0


def require_words_apart(task: TaskTable, script: Script) -> None:
    """A target is scored just as it stands. Without its space, it is almost never a model's first choice."""
    if task.answer != "likeliest" or task.messages:
        return
    joined = [call for call in script.calls if _JOINED.fullmatch(call.text[-1:] + call.choices[0][:1])]
    if len(joined) == len(script.calls):
        raise BadInput(
            f"`target` joins every prompt with no space, as in {joined[0].text[-20:] + joined[0].choices[0][:20]!r}. "
            f"Begin it with one: target = {json.dumps(f' {task.target}')}"
        )


def require_question_shown(task: TaskTable, entries: Sequence[Entry]) -> None:
    """A choice task may score its options after a fixed prompt. Nothing else can be meant by one."""
    text, template = own_text(task, entries[0]), task.text or task.context or task.prompt
    key = next((key for key in ("text", "context", "messages") if getattr(task, key)), "prompt")
    for name in re.findall(r"(?<![{])[{]\s*(\w+)\s*[}](?![}])", template):
        if name in entries[0].row and name in text and not re.search(rf"[{{][{{].*\b{name}\b", template):
            raise BadInput(
                f"`{key}` has {{{name}}}, which is shown as it stands. For the field, write {{{{ {name} }}}}."
            )
    if not kind_of(task).has_options and len(entries) > 1 and all(own_text(task, entry) == text for entry in entries):
        raise BadInput(f"`{key}` gives every question the same text, {text!r:.200}: it must show a field of the row")


def require_no_blank(task: TaskTable, scored: Sequence[Scored]) -> None:
    if kind_of(task).has_options or len(scored) < 2:
        return
    try:
        blank = blank_text(task, scored[0].entry).split()
    except BadInput:  # the template computes with its fields
        return
    if ids := [each.entry.id for each in scored if each.text.split() == blank]:
        raise summarised([f"question {name} is blank: take its row out of the file, or mend it" for name in ids])
