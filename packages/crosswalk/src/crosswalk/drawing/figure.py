"""`grid.svg`: the grid as a figure that stands alone, so it carries every caveat that its dots need.

SVG does not wrap text. Lines are broken here, by widths that are a little more than those of common sans-serif fonts.
"""

import html
import re
import textwrap
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field

from crosswalk.drawing import wording
from crosswalk.formats.grid_v1 import Grid, GridBox, GridEntry
from custody.kit.terminal import printable
from nullrunner.kit import DISQUALIFIED, PASS, phrases

WIDTH, MARGIN, ROW_LABEL, GAP, PADDING = 1100, 36, 120, 10, 18
BOX_WIDTH = (WIDTH - 2 * MARGIN - ROW_LABEL - GAP) // 2
INK, MUTED, RULE, TINT, ACCENT, CAUTION = "#1b2330", "#586273", "#d9dee6", "#f4f6f9", "#23558c", "#8a5a00"
STANDINGS = {"locked": ("■", "#1d6b3c"), "pinned": ("□", ACCENT), "exploratory": ("△", CAUTION)}


@dataclass
class TextColumn:
    """Paragraphs set one below the other. `y` is where the next one begins."""

    x: float
    y: float
    width: float
    parts: list[str] = field(default_factory=list)

    def write(
        self, text: str, *, size: int = 13, colour: str = INK, bold: bool = False, link: str | None = None, gap: int = 0
    ) -> None:
        self.y += gap
        style = f'font-size="{size}" fill="{ACCENT if link else colour}"' + (' font-weight="700"' if bold else "")
        for line in _wrap(
            printable(re.sub(r"[ \r\n]+", " ", text.strip(" \r\n"))), self.width / size / (1.08 if bold else 1)
        ):
            drawn = f'<text x="{self.x:g}" y="{self.y + size:g}" {style}>{html.escape(line)}</text>'
            self.parts.append(f'<a href="{html.escape(printable(link))}">{drawn}</a>' if link else drawn)
            self.y += round(size * 1.42)


def draw(grid: Grid) -> str:
    page = TextColumn(MARGIN, MARGIN - 6, WIDTH - 2 * MARGIN)
    page.write(grid.title, size=22, bold=True)
    if grid.generated:
        page.write(wording.GENERATED, size=14, colour=CAUTION, bold=True, gap=2)
    page.write(" ".join(grid.framing), colour=MUTED, gap=4)
    page.y += 18
    for index, verdict in enumerate((DISQUALIFIED, PASS)):
        heading = TextColumn(_left(index) + PADDING, page.y, BOX_WIDTH, page.parts)
        heading.write(f"Cue test: {verdict}", size=15, bold=True)
    page.y += 30
    _row(page, grid, grid.boxes[:2])
    _row(page, grid, grid.boxes[2:])
    if grid.off_grid:
        page.write("Not on the grid", size=15, bold=True, gap=14)
    for entry in grid.off_grid:
        page.write(f"{entry.label} – {entry.wording}", size=14, gap=8)
        _credit(page, entry, grid.reviewer)
    page.write("Notes", size=15, bold=True, gap=20)
    for note in _notes(grid):
        page.write(note, size=12, colour=MUTED, gap=5)
    height = page.y + MARGIN - 6
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height:g}" '
            f'viewBox="0 0 {WIDTH} {height:g}" font-family="Helvetica, Arial, sans-serif">',
            f"<title>{html.escape(printable(grid.title))}</title>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            *page.parts,
            "</svg>\n",
        ]
    )


def _left(index: int) -> int:
    return MARGIN + ROW_LABEL + index * (BOX_WIDTH + GAP)


