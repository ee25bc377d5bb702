"""`init`: copy a benchmark into a new folder, and draft a trial of it that runs as it is."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import msgspec

from benchfile import KeyKind, Layout
from custody import BadInput, check_output
from custody.kit import Advice, StrPath
from lmscore.kit import is_folder
from lmtrial.drafts.benchmark import read_benchmark
from lmtrial.drafts.draft import SCORER, Form, Told
from lmtrial.drafts.models import ModelHints, model_hints, suit_models
from lmtrial.drafts.task import draft_task
from lmtrial.harness.drafting import Wanted, draft_tasks
from lmtrial.tasks.files import matching, read_file, require_one_benchmark
from lmtrial.tasks.trialfile import TRIAL, parse_trial

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def init(
    data: StrPath | None = None,
    *,
    out: StrPath,
    models: Sequence[StrPath] = (),
    tasks: Sequence[str] = (),
    shots: int | None = None,
    include_path: StrPath | None = None,
    metric: str | None = None,
    filter: str | None = None,
    allow_code: bool = False,
    notify: Callable[[str], None] | None = None,
    options: Sequence[str] = (),
    key: str | None = None,
    key_kind: KeyKind | None = None,
    keys_file: StrPath | None = None,
    id: str | None = None,
    category: str | None = None,
    header: bool | None = None,
    encoding: str = "utf-8",
    join_continuations: bool = False,
    fixed_options: Sequence[str] = (),
    question: Sequence[str] = (),
    answer: str | None = None,
    form: Form | None = None,
    scorer: str | None = None,
) -> dict[str, Any]:
    """`data` is a file, a folder or a glob. `models` are ids on the hub, or folders.

    `question`, `answer`, `form` and `scorer` say what the file alone does not. The rest are the task's reading keys.
    In the place of `data`, `tasks` are names of lm-eval's, which the arguments up to `notify` serve.
    """
    folder = Path(out)
    check_output(folder / TRIAL)
    wanted = Wanted(_listed(tasks), shots, Path(include_path) if include_path else None, metric, filter, allow_code)
    if data is None:
        of_files = (options, key, key_kind, keys_file, id, category, join_continuations, fixed_options, question)
        if any((*of_files, answer, form, scorer, header is not None, encoding != "utf-8")) and tasks:
            raise BadInput("with --task, lm-eval reads the data: leave out the flags that say how to read a file")
        return _init_tasks(wanted, folder, models, notify)
    if wanted != Wanted(()):
        raise BadInput(
            "--task takes the place of a file, and --shots, --include-path, --metric, --filter and --allow-code go "
            "with it. Give each name its own --task. For a file, set `shots` and `metric` in the draft."
        )
    names = matching(Path(), os.fspath(data))
    require_one_benchmark(names)
    given: dict[str, Any] = {
        "options": _listed(options),
        "fixed_options": _listed(fixed_options),
        "key": key,
        "key_kind": key_kind,
        "id": id,
        "category": category,
        "header": header,
        "encoding": encoding,
        "join_continuations": join_continuations,
        "keys_file": None if keys_file is None else Path(keys_file).name,
    }
    copies, place = _copies(os.fspath(data), names)
    if keys_file is not None:
        copies[Path(keys_file).name] = os.fspath(keys_file)
    if scorer is not None:
        program, _, function = scorer.rpartition(":")
        if not program.endswith(".py") or not function.isidentifier():
            raise BadInput(Advice(f"{scorer!r} names no function in a file: write ", SCORER))
        copies[Path(program).name], scorer = program, f"{Path(program).name}:{function}"
    try:
        layout = msgspec.convert(given, Layout)
        told = msgspec.convert({"question": _listed(question), "answer": answer, "form": form, "scorer": scorer}, Told)
    except msgspec.ValidationError as error:
        raise BadInput(f"a bad option: {error}") from error
    files = [read_file(Path(), name) for name in names]
    keys = None if keys_file is None else read_file(Path(), os.fspath(keys_file)).data
    benchmark = read_benchmark(files, layout, keys, told)
    draft = draft_task(benchmark, told)
    places = model_places(models, folder)
    hints = {name: _hints(*place, folder) if draft.writes else ModelHints() for name, place in places.items()}
    suit_models(draft, hints)
    reading = {name: value for name, value in given.items() if value != getattr(Layout(), name)}
    draft.keys = {"file": place, **reading, **benchmark.keys, **draft.keys}
    name = _name(Path(place.split("/")[0]).name.split(".")[0], "task")
    tables = models_text(places, hints, chat="messages" in draft.keys)
    text = _rendered("trial", name=name, draft=draft, notes=benchmark.notes, models=places, models_text=tables)
    parse_trial(text)
    _write({name: read_file(Path(), source).data for name, source in copies.items()}, folder)
    (folder / TRIAL).write_bytes(text.encode())
    return {
        "path": str(folder / TRIAL),
        "task": name,
        "kind": draft.kind,
        "files": list(copies),
        "reading": [*benchmark.notes, *draft.notes],
        "warnings": [str(doubt) for doubt in draft.doubts],
    }


def _init_tasks(
    wanted: Wanted, folder: Path, models: Sequence[StrPath], notify: Callable[[str], None] | None
) -> dict[str, Any]:
    if not wanted.names:
        raise BadInput("name a benchmark: a file as DATA, or a task of lm-eval's with --task")
    places = model_places(models, folder)
    draft = draft_tasks(wanted, list(places), notify=notify)
    title = f"{' and '.join(places)} on {', '.join(wanted.names)}"
    text = _rendered("head", title=title) + models_text(places, {}) + draft.text
    parse_trial(text)
    _write(draft.files, folder)
    (folder / TRIAL).write_bytes(text.encode())
    return {
        "path": str(folder / TRIAL),
        "tasks": draft.tasks,
        "suites": draft.suites,
        "files": list(draft.files),
        "reading": draft.reading,
        "warnings": draft.warnings,
    }


def models_text(places: Mapping[str, tuple[str, str]], hints: Mapping[str, ModelHints], *, chat: bool = False) -> str:
    """The tables of the models, as `trial.toml` has them."""
    return _rendered("models", models=places, hints={name: hints.get(name, ModelHints()) for name in places}, chat=chat)


def _hints(key: str, place: str, folder: Path) -> ModelHints:
    """The default model does not think, and has room for any draft. So with it, `init` needs no network."""
    if key == "id":
        return ModelHints() if place == DEFAULT_MODEL else model_hints(place)
    return model_hints(Path(os.path.normpath(folder.resolve() / place)))


def _rendered(template: str, **values: object) -> str:
    drafts = jinja2.Environment(
        loader=jinja2.PackageLoader("lmtrial", "views"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return drafts.get_template(f"{template}.toml.jinja").render(toml=_toml, **values)


def _listed(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _copies(data: str, names: Sequence[str]) -> tuple[dict[str, str], str]:
    """The file that each copy is made from, and what the task's `file` says."""
    if list(names) == [data]:
        return {Path(data).name: data}, Path(data).name
    common = Path(os.path.commonpath([Path(name).absolute().parent for name in names]))
    top = _name(common.name, "data") + "_files"
    copies = {f"{top}/{Path(name).absolute().relative_to(common).as_posix()}": name for name in names}
    return copies, top if all(name.count("/") == 1 for name in copies) else f"{top}/**"


def _write(files: Mapping[str, bytes], folder: Path) -> None:
    """A file that already lies there, as when the trial is made beside its data, is left as it is."""
    contents = {folder / name: content for name, content in files.items()}
    for path, content in contents.items():
        if not path.is_file() or path.read_bytes() != content:
            check_output(path)
    for path, content in contents.items():
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def model_places(models: Sequence[StrPath], folder: Path) -> dict[str, tuple[str, str]]:
    """By name, the key that says where the model is, and its value."""
    found: dict[str, tuple[str, str]] = {}
    for model in [models] if isinstance(models, str) else models or [DEFAULT_MODEL]:
        name = _name(Path(model).absolute().name, "model")
        name = f"{name}-{len(found) + 1}" if name in (*found, "surface") else name
        if is_folder(model):
            found[name] = (
                "path",
                Path(os.path.relpath(Path(model).expanduser().resolve(), folder.resolve())).as_posix(),
            )
        else:
            found[name] = ("id", os.fspath(model))
    return found


def _name(text: str, otherwise: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[:50] or otherwise


def _toml(value: object) -> str:
    """JSON's strings, lists and booleans are TOML's too, but for one character."""
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_toml(each)}' for key, each in value.items())} }}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
