"""Reading `trial.toml`. A key that is unknown, or would have no effect, is refused.

The text of every stored plan is read here too. So what a released version accepted is never refused in this module:
such a refusal belongs where a task or a claim is prepared.
"""

import datetime
import functools
import re
import urllib.parse
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from custody import BadInput
from custody.kit import parse_toml
from lmtrial.core.names import CellId
from lmtrial.core.records import Variant
from lmtrial.core.trial import (
    GIVEN,
    SURFACE,
    AnswerTable,
    ClaimTable,
    JudgeTable,
    ModelTable,
    ReplicatesTable,
    RequestTable,
    SubsetTable,
    SuiteTable,
    Table,
    TaskTable,
    Trial,
)
from lmtrial.formats.trial_file import SCHEMA, TrialFile
from lmtrial.scorers.catalog import answer_fault
from lmtrial.tasks.grouping.claim_faults import claim_faults
from lmtrial.tasks.grouping.group_faults import group_faults
from lmtrial.tasks.hints import unknown_key
from lmtrial.tasks.kinds.catalog import kind_faults
from lmtrial.tasks.refusals import Refusals

TRIAL = "trial.toml"

_NAME = re.compile(r"\w[\w.+-]{0,119}")
_GROUPS = {"suites": SuiteTable, "subsets": SubsetTable, "replicates": ReplicatesTable}
_SECTIONS: dict[str, Any] = {
    "models": ModelTable,
    "tasks": TaskTable,
    "claims": ClaimTable,
    "judges": JudgeTable,
    **_GROUPS,
}
_NO_CLAIMS_OR_GROUPS: dict[str, Any] = {section: {} for section in ("claims", *_GROUPS)}
_LOCAL_KEYS = ("dtype", "execution", "chat", "add_bos", "eos", "template_variables", "date", "part_size")
_ENGINE_KEYS = ("engine", "engine_args", "adapter")
_SERVER_KEYS = ("name", "key_env", "concurrency", "timeout", "retries", "request")
# By the key that says where a model is, the keys that go with it.
_MODEL_KEYS = {
    "id": ("revision", *_LOCAL_KEYS, *_ENGINE_KEYS),
    "path": (*_LOCAL_KEYS, *_ENGINE_KEYS),
    "ckpt": ("tokenizer", *_LOCAL_KEYS),
    "url": (*_SERVER_KEYS, "chat", "template_variables", "part_size"),
    "answers": (),
}


def trial_fields(text: str, source: str = TRIAL) -> dict[str, Any]:
    fields: dict[str, Any] = _dates_as_text(parse_toml(text.removeprefix("\ufeff"), source=source))
    return fields


@functools.lru_cache(maxsize=64)
def parse_trial(text: str, source: str = TRIAL) -> Trial:
    refusals = Refusals()
    trial = usable_tables(text, source, refusals)
    refusals.require_none()
    return trial


def usable_tables(text: str, source: str, refusals: Refusals) -> Trial:
    """The trial without the tables that are refused, so that the others can still be checked."""
    fields = trial_fields(text, source)
    if fields.get("schema") != SCHEMA:
        raise BadInput(f'{source} must begin with schema = "{SCHEMA}". `lmtrial init` drafts one.')
    for message in _unknown(fields, TrialFile):
        refusals.add(source, message)
    usable = {key: value for key, value in fields.items() if key in Trial.__struct_fields__}
    for section, kind in _SECTIONS.items():
        if isinstance(tables := fields.get(section), dict):
            faults = {name: _table_faults(name, table, kind) for name, table in tables.items()}
            usable[section] = _without_faulty(tables, faults, f"{source}, [{section}", refusals)
    if not (usable.get("models") and usable.get("tasks")):
        refusals.require_none()
    try:
        trial: Trial = _converted(usable, Trial)
    except BadInput as error:
        raise BadInput("\n".join([*refusals.found, f"{source}: {error}"])) from error
    whole = [len(trial.models), len(trial.tasks)] == [len(fields["models"]), len(fields["tasks"])]
    if not whole:  # what refers to a refused table cannot be judged
        local = {name: model for name, model in trial.models.items() if model.answers is None}
        return msgspec.structs.replace(trial, models=local, **_NO_CLAIMS_OR_GROUPS)
    for where, fault in _unpaired_judges(trial, fields):
        refusals.add(f"{source}, [{where}]", fault)
    if not _has_sound_groups(trial, fields, source, refusals):
        trial = msgspec.structs.replace(trial, **_NO_CLAIMS_OR_GROUPS)
    of_models = {name: _answers_faults(trial, model) for name, model in trial.models.items()}
    known = known_cells(trial)
    of_claims = {name: claim_faults(trial, claim, known) for name, claim in trial.claims.items()}
    return msgspec.structs.replace(
        trial,
        models=_without_faulty(trial.models, of_models, f"{source}, [models", refusals),
        claims=_without_faulty(trial.claims, of_claims, f"{source}, [claims", refusals),
    )


