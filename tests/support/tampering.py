"""Changed copies of a stored result."""

import copy
import json


def places(value, at=(), *, entries=1):
    """The path to every field, through the first `entries` of each list."""
    children = (
        value.items() if isinstance(value, dict) else enumerate(value[:entries]) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield (*at, key)
        yield from places(child, (*at, key), entries=entries)


def another(value):
    """A different value, of the same type where there is one."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value - 1
    if isinstance(value, str):
        return value[:-1] + ("1" if value.endswith("0") else "0")
    if isinstance(value, dict):
        return {**value, "added": 1}
    return [*value, value[0] if value else 1] if isinstance(value, list) else "set"


def changed(result, place, change=another):
    """Only the containers on the way to `place` are copied."""
    root = parent = copy.copy(result)
    for key in place[:-1]:
        parent[key] = copy.copy(parent[key])
        parent = parent[key]
    parent[place[-1]] = change(parent[place[-1]])
    return root


def saved(result, folder):
    path = folder / "changed.json"
    path.write_text(json.dumps(result))
    return path
