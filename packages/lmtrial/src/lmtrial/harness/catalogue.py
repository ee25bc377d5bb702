"""From a name of lm-eval's to the definitions of its tasks. No data is read, and no task's Python runs."""

import difflib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from custody import BadInput
from custody.kit import sha256_bytes, sha256_json
from lmtrial.harness.index import Entry, find_entry, folder_index, whole_index
from lmtrial.harness.library import OWN_DEFINITIONS, described, tasks_folder

Config = dict[str, Any]

_FUNCTION = re.compile(r"""!function\s+["']?([^\s"',\]}]+)\.\w+""")
_GROUP_KEYS = ("group", "group_alias", "task", "aggregate_metric_list", "metadata")


@dataclass(frozen=True)
class Definition:
    """One task. `sources` are its own YAML file, and those of the groups that change it."""

    name: str
    config: Config
    sources: tuple[Path, ...]
    changed_by: str | None = None  # the name that was asked for, if that is a group with settings for this task


@dataclass(frozen=True)
class Average:
    """A figure that lm-eval gives for a group, under each of `filters`. If none is named, under each of the tasks'."""

    metric: str
    by_size: bool  # whether a task weighs as much as it has questions
    filters: tuple[str, ...] = ()

    def takes(self, metric: str, filter: str) -> bool:
        return metric == self.metric and (not self.filters or filter in self.filters)


@dataclass(frozen=True)
class Group:
    name: str
    members: Sequence["Definition | Group"]
    averages: tuple[Average, ...] = ()
    sources: tuple[Path, ...] = ()
    is_tag: bool = False


def tasks_in(found: Definition | Group) -> list[Definition]:
    if isinstance(found, Definition):
        return [found]
    return list({task.name: task for member in found.members for task in tasks_in(member)}.values())


def groups_in(found: Definition | Group) -> list[Group]:
    if isinstance(found, Definition):
        return []
    return [found, *(group for member in found.members for group in groups_in(member))]


class Catalogue:
    """lm-eval's definitions, and those in `include_path`, which take the place of any with the same name."""

    def __init__(self, include_path: Path | None = None) -> None:
        if include_path and not include_path.is_dir():
            raise BadInput(f"{include_path} is not a folder. It should hold task definitions, as .yaml files.")
        self.include_path = include_path.resolve() if include_path else None
        self._own = folder_index(self.include_path) if self.include_path else {}

    @property
    def task_names(self) -> list[str]:
        return [name for name, entry in (whole_index() | self._own).items() if entry.kind.name in ("TASK", "PY_TASK")]

    def find(self, name: str, *, import_functions: bool = False) -> Definition | Group:
        """Unless functions are imported, which runs the task's Python, each stands in the config as a path."""
        if self._entry(name) is None:
            raise BadInput(self._unknown(name))
        return _Resolver(self._entry, name, import_functions).named(name, {}, ())

    def files_of(self, found: Definition | Group) -> dict[str, Path]:
        """The YAML and Python files behind a definition. Their names do not depend on where lm-eval is installed."""
        files = {}
        for path in (each for source in found.sources for each in _files_behind(source)):
            if path.is_relative_to(tasks_folder()):
                files[f"lm_eval/{path.relative_to(tasks_folder()).as_posix()}"] = path
            elif self.include_path and path.is_relative_to(self.include_path):
                files[f"{OWN_DEFINITIONS}/{path.relative_to(self.include_path).as_posix()}"] = path
            else:
                raise BadInput(f"{found.name} needs {path}, which is outside --include-path: name a folder above both")
        return files

    def fingerprint(self, definition: Definition) -> str:
        return sha256_json({name: sha256_bytes(path.read_bytes()) for name, path in self.files_of(definition).items()})

    def _entry(self, name: str) -> Entry | None:
        return self._own.get(name) or find_entry(name)

    def _unknown(self, name: str) -> str:
        if "," in name:
            return f"lm-eval has no task {name!r}. Give each name its own --task."
        if Path(name).suffix == ".yaml":
            return f"{name} is a file. Give its folder as --include-path, and the name in it as --task."
        lowered = {known.lower(): known for known in whole_index() | self._own}
        starting = sorted((known for known in lowered if known.startswith(name.lower())), key=len)[:3]
        nearest = dict.fromkeys([*difflib.get_close_matches(name.lower(), lowered, n=3, cutoff=0.8), *starting])
        advice = f"The nearest names are {', '.join(lowered[known] for known in nearest)}." if nearest else ""
        return " ".join([f"lm-eval has no task {name!r}.", advice, *self._unreadable()]).strip()

    def _unreadable(self) -> Iterator[str]:
        """lm-eval passes over a file that it cannot read, so the missing name may be in one."""
        from lm_eval.tasks._yaml_loader import load_yaml

        for path in sorted(self.include_path.rglob("*.yaml")) if self.include_path else []:
            try:
                load_yaml(path, resolve_func=False)
            except Exception as error:  # those of YAML, of the disk and of lm-eval share no class
                yield f"{path} cannot be read ({described(error)})."


