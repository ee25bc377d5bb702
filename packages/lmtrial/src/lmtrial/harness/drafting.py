"""`init --task`: the tables of lm-eval's tasks, and the part of `trial.toml` that describes them."""

import functools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from custody import BadInput
from custody.kit.terminal import progress as progress_bar
from lmtrial.harness.admission import Measured, Refused, admit, output_type
from lmtrial.harness.catalogue import Catalogue, Definition, Group, groups_in, tasks_in
from lmtrial.harness.converting import OUR_METRICS, Converted, convert
from lmtrial.harness.library import OWN_DEFINITIONS, running_lm_eval
from lmtrial.harness.suites import Suite, suites_of, trial_name
from lmtrial.harness.table import origin_fingerprint, table_bytes

_REFUSALS_SHOWN = 8
_QUESTIONS_FOR_A_CLAIM = 10  # in each task


@dataclass(frozen=True)
class Wanted:
    """What the user asked for. `metric` and `filter` apply to the tasks that have them."""

    names: Sequence[str]
    shots: int | None = None
    include_path: Path | None = None
    metric: str | None = None
    filter: str | None = None
    allow_code: bool = False


@dataclass(frozen=True)
class Draft:
    """`text` holds the tasks, suites and claims of `trial.toml`. `files` are by their names in the trial's folder."""

    text: str
    files: dict[str, bytes]
    tasks: list[str]
    suites: list[str]
    reading: list[str]
    warnings: list[str]


def draft_tasks(wanted: Wanted, models: Sequence[str], *, notify: Callable[[str], None] | None) -> Draft:
    """All definitions are judged before any data is loaded. With `notify`, progress is shown."""
    if wanted.shots is not None and wanted.shots < 0:
        raise BadInput("--shots takes a number from 0")
    progress = functools.partial(progress_bar, shown=notify is not None)
    notify = notify or (lambda message: None)
    notify("Reading lm-eval's definitions")
    with running_lm_eval():
        catalogue = Catalogue(wanted.include_path)
        asked = [catalogue.find(name) for name in dict.fromkeys(wanted.names)]
        definitions = _each_once(asked)
        measured = _admitted(definitions, wanted)
        files = _own_files(catalogue, [*definitions, *(group for each in asked for group in groups_in(each))])
        tasks = {}
        for number, each in enumerate(definitions, 1):
            notify(f"Building {each.name} ({number} of {len(definitions)})")
            tasks[each.name] = convert(catalogue, each, measured[each.name], shots=wanted.shots, progress=progress)
    suites, warnings = suites_of(asked, tasks)
    lines: list[str] = []
    for name, task in tasks.items():
        file = f"tables/{trial_name(name)}.jsonl"
        files[file] = table_bytes(task.requests)
        lines += _task_lines(task, file, files[file])
    lines += (line for suite in suites for line in _suite_lines(suite))
    lines += _claim_lines(models, suites, tasks)
    return Draft(
        "\n".join(lines) + "\n",
        files,
        [trial_name(name) for name in tasks],
        [trial_name(suite.name) for suite in suites],
        [f"{name}: {_summary(task)}" for name, task in tasks.items()],
        [*(warning for task in tasks.values() for warning in task.warnings), *warnings],
    )


def _each_once(asked: Sequence[Definition | Group]) -> list[Definition]:
    found: dict[str, Definition] = {}
    for task in (task for each in asked for task in tasks_in(each)):
        if found.setdefault(trial_name(task.name), task).config != task.config:
            raise BadInput(f"{task.name} is asked for twice, with settings that differ: give each its own trial")
    return list(found.values())


def _admitted(definitions: Sequence[Definition], wanted: Wanted) -> dict[str, Measured]:
    measured, refusals = {}, []
    for each in definitions:
        try:
            measured[each.name] = admit(each, metric=wanted.metric, filter=wanted.filter, allow_code=wanted.allow_code)
        except Refused as refusal:
            refusals.append(str(refusal))
    if refusals:
        more = [f"… and {len(refusals) - _REFUSALS_SHOWN:,} more"] if len(refusals) > _REFUSALS_SHOWN else []
        advice = ["Nothing was drafted. Name the other tasks, each with --task."] if measured else []
        raise BadInput("\n  ".join([*refusals[:_REFUSALS_SHOWN], *more, *advice]))
    metrics = {name for each in measured.values() for name in each.metrics}
    filters = {name for each in measured.values() for name in each.filters}
    for flag, given, known in (("metric", wanted.metric, metrics), ("filter", wanted.filter, filters)):
        if given and given not in known:
            raise BadInput(f"no task has the {flag} {given!r}: --{flag} takes {', '.join(sorted(known))}")
    return measured


