"""`build-mc`: the questions of any multiple-choice table become one item an option."""

from crosswalk.formats.batch_v1 import Layout
from crosswalk.formats.items_v1 import NO_CATEGORY, BuiltItems, in_order
from crosswalk.formats.reasons_v1 import EMPTY_OPTION, QUESTION_DROPS
from crosswalk.questions.option_lines import KeptQuestion, draw_pairs, keyed_letters
from crosswalk.questions.reader import QuestionFile, read_questions
from custody import BadInput
from nullrunner.kit import MAX_ITEMS, MAX_POSITIONS


def build_items(data: bytes, layout: Layout, *, source: str, pairs_seed: int | None = None) -> BuiltItems:
    file = read_questions(data, layout, source=source)
    _require_testable(file)
    kept = [KeptQuestion(each.id, each.category or NO_CATEGORY, each.options, each.keyed) for each in file.questions]
    return BuiltItems(
        items=in_order(item for question in kept for item in question.items(positions=not file.key_first)),
        dropped=file.dropped,
        eligible=len(file.table.rows),
        reasons=(*QUESTION_DROPS, EMPTY_OPTION),
        counts={"rows": len(file.table.rows), "categories": len({question.category for question in kept})},
        tallies={} if file.key_first else {"keyed_letters": keyed_letters(kept)},
        pairs=() if pairs_seed is None else draw_pairs(kept, seed=pairs_seed),
        notes=file.notes,
    )


def _require_testable(file: QuestionFile) -> None:
    """The cue test's limits, which a reader of questions does not have."""
    for question in file.questions:
        if len(question.options) > MAX_POSITIONS:
            place = file.table.place(question.index)
            raise BadInput(f"{place} has {len(question.options):,} options, and the limit is {MAX_POSITIONS:,}")
    total = sum(len(question.options) for question in file.questions)
    if total > MAX_ITEMS:
        raise BadInput(f"{file.table.source} has {total:,} options in all, and the limit is {MAX_ITEMS:,}")
