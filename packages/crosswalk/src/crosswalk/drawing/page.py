"""`grid`: a verified run as JSON, an SVG figure and one self-contained page, which has no script."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crosswalk.drawing import wording
from crosswalk.drawing.figure import draw
from crosswalk.formats.batch_v1 import load_batch
from crosswalk.formats.folder_v1 import INTERNAL, RUN
from crosswalk.formats.grid_v1 import Grid
from crosswalk.formats.records_v1 import plain, record_bytes
from crosswalk.pipeline.boxes import place
from crosswalk.pipeline.published import read_published
from custody import BadInput, check_output, seal_bytes
from custody.kit import SUMS_NAME, StrPath
from custody.kit.pages import page_environment
from custody.kit.result import fresh_name
from nullrunner.kit import phrases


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
    template = page_environment("crosswalk/drawing").get_template("grid.html.jinja")
    return template.render(grid=placed, phrases=phrases, wording=wording)