def _has_sound_groups(trial: Trial, fields: Mapping[str, Any], source: str, refusals: Refusals) -> bool:
    """Groups refer to each other, so one that is refused leaves the others unjudged."""
    if any(len(getattr(trial, section)) < len(fields.get(section, ())) for section in _GROUPS):
        return False
    tables = [(section, name) for section in _GROUPS for name in getattr(trial, section)]
    faults = [(section, name, fault) for section, name in tables for fault in group_faults(trial, section, name)]
    for section, name, fault in faults:
        refusals.add(f"{source}, [{section}.{name}]", fault)
    return not faults


def _without_faulty(
    tables: Mapping[str, Any], faults: Mapping[str, Iterator[str]], where: str, refusals: Refusals
) -> dict[str, Any]:
    found = {name: list(messages) for name, messages in faults.items()}
    for name, messages in found.items():
        for message in messages:
            refusals.add(f"{where}.{name}]", message)
    return {name: table for name, table in tables.items() if not found[name]}


def variants(task: TaskTable) -> list[Variant]:
    controls: tuple[Variant, ...] = ("choices_only", "rotated")
    return ["plain", *(control for control in controls if control in task.controls)]


def cells_of(trial: Trial) -> dict[str, CellId]:
    """Each model on each task, and on each of its controls that needs a model, if there is one to ask."""
    cells = [
        CellId(model, name, variant)
        for model, table in trial.models.items()
        for name, task in trial.tasks.items()
        for variant in variants(task)
        if variant == "plain" or table.answers is None
    ]
    return {cell.name: cell for cell in cells}


def known_cells(trial: Trial) -> set[str]:
    """Those of the models, and those of the surface picker."""
    return {*cells_of(trial), *(f"{SURFACE}/{name}" for name, task in trial.tasks.items() if SURFACE in task.controls)}


def url_fault(url: str) -> str | None:
    """The address is never quoted, since it may hold a key."""
    try:
        parts = urllib.parse.urlsplit(url)
        whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        whole = False
    if any(sign in url for sign in "@?#"):
        return (
            "`url` may hold no user, password or query, since the trial is shared. Put the key in an environment "
            "variable, and name that in `key_env`."
        )
    if not whole or not url.isprintable() or " " in url:
        return '`url` should be a whole address, such as "http://127.0.0.1:8000/v1"'
    if url.rstrip("/").endswith("/completions"):
        return "`url` should end before /completions or /chat/completions: `chat` chooses between those"
    return None


def _table_faults(name: str, table: object, kind: Any) -> Iterator[str]:
    if not _NAME.fullmatch(name):
        yield "a name has up to 120 letters, digits, '_', '.', '+' and '-'"
    if not isinstance(table, dict):
        yield "expected a table of keys"
        return
    unknown = list(_unknown(table, kind))
    if isinstance(table.get("answer"), dict):
        unknown += _unknown(table["answer"], AnswerTable)
    if isinstance(request := table.get("request"), dict) and request.keys() - set(RequestTable.__struct_fields__):
        unknown.append('`request` takes `add`, `rename` and `omit`, such as { add = { reasoning_effort = "low" } }')
    yield from unknown
    if unknown:
        return
    try:
        read = _converted(table, kind)
    except BadInput as error:
        yield str(error)
        return
    if isinstance(read, JudgeTable):
        yield from _judge_faults(name, read, table)
    elif isinstance(read, ModelTable):
        yield from _model_faults(name, table)
    elif isinstance(read, TaskTable):
        yield from _task_faults(read, table)


