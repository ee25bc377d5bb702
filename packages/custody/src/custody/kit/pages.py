"""How every package sets up its self-contained pages."""

import importlib.resources
from typing import TYPE_CHECKING, Any, cast

from custody.kit.terminal import printable

if TYPE_CHECKING:
    import jinja2


class _CompiledTemplates(dict[str, bytes]):
    """Compiling takes longer than rendering, and one command may render a page many times. Jinja checks the source."""

    def set(self, key: str, value: bytes, timeout: int | None = None) -> None:
        self[key] = value


_COMPILED = _CompiledTemplates()


def page_environment(*folders: str) -> "jinja2.Environment":
    """For the templates in these folders, each named as `package/folder`. They may use `stylesheet`."""
    import jinja2  # the sibling that makes a page depends on it

    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(*folder.split("/", 1)) for folder in folders]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=visible,
        bytecode_cache=jinja2.MemcachedBytecodeCache(cast(Any, _COMPILED)),  # it takes any store with get and set
    )
    environment.globals["stylesheet"] = importlib.resources.files("custody.kit").joinpath("page.css").read_text("utf-8")
    return environment


def visible(value: object) -> object:
    """A control or direction character shows as its escape, so that it can neither hide nor reorder text."""
    return "\n".join(map(printable, value.split("\n"))) if type(value) is str else value
