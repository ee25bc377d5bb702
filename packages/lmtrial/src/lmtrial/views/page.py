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
from lmtrial.folder.results import last_digest
from lmtrial.views import overview, tables, wording
from lmtrial.views.cautions import cautions
from lmtrial.views.escapes import on_the_page
from lmtrial.views.listing.prompts import missing_prompts
from lmtrial.views.listing.questions import packed_tasks
from lmtrial.views.main_table import main_table
from lmtrial.views.methods import methods, runs_before_lock
from lmtrial.views.plots import forest
from lmtrial.views.plots.curves import pass_curves

if TYPE_CHECKING:
    import jinja2

_MOST_ROWS = 200  # of a table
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
        main_table=main_table(findings, suites_first=True),
        cautions=cautions(findings),
        earlier_runs=runs_before_lock(findings),
        methods=methods(findings),
        amendments_of=overview.amendments_of_claims(findings),
        curves={task: pass_curves(findings, task) for task in findings.trial.tasks},
        packed=packed_tasks(findings),
        missing_prompts=list(missing_prompts(findings)),
    )
    return page.encode()


def is_page_of(findings: Findings, page: bytes) -> bool | None:
    """Whether the findings give this page. That is unknown (None) if another version of these views made it."""
    return page == render(findings) if views_digest().encode() in page[:_HEAD] else None


def claims_figure(findings: Findings) -> bytes:
    figure = _template("figure.svg.jinja")
    return figure.render(
        result=findings.result,
        axes=forest.axes_of(findings),
        lines=forest.lines_of(findings),
        digest=last_digest(findings.marker.archive),
    ).encode()


@functools.cache
def views_digest() -> str:
    """Of all that decides a page's bytes, other than the folder.

    That is more than the views: a rule words its own sentence of the methods, and a call lays out its own prompt.
    """
    package, kit = importlib.resources.files("lmtrial"), importlib.resources.files("custody.kit")
    files = {
        **dict(_files(package, "", (".py", ".jinja", ".css", ".js"))),
        **{f"kit/{name}": kit.joinpath(name) for name in ("page.css", "pages.py", "terminal.py")},
    }
    return sha256_json(
        {
            **{name: sha256_bytes(file.read_bytes()) for name, file in files.items()},
            **{name: importlib.metadata.version(name) for name in ("jinja2", "markupsafe")},
            "zlib": [zlib.ZLIB_RUNTIME_VERSION, getattr(zlib, "ZLIBNG_VERSION", None)],
            "unicode": unicodedata.unidata_version,  # it says which characters are shown as escapes
        }
    )


def _files(folder: Traversable, path: str, suffixes: tuple[str, ...]) -> Iterator[tuple[str, Traversable]]:
    """Those below a folder, by their paths."""
    for file in folder.iterdir():
        if file.is_dir():
            yield from _files(file, f"{path}{file.name}/", suffixes)
        elif file.name.endswith(suffixes) and not file.name.startswith("."):
            yield f"{path}{file.name}", file


@functools.cache
def _template(name: str) -> "jinja2.Template":
    environment = page_environment("lmtrial/views/templates")
    environment.finalize = on_the_page
    environment.globals.update(
        words=wording, overview=overview, tables=tables, plot_width=forest.WIDTH, most_rows=_MOST_ROWS
    )
    return environment.get_template(name)
