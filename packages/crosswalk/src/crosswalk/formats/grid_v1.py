"""`grid.json`. Its sentences come from `sentences_v1`."""

import re
from typing import Literal

from crosswalk.formats.batch_v1 import Digest, Name, Record, Review
from crosswalk.formats.records_v1 import ArmStep, Status
from custody.kit.result import Standing
from nullrunner.kit import DISQUALIFIED, PASS

BOXES = {
    "VG": ("Verified", DISQUALIFIED),
    "VP": ("Verified", PASS),
    "FG": ("Flawed", DISQUALIFIED),
    "FP": ("Flawed", PASS),
}
_NOT_SHOWN = re.compile(
    r"\A# Deviation \d+\n\n(- (Step|Written|Lock|Previous): .*\n){4}|^```(toml)?\r?\n", re.MULTILINE
)


class ShownDeviation(Record, frozen=True):
    """A deviation that bears on a benchmark. It is `late` if that benchmark's test had begun before it was written."""

    name: str
    sha256: Digest
    text: str
    late: bool

    @property
    def title(self) -> str:
        return f"{self.name} (written after the test began)" if self.late else self.name

    @property
    def note(self) -> str:
        return deviation_note(self.text)


class ExploratoryFinding(Record, frozen=True):
    label: str
    wording: str
    figures: ArmStep | None
    power_caveat: bool


class GridEntry(Record, frozen=True):
    """A benchmark, with all that must go wherever it shows. `figures` is null unless both controls hold."""

    benchmark: Name
    label: str
    review: Review
    later_reviews: list[Review]
    status: Status
    wording: str
    explanation: str | None
    borderline: bool
    power_caveat: str | None
    standing: Standing | None
    engine: str | None
    figures: ArmStep | None
    controls: list[str]
    exploratory: list[ExploratoryFinding]
    counts: list[str]
    scope: str | None
    disclosure: str | None
    caveat: str | None
    deviations: list[ShownDeviation]

    @property
    def cautions(self) -> dict[str, str]:
        """The notes that it is never shown without, by their titles."""
        quoted = self.power_caveat and f"“{self.power_caveat}”"
        notes = {"power caveat": quoted, "disclosure": self.disclosure, "caveat": self.caveat}
        return {title: text for title, text in notes.items() if text}


class GridBox(Record, frozen=True):
    code: str
    review: str
    verdict: str
    wording: str
    dots: list[GridEntry]


class Grid(Record, frozen=True):
    """`run_sha256` is that of the run's `public/SHA256SUMS`, and `prereg_sha256` that of the locked document."""

    schema: Literal["crosswalk_grid_v1"]
    title: str
    reviewer: str
    generated: bool
    finished_at: str
    run_sha256: Digest
    prereg_sha256: Digest | None
    framing: list[str]
    boxes: list[GridBox]
    off_grid: list[GridEntry]

    @property
    def entries(self) -> list[GridEntry]:
        return [*(dot for box in self.boxes for dot in box.dots), *self.off_grid]


def deviation_note(text: str) -> str:
    """A deviation's text, without its fences and the header that chains it to the lock."""
    return _NOT_SHOWN.sub("", text).strip()
