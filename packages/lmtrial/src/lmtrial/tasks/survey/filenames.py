"""What the names of a benchmark's files say: their splits, and their categories."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

from custody import BadInput

_SPLIT_OF = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "validation"),
    "dev": "dev",
    "test": "test",
}
_SPLIT = "|".join(_SPLIT_OF)
_SPLIT_ENDING = re.compile(r"[_.-](test|dev|val|valid|validation|train)$")
# As in test-00000-of-00004, data-00001-of-00002-7ac1f3, part-00003, shard_2 or 0000.
_SHARD = re.compile(
    r"(?:^(?:data|part|shard|chunk))?(?:^|[_.-])\d+-of-\d+(?:-[0-9a-f]+)?$"
    r"|(?:^|[_.-])(?:part|shard|chunk)[_-]?\d+(?:-[0-9a-f-]{8,}.*)?$"
    r"|(?:^|(?<=test)[_.-]|(?<=train)[_.-]|(?<=dev)[_.-]|(?<=validation)[_.-]|^data[_.-])0\d*$"
)
_ALL_CATEGORIES = "all"  # the hub's folder with the rows of all the others


def labels_of(names: Collection[str]) -> dict[str, str]:
    """What tells these files apart, less a split's name: `anatomy_test.csv` and `anatomy_dev.csv` are `anatomy`.

    A question's id begins with its file's label.
    """
    stems = [_parts(name) for name in names]
    labels = [parts[-1] for parts in stems]
    if len(set(labels)) < len(labels):  # as in anatomy/test.parquet
        common = next((at for at, level in enumerate(zip(*stems, strict=False)) if len(set(level)) > 1), 0)
        folders = ["/".join(parts[common:-1]) for parts in stems]
        labels = folders if len(set(folders)) == len(folders) else list(names)
    unsplit = [_SPLIT_ENDING.sub("", label) for label in labels]
    return dict(zip(names, unsplit if len(set(unsplit)) == len(labels) else labels, strict=True))


def shard_categories(names: Collection[str]) -> dict[str, str | None]:
    """Of those files whose own name says only which shard or split they are: the folder that tells them apart."""
    stems = {name: [*_parts(name)[:-1], _bare(_parts(name)[-1])] for name in names}
    places = {name: [part for part in parts if part and part.lower() not in _SPLIT_OF] for name, parts in stems.items()}
    levels = list(zip(*places.values(), strict=False))
    common = next((at for at, level in enumerate(levels) if len(set(level)) > 1), len(levels))
    return {
        name: (stems[name][-1] or "/".join(places[name][common:]) or None)
        for name in names
        if not stems[name][-1] or _SHARD.search(_parts(name)[-1])
    }


def require_one_split(names: Collection[str]) -> None:
    """A model may have been trained on one split, and a published figure is of one."""
    splits: dict[str, str] = {}
    for name in names:
        if split := _split_of(name, names):
            splits.setdefault(split, name)
    if len(splits) > 1:
        wanted = next(splits[split] for split in ("test", "validation", "dev") if split in splits)
        same = [name for name in names if _split_of(name, names) == _split_of(wanted, names)]
        found = ", ".join(f"{split} ({name})" for split, name in splits.items())
        raise BadInput(
            f"these files are of several splits, which would be scored together: {found}. Name the files of one, "
            f"as in {_pattern_for(same)!r}. To pool splits on purpose, give the files names that say no split."
        )


def require_no_whole_beside_parts(names: Collection[str]) -> None:
    """On the hub, a folder `all` holds the rows of the folders beside it again."""
    whole = [name for name in names if _parts(name)[-2:-1] == (_ALL_CATEGORIES,)]
    beside = {_parts(name)[:-2] for name in whole}
    if parts := [name for name in names if name not in whole and _parts(name)[:-2] in beside]:
        raise BadInput(
            f"the folder of {whole[0]} is named for holding all the questions of the folders beside it, such as that "
            f"of {parts[0]}, so each would be scored twice. Name only {_pattern_for(whole)!r}; or rename that folder, "
            "if its questions are its own."
        )


def _split_of(name: str, among: Collection[str]) -> str | None:
    """A name such as `test_prep.csv` says a split only beside one such as `train_prep.csv`."""
    *folders, stem = (part.lower() for part in _parts(name))
    if found := re.search(rf"(?:^|[_. -])({_SPLIT})$", _SHARD.sub("", stem)):
        return _SPLIT_OF[found[1]]
    if inside := re.search(rf"(?<![a-z])({_SPLIT})(?![a-z])", stem):
        twins = {f"{stem[: inside.start()]}{word}{stem[inside.end() :]}" for word in _SPLIT_OF} - {stem}
        if any(_parts(other)[-1].lower() in twins for other in among):
            return _SPLIT_OF[inside[1]]
    return next((_SPLIT_OF[folder] for folder in reversed(folders) if folder in _SPLIT_OF), None)


def _pattern_for(names: Collection[str]) -> str:
    """A glob with a star wherever the names differ."""
    levels = list(zip(*(PurePosixPath(name).parts for name in names), strict=False))
    return str(PurePosixPath(*map(_starred, levels)))


def _starred(texts: tuple[str, ...]) -> str:
    if len(set(texts)) == 1:
        return texts[0]
    start = _shared_start(texts)
    return f"{start}*{_shared_start(tuple(text[len(start) :][::-1] for text in texts))[::-1]}"


def _shared_start(texts: tuple[str, ...]) -> str:
    columns = list(zip(*texts, strict=False))
    return texts[0][: next((at for at, each in enumerate(columns) if len(set(each)) > 1), len(columns))]


def _bare(stem: str) -> str:
    return re.sub(rf"(?i)(?:^|[_.-])(?:{_SPLIT})$", "", _SHARD.sub("", stem))


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(name.removesuffix(".gz")).with_suffix("").parts