@dataclass(frozen=True)
class _Resolver:
    """Follows lm-eval's TaskFactory, which cannot resolve a group without loading the data of all its tasks."""

    entry_of: Callable[[str], Any]
    asked: str
    import_functions: bool

    def named(self, name: str, settings: Config, groups: tuple[Path, ...]) -> Definition | Group:
        from lm_eval.tasks._yaml_loader import load_yaml

        entry = self.entry_of(name)
        if entry.kind.name == "TAG":
            return Group(name, [self.named(each, settings, groups) for each in sorted(entry.tags)], is_tag=True)
        path = entry.yaml_path.resolve()
        config = load_yaml(path) if self.import_functions else entry.cfg
        if entry.kind.name == "GROUP":
            if path in groups:
                raise BadInput(f"the group {name} holds itself")
            return self._group(name, config, settings, (*groups, path))
        return self._task(name, config, settings, (path,), groups)

    def _task(
        self, name: str, config: Config, settings: Config, own: tuple[Path, ...], groups: tuple[Path, ...]
    ) -> Definition:
        changes = {key: value for key, value in settings.items() if key not in ("task", "task_alias", "tag")}
        whole = {key: value for key, value in (config | changes).items() if key not in ("tag", "group", "task_list")}
        whole["task"] = name
        return Definition(name, whole, (*own, *groups), self.asked) if changes else Definition(name, whole, own)

    def _group(self, name: str, config: Config, settings: Config, groups: tuple[Path, ...]) -> Group:
        settings = {key: value for key, value in config.items() if key not in _GROUP_KEYS} | settings
        listed = config.get("task")
        members = [self._member(name, item, settings, groups) for item in (listed if isinstance(listed, list) else [])]
        if not members:
            raise BadInput(f"the group {name} has no list of tasks")
        averages = tuple(
            Average(metric_name(each["metric"]), each.get("weight_by_size", True), _one_or_more(each, "filter_list"))
            for each in _one_or_more(config, "aggregate_metric_list")
        )
        return Group(name, members, averages, groups[-1:])

    def _member(self, group: str, item: str | Config, settings: Config, groups: tuple[Path, ...]) -> Definition | Group:
        own = item if isinstance(item, dict) else {"task": item}
        if "group" in own and self.entry_of(own["group"]) is None:
            return self._group(f"{group}::{own['group']}", own, settings, groups)
        name = str(own.get("group", own.get("task")))
        settings = settings | {key: value for key, value in own.items() if key not in ("group", "task")}
        if self.entry_of(name):
            return self.named(name, settings, groups)
        if "dataset_path" not in settings and "custom_dataset" not in settings:
            raise BadInput(f"the group {group} lists {name!r}, which lm-eval does not define")
        return self._task(f"{group}::{name}", {}, settings, (), groups)


def metric_name(metric: Any) -> str:
    """A metric is a name, or a function, or the path that stands for a function that was not imported."""
    if callable(metric):
        return str(metric.__name__)
    return str(metric).rpartition(".")[2] if os.sep in str(metric) and Path(metric).is_absolute() else str(metric)


def _one_or_more(config: Config, key: str) -> tuple[Any, ...]:
    value = config.get(key) or []
    return tuple(value) if isinstance(value, list) else (value,)


def _files_behind(path: Path) -> Iterator[Path]:
    from lm_eval.tasks._yaml_loader import load_yaml

    yield path
    for module in _FUNCTION.findall(path.read_text("utf-8")):
        if (source := path.parent / f"{module.replace('.', '/')}.py").is_file():
            yield source.resolve()
    for name in _one_or_more(load_yaml(path, resolve_func=False, recursive=False), "include"):
        yield from _files_behind((path.parent / name).resolve())
