"""`init`: copy a benchmark into a new folder, and draft a trial of it that runs as it is."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import msgspec

from benchfile import KeyKind, Layout, NoOptions, QuestionFile, parse_table, read_questions
from custody import BadInput, check_output
from custody.kit import StrPath
from lmscore.kit import is_folder
from lmtrial.tasks.files import matching, read_file
from lmtrial.tasks.guessing import choice_prompts, generation_keys
from lmtrial.tasks.trialfile import TRIAL, parse_trial

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT_SAMPLE = 200


def init(
    data: StrPath,
    *,
    out: StrPath,
    models: Sequence[StrPath] = (),
    options: Sequence[str] = (),
    key: str | None = None,
    key_kind: KeyKind | None = None,
    keys_file: StrPath | None = None,
    id: str | None = None,
    category: str | None = None,
    header: bool | None = None,
    encoding: str = "utf-8",
    join_continuations: bool = False,
) -> dict[str, Any]:
    """`data` is a file, a folder or a glob. `models` are ids on the hub, or folders. The rest is as in `build-mc`."""
    folder, names = Path(out), matching(Path(), os.fspath(data))
    check_output(folder / TRIAL)
    given: dict[str, Any] = {
        "options": [options] if isinstance(options, str) else list(options),
        "key": key,
        "key_kind": key_kind,
    }
    given |= {
        "id": id,
        "category": category,
        "header": header,
        "encoding": encoding,
        "join_continuations": join_continuations,
    }
    given["keys_file"] = None if keys_file is None else Path(keys_file).name
    try:
        layout = msgspec.convert(given, Layout)
    except msgspec.ValidationError as error:
        raise BadInput(f"a bad option: {error}") from error
    copies, place = _copies(os.fspath(data), names)
    if keys_file is not None:
        copies[Path(keys_file).name] = os.fspath(keys_file)
    keys = {name: value for name, value in given.items() if value != getattr(Layout(), name) and value != []}
    keys = {"file": place, **keys}
    task, notes = _guess(names[0], layout, keys_file)
    name = _name(Path(place.split("/")[0]).name.split(".")[0], "task")
    drafts = jinja2.Environment(
        loader=jinja2.PackageLoader("lmtrial", "views"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    text = drafts.get_template("trial.toml.jinja").render(
        toml=_toml,
        name=name,
        keys=keys,
        notes=notes,
        models=_models(models, folder),
        **task | {"sample": min(task["sample"], DEFAULT_SAMPLE)},
    )
    parse_trial(text)
    _copy(copies, folder)
    (folder / TRIAL).write_bytes(text.encode())
    kind = "choice" if task["has_options"] else "generation"
    return {"path": str(folder / TRIAL), "task": name, "kind": kind, "files": list(copies), "reading": notes}


def _guess(name: str, layout: Layout, keys_file: StrPath | None) -> tuple[dict[str, Any], list[str]]:
    """From the first file: a choice task if it has options, and otherwise a generation task."""
    data = read_file(Path(), name).data
    keys = None if keys_file is None else read_file(Path(), os.fspath(keys_file)).data
    try:
        found: QuestionFile = read_questions(data, layout, source=name, keys=keys)
    except NoOptions as error:
        table = parse_table(data, source=name, header=layout.header is not False, encoding=layout.encoding)
        guessed = generation_keys(table)
        if guessed is None:
            raise BadInput(f"{error}\n  If it has no options, name its columns `question` and `answer`.") from error
        return {"has_options": False, **guessed}, list(table.notes)
    return {"has_options": True, "sample": len(found.questions), "shots": 0, **choice_prompts(found)}, list(found.notes)


def _copies(data: str, names: Sequence[str]) -> tuple[dict[str, str], str]:
    """The file that each copy is made from, and what the task's `file` says."""
    if list(names) == [data]:
        return {Path(data).name: data}, Path(data).name
    common = Path(os.path.commonpath([Path(name).absolute().parent for name in names]))
    top = _name(common.name, "data") + "_files"
    copies = {f"{top}/{Path(name).absolute().relative_to(common).as_posix()}": name for name in names}
    return copies, top if all(name.count("/") == 1 for name in copies) else f"{top}/**"


def _copy(copies: dict[str, str], folder: Path) -> None:
    """A file that already lies there, as when the trial is made beside its data, is left as it is."""
    contents = {folder / name: read_file(Path(), source).data for name, source in copies.items()}
    for path, content in contents.items():
        if not path.is_file() or path.read_bytes() != content:
            check_output(path)
    for path, content in contents.items():
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def _models(models: Sequence[StrPath], folder: Path) -> dict[str, tuple[str, str]]:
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
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