def _row(page: TextColumn, grid: Grid, boxes: list[GridBox]) -> None:
    label = TextColumn(MARGIN, page.y + PADDING, ROW_LABEL - GAP)
    label.write(grid.reviewer, colour=MUTED)
    label.write(boxes[0].review, size=15, bold=True)
    columns = [_box(box, grid.reviewer, _left(index), page.y) for index, box in enumerate(boxes)]
    height = max(150, *(column.y + PADDING - page.y for column in (label, *columns)))
    for index, column in enumerate(columns):
        page.parts.append(
            f'<g class="box" id="{boxes[index].code}"><rect x="{_left(index)}" y="{page.y:g}" width="{BOX_WIDTH}" '
            f'height="{height:g}" rx="6" fill="{TINT}" stroke="{RULE}"/>'
        )
        page.parts += [*column.parts, "</g>"]
    page.parts += label.parts
    page.y += height + GAP


def _box(box: GridBox, reviewer: str, x: float, y: float) -> TextColumn:
    column = TextColumn(x + PADDING, y + PADDING, BOX_WIDTH - 2 * PADDING)
    column.write(box.wording, colour=MUTED, bold=True)
    column.x, column.width = column.x + 22, column.width - 22
    for dot in box.dots:
        column.y += 14
        column.parts.append(
            f'<circle cx="{column.x - 15:g}" cy="{column.y + 10:g}" r="6" fill="{"#fff" if dot.borderline else INK}" '
            f'stroke="{INK}" stroke-width="2"/>'
        )
        column.write(dot.label, size=15, bold=True)
        if dot.borderline:
            column.write(phrases.BORDERLINE, colour=CAUTION, bold=True)
        for line in wording.figures(dot.figures) if dot.figures else ():
            column.write(line)
        _credit(column, dot, reviewer)
    return column


def _credit(column: TextColumn, entry: GridEntry, reviewer: str) -> None:
    if entry.engine and entry.standing:
        mark, colour = STANDINGS[entry.standing]
        column.write(f"{mark} Standing: {entry.standing}", size=12, colour=colour, bold=entry.standing == "locked")
        column.write(f"Engine: {entry.engine}.", size=12, colour=MUTED)
    for review in (entry.review, *entry.later_reviews):
        whose = f"{reviewer}'s {'' if review is entry.review else 'later '}verdict"
        column.write(f"{whose}: “{review.verdict}”, {wording.day(review.date)}", size=12, colour=MUTED)
        if review.url:
            column.write(review.url, size=12, link=review.url)
    if marks := [*entry.cautions, *(change.name for change in entry.deviations)]:
        column.write(f"See the notes: {', '.join(marks)}.", size=12, colour=CAUTION)


def _notes(grid: Grid) -> Iterator[str]:
    yield f"DISQUALIFIED: {phrases.MEANING[DISQUALIFIED]}"
    yield phrases.MEANING[PASS]
    if any(entry.borderline for entry in grid.entries):
        yield wording.BORDERLINE_NOTE
    if any(entry.power_caveat for entry in grid.entries):
        yield f"Power caveat: “{phrases.POWER_CAVEAT}”"
    for entry in grid.entries:
        notes = {"scope": entry.scope, "disclosure": entry.disclosure, "caveat": entry.caveat}
        notes |= {each.title: textwrap.shorten(each.note, 500, placeholder=" …") for each in entry.deviations}
        yield from (f"{entry.label}, {kind}: {text}" for kind, text in notes.items() if text)
    yield f"Run of {grid.finished_at[:10]}. SHA-256 of its public SHA256SUMS: {grid.run_sha256}"


def _wrap(text: str, ems: float) -> Iterator[str]:
    """At spaces, or inside a word that is longer than a line."""
    start, used = 0, 0.0
    for end, character in enumerate(text):
        used += _width(character)
        if used > ems and end > start:
            space = text.rfind(" ", start + 1, end + 1)
            yield text[start : space if space > 0 else end]
            start = space + 1 if space > 0 else end
            used = sum(map(_width, text[start : end + 1]))
    yield text[start:]


def _width(character: str) -> float:
    if character in "mwMW@%…" or unicodedata.east_asian_width(character) in "WF":
        return 0.86 if character in "mw" else 1.02
    return 0.31 if character in " fijlt.,:;'()[]/!I" else 0.76 if character.isupper() else 0.58
