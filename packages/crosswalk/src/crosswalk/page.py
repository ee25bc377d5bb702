"""`grid`: a verified run as JSON, an SVG figure and one self-contained page, which has no script."""

import importlib.resources
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crosswalk import wording
from crosswalk.batch import load_batch
from crosswalk.boxes import Grid, place
from crosswalk.figure import draw
from crosswalk.publish import RUN
from crosswalk.records import plain, record_bytes
from crosswalk.verification import read_published
from crosswalk.workspace import INTERNAL
from custody import BadInput, check_output, seal_bytes
from custody.page import stylesheet
from custody.pins import StrPath
from custody.result import fresh_name
from custody.sums import SUMS_NAME
from nullrunner import outcome


@dataclass(frozen=True)
class Drawn:
    """The grid's three sealed files. `record` is the content of the first."""

    json: Path
    svg: Path
    html: Path
    record: dict[str, Any]


def grid(run: StrPath, *, out: StrPath | None = None, batch: StrPath | None = None) -> Drawn:
    """Draw a run, from its folder or its `public/`. `batch` is its batch file with `later_reviews` added."""
    folder = fresh_name("grid", "") if out is None else Path(out)
    paths = [folder / f"grid.{suffix}" for suffix in ("json", "svg", "html")]
    for path in paths:
        check_output(path)
    for above in (folder.resolve(), *folder.resolve().parents):
        if (above / SUMS_NAME).exists() and any((above / name).exists() for name in (RUN, INTERNAL)):
            raise BadInput(f"{above} is sealed, and would not verify with the grid in it: choose another --out")
    placed = place(read_published(Path(run)), None if batch is None else load_batch(batch).batch)
    for path, data in zip(paths, (record_bytes(placed), draw(placed).encode(), render(placed).encode()), strict=True):
        seal_bytes(path, data)
    return Drawn(paths[0], paths[1], paths[2], plain(placed))


def render(placed: Grid) -> str:
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = importlib.resources.files("crosswalk").joinpath("grid.html.jinja").read_text("utf-8")
    return environment.from_string(template).render(
        grid=placed, stylesheet=stylesheet(), outcome=outcome, wording=wording
    )
