"""Mistakes in a task that would give a number, and a meaningless one."""

import re
from collections.abc import Sequence

from custody import BadInput
from lmtrial.core.trial import TaskTable
from lmtrial.tasks.entries import Entry
from lmtrial.tasks.kinds.catalog import kind_of
from lmtrial.tasks.prompts import Script, own_text
from lmtrial.tasks.refusals import summarised
from lmtrial.tasks.selection import Scored, Shots, as_scored
from lmtrial.tasks.templates import render, values_of


def require_no_shot_scored(task: TaskTable, shots: Shots, scored: Sequence[Scored]) -> None:
    ids = {as_scored(task, shot).prompt_fingerprint: shot.id for shot in shots.entries}
    for each in scored:
        if shot := ids.get(each.prompt_fingerprint):
            raise BadInput(
                f"the shot {shot} of {task.shots_file} is also the scored question {each.entry.id}, whose answer it "
                "would give away. Take it out of one file, or remove `shots_file`: shots then come from `file`, "
                "unscored."
            )


def require_distinct_choices(script: Script) -> None:
    for call in script.calls:
        if len(set(call.choices)) < len(call.choices) or 0 in call.characters:
            raise BadInput(
                f"question {call.id}: `choice` gives the texts {list(call.choices)!r:.200}, which must all differ and "
                "not be empty. It should use {{ text }} or {{ letter }}."
            )


def require_question_shown(task: TaskTable, entries: Sequence[Entry]) -> None:
    """A choice task may score its options after a fixed prompt. Nothing else can be meant by one."""
    text = own_text(task, entries[0])
    for name in re.findall(r"(?<![{])[{]\s*(\w+)\s*[}](?![}])", task.prompt):
        if name in entries[0].row and name in text and not re.search(rf"[{{][{{].*\b{name}\b", task.prompt):
            raise BadInput(
                f"`prompt` has {{{name}}}, which is shown as it stands. For the field, write {{{{ {name} }}}}."
            )
    if not kind_of(task).has_options and len(entries) > 1 and all(own_text(task, entry) == text for entry in entries):
        raise BadInput(f"`prompt` gives every question the same text, {text!r:.200}: it must show a field of the row")


def require_no_blank(task: TaskTable, scored: Sequence[Scored]) -> None:
    if kind_of(task).has_options or len(scored) < 2:
        return
    try:
        blank = render("prompt", task.prompt, values_of(scored[0].entry, (), blank=True)).split()
    except BadInput:  # the template computes with its fields
        return
    if ids := [each.entry.id for each in scored if each.text.split() == blank]:
        raise summarised([f"question {name} is blank: take its row out of the file, or mend it" for name in ids])