def _own_files(catalogue: Catalogue, found: Sequence[Definition | Group]) -> dict[str, bytes]:
    """The user's own definitions are copied, so that the trial's folder can score and build its tasks anywhere."""
    files = {name: path for each in found for name, path in catalogue.files_of(each).items()}
    return {name: path.read_bytes() for name, path in files.items() if name.startswith(f"{OWN_DEFINITIONS}/")}


def _summary(task: Converted) -> str:
    filtered = "" if task.measured.filter == "none" else f" under the filter {task.measured.filter}"
    return f"{len(task.requests):,} questions, {task.origin['shots']}-shot, scored by {task.metric}{filtered}."


def _task_lines(task: Converted, file: str, table: bytes) -> Iterator[str]:
    name, measured = _key(task.definition.name), task.measured
    remarks = {
        "metric": "; ".join(f'"{ours}" is lm-eval\'s {theirs}' for theirs, ours in OUR_METRICS.items()),
        "range": "lm-eval declares none, so check this guess",
    }
    yield f"[tasks.{name}]"
    yield f"# {json.dumps(_summary(task), ensure_ascii=False)[1:-1]}"
    yield from _key_lines({"file": file, **task.keys}, remarks)
    if output_type(task.definition.config) == "multiple_choice" and "metric" not in task.origin:
        yield '# controls = ["surface", "choices_only"]'
    yield f"# sample = {min(200, len(task.requests))}"
    yield ""
    yield f"[tasks.{name}.lm_eval]"
    others = {"metric": measured.others, "filter": measured.other_filters}
    remarks = {key: f"or {', '.join(map(_value, names))}" for key, names in others.items() if names}
    yield from _key_lines(task.origin | {"table_sha256": origin_fingerprint(task.origin, table)}, remarks)
    yield ""


def _suite_lines(suite: Suite) -> Iterator[str]:
    yield f"[suites.{_key(suite.name)}]"
    keys = {"tasks": [trial_name(name) for name in suite.members], "average": suite.average}
    yield from _key_lines(keys, {"average": suite.remark})
    yield ""


def _claim_lines(models: Sequence[str], suites: Sequence[Suite], tasks: Mapping[str, Converted]) -> list[str]:
    """One claim, on the widest suite. Where none can be made yet, it stands as a comment."""
    name, below = (suites[-1].name, suites[-1].tasks) if suites else (next(iter(tasks)), list(tasks)[:1])
    members, cells = [tasks[each] for each in below], [f"{model}/{trial_name(name)}" for model in models]
    test = "greater" if members[0].measured.higher_is_better else "less"
    has_chance = all("metric" in each.keys for each in members)
    if len(cells) > 1:
        lines = ["[claims.second_beats_first]", *_key_lines({"of": cells[1], "over": cells[0], "test": test})]
    elif has_chance:
        lines = ["[claims.above_chance]", *_key_lines({"of": cells[0], "over": "chance", "test": test})]
    else:
        lines = ["[claims.beats_a_number]", *_key_lines({"of": cells[0], "over": 0.5, "test": test})]
    if small := [each.definition.name for each in members if len(each.requests) < _QUESTIONS_FOR_A_CLAIM]:
        remark = f"A claim needs {_QUESTIONS_FOR_A_CLAIM} questions in each task, and {trial_name(small[0])} has fewer."
    elif len(cells) == 1 and not has_chance:
        remark = "With no claim, this is a plain evaluation with intervals."
    else:
        return [
            *lines,
            "# expect = 0.05  # the difference that you expect: `lmtrial plan` then gives the claim's power",
        ]
    return [f"# {line}" for line in (f"{remark} A claim looks like this:", *lines)]


def _key_lines(keys: Mapping[str, Any], remarks: Mapping[str, str] | None = None) -> Iterator[str]:
    for key, value in keys.items():
        yield f"{key} = {_value(value)}" + (f"  # {remarks[key]}" if remarks and key in remarks else "")


def _key(name: str) -> str:
    name = trial_name(name)
    return name if name.isascii() and not {".", "+"} & set(name) else _value(name)


def _value(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too, but for one character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
