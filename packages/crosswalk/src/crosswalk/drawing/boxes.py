"""Section 4: each benchmark in its box, or off the grid with the reason. This is `grid.json`."""

import re
from typing import Literal

import msgspec

from crosswalk.drawing import wording
from crosswalk.formats.batch_v1 import Batch, Digest, Name, Record, Review
from crosswalk.formats.records_v1 import Arm, ArmName, BuildRecord, Result, Status, Step
from crosswalk.pipeline.verification import Published
from crosswalk.prereg.deviations import amend
from custody import BadInput
from custody.kit.result import Standing
from nullrunner.kit import DISQUALIFIED, PASS, SMALL_N, phrases

BOXES = {
    "VG": ("Verified", DISQUALIFIED),
    "VP": ("Verified", PASS),
    "FG": ("Flawed", DISQUALIFIED),
    "FP": ("Flawed", PASS),
}
_NOT_SHOWN = re.compile(
    r"\A# Deviation \d+\n\n(- (Step|Written|Lock|Previous): .*\n){4}|^```(toml)?\r?\n", re.MULTILINE
)


class Change(Record, frozen=True):
    """A deviation that bears on a benchmark. It is `late` if that benchmark's test had begun before it was written."""

    name: str
    sha256: Digest
    text: str
    late: bool

    @property
    def title(self) -> str:
        return self.name + (" (written after the test began)" if self.late else "")

    @property
    def note(self) -> str:
        """The text, without its fences and the header that chains it to the lock."""
        return _NOT_SHOWN.sub("", self.text).strip()


class Exploratory(Record, frozen=True):
    label: str
    wording: str
    figures: Step | None
    power_caveat: bool


class Entry(Record, frozen=True):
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
    figures: Step | None
    controls: list[str]
    exploratory: list[Exploratory]
    counts: list[str]
    scope: str | None
    disclosure: str | None
    caveat: str | None
    deviations: list[Change]

    @property
    def cautions(self) -> dict[str, str]:
        """The notes that it is never shown without, by their titles."""
        quoted = self.power_caveat and f"“{self.power_caveat}”"
        notes = {"power caveat": quoted, "disclosure": self.disclosure, "caveat": self.caveat}
        return {title: text for title, text in notes.items() if text}


class Box(Record, frozen=True):
    code: str
    review: str
    verdict: str
    wording: str
    dots: list[Entry]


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
    boxes: list[Box]
    off_grid: list[Entry]

    @property
    def entries(self) -> list[Entry]:
        return [*(dot for box in self.boxes for dot in box.dots), *self.off_grid]


def place(run: Published, later: Batch | None = None) -> Grid:
    """A dot keeps the box of the verdict that stood at the lock. `later` adds verdicts that came since."""
    batch = run.batch if later is None else _with_later_reviews(run.batch, later)
    bearing = amend(batch, run.lock.deviations if run.lock else ()).bearing
    entries = [_entry(run, batch, result, bearing[result.benchmark]) for result in run.record.results]
    return Grid(
        schema="crosswalk_grid_v1",
        title=batch.title,
        reviewer=batch.reviewer,
        generated=batch.generated,
        finished_at=run.record.finished_at,
        run_sha256=run.sha256,
        prereg_sha256=run.lock.sha256 if run.lock else None,
        framing=wording.framing(batch.reviewer),
        boxes=[
            Box(
                code,
                review,
                verdict,
                f"{batch.reviewer} {review}; {phrases.WORDING[verdict]}",
                [entry for entry in entries if (entry.review.verdict, entry.status) == (review, verdict)],
            )
            for code, (review, verdict) in BOXES.items()
        ],
        off_grid=[entry for entry in entries if (entry.review.verdict, entry.status) not in BOXES.values()],
    )


def _entry(run: Published, batch: Batch, result: Result, bearing: tuple[int, ...]) -> Entry:
    benchmark, build = batch.benchmarks[result.benchmark], run.builds.get(result.benchmark)
    pooled = result.arms.get("pooled")
    outcome = pooled.outcome if pooled else None
    explanation = result.detail or phrases.MEANING.get(result.status)
    if outcome and outcome.has_verdict and benchmark.review.verdict == "Not enough info":
        explanation = f"The grid has no row for the verdict Not enough info. {explanation}"
    return Entry(
        benchmark=result.benchmark,
        label=benchmark.label,
        review=benchmark.review,
        later_reviews=list(benchmark.later_reviews),
        status=result.status,
        wording=wording.outcome(result),
        explanation=explanation,
        borderline=bool(outcome and outcome.borderline),
        power_caveat=phrases.POWER_CAVEAT if outcome and outcome.power_caveat else None,
        standing=result.standing,
        engine=wording.engine(pooled) if pooled else None,
        figures=wording.shown_step(pooled) if pooled else None,
        controls=wording.controls(pooled, build) if pooled and build else [],
        exploratory=[_exploratory(name, arm, build) for name, arm in result.arms.items() if build and name != "pooled"],
        counts=wording.counts(build) if build else [],
        scope=benchmark.scope,
        disclosure=benchmark.disclosure,
        caveat=benchmark.caveat,
        deviations=[
            Change(each.name, each.sha256, each.text, bool(pooled and build and each.number > len(build.deviations)))
            for each in (run.lock.deviations if run.lock else ())
            if each.number in bearing
        ],
    )


def _exploratory(name: ArmName, arm: Arm, build: BuildRecord) -> Exploratory:
    """Both arms count questions for the power caveat."""
    step = wording.shown_step(arm)
    return Exploratory(
        wording.ARM_LABELS[name],
        wording.arm_outcome(arm),
        step,
        bool(step and step.verdict == PASS and build.kept < SMALL_N),
    )


def _with_later_reviews(batch: Batch, later: Batch) -> Batch:
    for name, benchmark in batch.benchmarks.items():
        newer = later.benchmarks.get(name)
        stood = newer and newer.later_reviews[: len(benchmark.later_reviews)]
        if newer is None or msgspec.structs.replace(newer, later_reviews=stood) != benchmark:
            raise BadInput(f"--batch may only add `later_reviews` to the run's batch, and it changes or lacks {name}")
    if msgspec.structs.replace(later, benchmarks=batch.benchmarks) != batch or len(later.benchmarks) > len(
        batch.benchmarks
    ):
        raise BadInput("--batch may only add `later_reviews` to the run's batch: start from its public/batch.toml")
    return later
