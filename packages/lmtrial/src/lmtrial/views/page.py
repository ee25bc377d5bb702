"""`report.html`, and the claims' figure. The page's bytes follow from the folder's records and from these views."""

import functools
import importlib.metadata
import importlib.resources
import unicodedata
import zlib
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from typing import TYPE_CHECKING

from custody.kit import sha256_bytes, sha256_json
from custody.kit.pages import page_environment
from lmtrial.findings import Findings
from lmtrial.views import forest, tables, wording
from lmtrial.views.cautions import cautions
from lmtrial.views.main_table import main_table
from lmtrial.views.methods import methods, runs_before_lock
from lmtrial.views.questions import packed_tasks

if TYPE_CHECKING:
    import jinja2

_NOT_OF_THE_PAGE = ("terminal.py", "claim_lines.py", "documents.py", "rows.py")
_HEAD = 200  # bytes, in which the page names its views before any of the user's text


def render(findings: Findings) -> bytes:
    page = _template("report.html.jinja").render(
        views=views_digest(),
        findings=findings,
        result=findings.result,
        plan=findings.plan,
        trial=findings.trial,
        claims=wording.claims_in_order(findings),
        axes=forest.axes_of(findings),
        main_table=main_table(findings),
        cautions=cautions(findings),
        earlier_runs=runs_before_lock(findings),
        methods=methods(findings),
        packed=packed_tasks(findings),
    )
    return page.encode()


def is_page_of(findings: Findings, page: bytes) -> bool | None:
    """Whether the findings give this page. That is unknown (None) if another version of these views made it."""
    return page == render(findings) if views_digest().encode() in page[:_HEAD] else None


def claims_figure(findings: Findings) -> bytes:
    figure = _template("figure.svg.jinja")
    return figure.render(
        result=findings.result, axes=forest.axes_of(findings), lines=forest.lines_of(findings)
    ).encode()


@functools.cache
def views_digest() -> str:
    """Of all that decides a page's bytes, other than the folder."""
    views, kit = importlib.resources.files("lmtrial.views"), importlib.resources.files("custody.kit")
    files = {
        **{file.name: file for file in views.iterdir() if file.name.endswith(".py")},
        **{file.name: file for file in views.joinpath("templates").iterdir() if file.is_file()},
        **{f"scorers/{name}": file for name, file in _modules(importlib.resources.files("lmtrial.scorers"))},
        **{f"kit/{name}": kit.joinpath(name) for name in ("page.css", "pages.py", "terminal.py")},
    }
    return sha256_json(
        {
            **{
                name: sha256_bytes(file.read_bytes())
                for name, file in files.items()
                if name not in _NOT_OF_THE_PAGE and not name.startswith(".")
            },
            **{name: importlib.metadata.version(name) for name in ("jinja2", "markupsafe")},
            "zlib": [zlib.ZLIB_RUNTIME_VERSION, getattr(zlib, "ZLIBNG_VERSION", None)],
            "unicode": unicodedata.unidata_version,  # it says which characters are shown as escapes
        }
    )


def _modules(folder: Traversable) -> Iterator[tuple[str, Traversable]]:
    """The Python files below a folder, by their paths. A rule's own file words its sentence of the methods."""
    for file in folder.iterdir():
        if file.is_dir():
            yield from ((f"{file.name}/{name}", each) for name, each in _modules(file))
        elif file.name.endswith(".py") and not file.name.startswith("."):
            yield file.name, file


@functools.cache
def _template(name: str) -> "jinja2.Template":
    environment = page_environment("lmtrial/views/templates")
    environment.globals.update(words=wording, tables=tables, plot_width=forest.WIDTH)
    return environment.get_template(name)
