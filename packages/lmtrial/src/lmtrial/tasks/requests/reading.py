"""A table of lm-eval's requests as entries. As in lm-eval, no row is dropped and no option is moved."""

import dataclasses
from collections.abc import Iterator, Sequence

from custody import BadInput
from lmtrial.core.records import TaskPin
from lmtrial.core.trial import LmEvalTable, TaskTable, given_keys
from lmtrial.harness.table import Request, origin_fingerprint, request_of
from lmtrial.tasks.entries import Entries, Entry
from lmtrial.tasks.files import DataFile
from lmtrial.tasks.kinds.catalog import kind_of

_EDITED = "Its table, or what `lm_eval` says of it, was edited after `lmtrial init`."
_REWORDED = "Its template does not give lm-eval's prompt."
_DRAFTED_TEMPLATES = ("{{ prompt }}", "{{ prompt }}{{ option }}")


def with_requests(plain: Entries, task: TaskTable, origin: LmEvalTable, files: Sequence[DataFile]) -> Entries:
    """`plain` are the table's rows, read as those of a task with no options."""
    if len(files) > 1:
        raise BadInput("a task of lm-eval's has one table: name it in `file`")
    requests, kind = [request_of(entry.row) for entry in plain.kept], kind_of(task)
    has_choices = kind.has_options or kind.asks_likelihoods
    if has_choices and not all(request.options for request in requests):
        raise BadInput(f"lm-eval gives {origin.task} no options, so it cannot be a choice task: restore its `answer`")
    if kind.has_options and (keyless := next((each for each in requests if each.key is None), None)):
        raise BadInput(f"question {keyless.id} has no right option, or several: restore `lm_eval.metric`")
    _require_controllable(task, requests)
    kept = [
        _entry(entry, request, has_choices=has_choices, has_key=kind.has_options)
        for entry, request in zip(plain.kept, requests, strict=True)
    ]
    notes = [f"Its prompts are those of {origin.in_words}.", *_departures(task, origin, files[0])]
    return dataclasses.replace(plain, kept=kept, notes=notes, columns=set(Request.__struct_fields__))


def departure_warnings(name: str, pin: TaskPin) -> list[str]:
    found = [note for note in pin.reading if note in (_EDITED, _REWORDED)]
    return [f"The scores of {name} may not be lm-eval's. {' '.join(found)}"] if found else []


def _entry(entry: Entry, request: Request, *, has_choices: bool, has_key: bool) -> Entry:
    options, key = request.options if has_choices else (), request.key if has_key else None
    return dataclasses.replace(entry, id=request.id, options=options, key=key, request=request)


def _require_controllable(task: TaskTable, requests: Sequence[Request]) -> None:
    if any(request.choices_only is None for request in requests):
        for control in task.controls:
            if control == "surface" or task.choices_only is None:
                advice = "" if control == "surface" else ", or write `choices_only` from the fields of `doc`"
                raise BadInput(
                    f"the control {control} needs the options' texts. lm-eval scores letters here, and its prompts do "
                    f"not list a text for each on a line of its own after the question. Remove the control{advice}."
                )


def _departures(task: TaskTable, origin: LmEvalTable, file: DataFile) -> Iterator[str]:
    if origin_fingerprint({"shots": 0, **given_keys(origin)}, file.data) != origin.table_sha256:
        yield _EDITED
    if (task.text or task.context or task.prompt) not in _DRAFTED_TEMPLATES:
        yield _REWORDED
