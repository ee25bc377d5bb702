"""Section 4: each benchmark in its box, or off the grid with the reason."""

import msgspec

from crosswalk.formats import sentences_v1
from crosswalk.formats.batch_v1 import Batch
from crosswalk.formats.grid_v1 import BOXES, ExploratoryFinding, Grid, GridBox, GridEntry, ShownDeviation
from crosswalk.formats.records_v1 import ArmName, ArmRecord, BenchmarkResult, BuildRecord
from crosswalk.pipeline.published import Published
from crosswalk.prereg.deviations import amend
from crosswalk.prereg.gates import batch_notes
from custody import BadInput
from nullrunner.kit import PASS, SMALL_N, phrases


def place(run: Published, later: Batch | None = None) -> Grid:
    """A dot keeps the box of the verdict that stood at the lock. `later` adds verdicts that came since."""
    batch = run.batch if later is None else _with_later_reviews(run.batch, later)
    bearing = amend(batch, run.lock.deviations if run.lock else ()).bearing
    entries = [_entry(run, batch, result, bearing[result.benchmark]) for result in run.record.results]
    came_later = batch_notes(run.lock, run.record.batch_sha256) if run.lock else []
    return Grid(
        schema="crosswalk_grid_v1",
        title=batch.title,
        reviewer=batch.reviewer,
        generated=batch.generated,
        finished_at=run.record.finished_at,
        run_sha256=run.sha256,
        prereg_sha256=run.lock.sha256 if run.lock else None,
        framing=[*sentences_v1.framing(batch.reviewer), *came_later],
        boxes=[
            GridBox(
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


def _entry(run: Published, batch: Batch, result: BenchmarkResult, bearing: tuple[int, ...]) -> GridEntry:
    benchmark, build = batch.benchmarks[result.benchmark], run.builds.get(result.benchmark)
    pooled = result.arms.get("pooled")
    outcome = pooled.outcome if pooled else None
    explanation = result.detail or phrases.MEANING.get(result.status)
    if outcome and outcome.has_verdict and benchmark.review.verdict == "Not enough info":
        explanation = f"{sentences_v1.NO_ROW} {explanation}"
    return GridEntry(
        benchmark=result.benchmark,
        label=benchmark.label,
        review=benchmark.review,
        later_reviews=list(benchmark.later_reviews),
        status=result.status,
        wording=sentences_v1.outcome(result),
        explanation=explanation,
        borderline=bool(outcome and outcome.borderline),
        power_caveat=phrases.POWER_CAVEAT if outcome and outcome.power_caveat else None,
        standing=result.standing,
        engine=sentences_v1.engine(pooled) if pooled else None,
        figures=sentences_v1.shown_step(pooled) if pooled else None,
        controls=sentences_v1.controls(pooled, build) if pooled and build else [],
        exploratory=[_exploratory(name, arm, build) for name, arm in result.arms.items() if build and name != "pooled"],
        counts=sentences_v1.counts(build) if build else [],
        scope=benchmark.scope,
        disclosure=benchmark.disclosure,
        caveat=benchmark.caveat,
        deviations=[
            ShownDeviation(
                each.name, each.sha256, each.text, bool(pooled and build and each.number > len(build.deviations))
            )
            for each in (run.lock.deviations if run.lock else ())
            if each.number in bearing
        ],
    )


def _exploratory(name: ArmName, arm: ArmRecord, build: BuildRecord) -> ExploratoryFinding:
    """Both arms count questions for the power caveat."""
    step = sentences_v1.shown_step(arm)
    return ExploratoryFinding(
        sentences_v1.ARM_LABELS[name],
        sentences_v1.arm_outcome(arm),
        step,
        bool(step and step.verdict == PASS and build.kept < SMALL_N),
    )


def _with_later_reviews(batch: Batch, later: Batch) -> Batch:
    for name, benchmark in batch.benchmarks.items():
        newer = later.benchmarks.get(name)
        stood = newer and newer.later_reviews[: len(benchmark.later_reviews)]
        if newer is None or msgspec.structs.replace(newer, later_reviews=stood) != benchmark:
            raise BadInput(f"--batch may only add `later_reviews` to the run's batch, and it changes or lacks {name}")
    added = later.benchmarks.keys() - batch.benchmarks.keys()
    if added or msgspec.structs.replace(later, benchmarks=batch.benchmarks) != batch:
        raise BadInput("--batch may only add `later_reviews` to the run's batch: start from its public/batch.toml")
    return later