def _model_faults(name: str, given: Mapping[str, Any]) -> Iterator[str]:
    if name == SURFACE:
        yield f"{SURFACE!r} is the name of the surface picker: give the model another"
    places = [key for key in _MODEL_KEYS if key in given]
    if len(places) != 1:
        yield f"say where the model is with exactly one of {', '.join(f'`{key}`' for key in _MODEL_KEYS)}"
        return
    for key in sorted(given.keys() - {places[0], "think_end", *_MODEL_KEYS[places[0]]}):
        yield f"`{key}` has no effect on a model with `{places[0]}`: remove it"
    if places in (["id"], ["path"]):
        yield from _engine_faults(given)
    if places == ["ckpt"] and "tokenizer" not in given:
        yield "`ckpt` needs its `tokenizer`"
    if places == ["url"]:
        yield from filter(None, [url_fault(given["url"])])
        if "name" not in given:
            yield "`url` needs `name`, which is what the server calls the model"
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", given.get("key_env", "_")):
            yield '`key_env` takes the name of an environment variable, such as "MY_KEY", and never the key itself'
    for key in ("template_variables", "date"):
        if key in given and key in _MODEL_KEYS[places[0]] and not given.get("chat"):
            yield f"`{key}` is for the chat template: set `chat = true`, or remove it"


def _judge_faults(name: str, judge: JudgeTable, given: Mapping[str, Any]) -> Iterator[str]:
    if judge.answers is not None:
        yield 'a judge is asked, so it takes no `answers`. For the scores of another tool, set answer = "given".'
        return
    yield from _model_faults(name, {key: value for key, value in given.items() if key != "max_tokens"})
    if "part_size" in given:
        yield "`part_size` has no effect on a judge: remove it"
    if judge.think_end and not judge.reply_tokens:
        yield "a judge that thinks needs `max_tokens` to do so in"


def _unpaired_judges(trial: Trial, fields: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each as the table that is at fault, and the fault."""
    named, declared = {name: task.answer_table.judge for name, task in trial.tasks.items()}, fields.get("judges", {})
    for task, judge in named.items():
        if judge and judge not in declared:
            yield f"tasks.{task}", f"`judge` names {judge!r}, and the trial has no [judges.{judge}]"
    for name in trial.judges:
        if name in trial.models:
            yield f"judges.{name}", "a model has this name too: give the judge another"
        if name not in named.values():
            yield f"judges.{name}", f'no task names it, so it has no effect. A task takes answer.judge = "{name}".'


def _engine_faults(given: Mapping[str, Any]) -> Iterator[str]:
    if given.get("engine") != "vllm":
        yield from (f'`{key}` needs engine = "vllm"' for key in ("engine_args", "adapter") if key in given)
    elif "execution" in given:
        yield '`execution` has no effect with engine = "vllm": remove it'


def _answers_faults(trial: Trial, model: ModelTable) -> Iterator[str]:
    if model.answers is None:
        for task in (name for name, table in trial.tasks.items() if table.answer == GIVEN):
            yield (
                f"each model answers each task, and the scores of {task} are given, so every model needs `answers`. "
                "Import this model's answers to all the tasks, or run it in a trial of its own."
            )
        return
    for task in sorted(model.answers.keys() - trial.tasks.keys()):
        yield f"`answers` names the task {task!r}, and the trial's tasks are {', '.join(trial.tasks)}"
    for task in sorted(trial.tasks.keys() - model.answers.keys()):
        yield f"`answers` lacks a file for the task {task}: each model answers each task. The file may come later."


def _task_faults(task: TaskTable, given: Mapping[str, Any]) -> Iterator[str]:
    if fault := answer_fault(task):
        yield fault
        return
    yield from kind_faults(task, given)
    needs = {
        "revision": ("`hub`", task.hub),
        "shots_keys_file": ("`shots_file`", task.shots_file),
        "choices_only": ('"choices_only" among `controls`', "choices_only" in task.controls),
    }
    for key, (needed, present) in needs.items():
        if key in given and not present:
            yield f"`{key}` has no effect without {needed}"


def _unknown(table: Mapping[str, Any], kind: type[Table]) -> Iterator[str]:
    return (unknown_key(key, kind) for key in table if key not in kind.__struct_encode_fields__)


def _converted(fields: object, kind: Any) -> Any:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        message = str(error).replace("`$.", "`").replace("Object missing required field", "it lacks")
        key = re.search(r"Invalid enum value .* at `(answer\.)?(\w+)", message)
        values = _allowed_values(AnswerTable if key[1] else kind, key[2]) if key else []
        raise BadInput(message + (f". It takes {', '.join(values)}." if values else "")) from error


def _allowed_values(kind: Any, key: str) -> list[str]:
    field = next(each for each in msgspec.structs.fields(kind) if each.name == key)
    return re.findall(r"'\w+'", "".join(re.findall(r"Literal\[.*?\]", str(field.type))))


def _dates_as_text(value: Any) -> Any:
    """TOML reads 2026-01-31 without quotes as a date."""
    if isinstance(value, dict):
        return {key: _dates_as_text(child) for key, child in value.items()}
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else value
