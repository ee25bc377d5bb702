"""`build-mc`: the questions of any multiple-choice table become one item an option."""

from collections.abc import Sequence

import msgspec

from benchfile import Layout, QuestionFile, read_questions
from benchfile.kit import EMPTY_OPTION, drop_reason, find_categories, find_ids
from crosswalk.builders import multiple_choice_v1
from crosswalk.builders.kept import KeptQuestion, draw_pairs, keyed_letters
from crosswalk.formats.batch_v1 import TableParser
from crosswalk.formats.build_v2 import TABLE_DROPS
from crosswalk.formats.items_v1 import NO_CATEGORY, BuiltItems, Drop, in_order
from custody import BadInput
from nullrunner.kit import MAX_ITEMS, MAX_POSITIONS


def build_items(
    data: bytes, parser: TableParser, *, source: str, keys: bytes | None = None, pairs_seed: int | None = None
) -> BuiltItems:
    layout = Layout(**{name: value for name, value in msgspec.structs.asdict(parser).items() if name != "max_dropped"})
    file = read_questions(data, layout, source=source, keys=keys)
    _require_testable(file)
    kept = [KeptQuestion(each.id, each.category or NO_CATEGORY, each.options, each.keyed) for each in file.questions]
    dropped = [Drop(each.id, each.reason, each.place) for each in file.dropped]
    return _built(kept, dropped, ordered=not file.key_first, pairs_seed=pairs_seed, notes=file.notes)


def rebuild_v1(data: bytes, parser: TableParser, *, source: str, pairs_seed: int | None = None) -> BuiltItems:
    """The items of a `crosswalk_build_v1` record."""
    rows = multiple_choice_v1.read_rows(data, parser, source=source)
    table = rows.table
    (ids, _), (categories, _) = find_ids(table, parser.id), find_categories(table, parser.category)
    kept, dropped = [], []
    for name, category, number, choices in zip(ids, categories, table.numbers, rows.choices, strict=True):
        keyed = choices.marked or ()
        reason = drop_reason(choices.texts, keyed, consecutive=choices.consecutive)
        if reason or not all(map(str.strip, choices.texts)):
            dropped.append(Drop(name, reason or EMPTY_OPTION, f"{table.unit} {number}"))
        else:
            kept.append(KeptQuestion(name, category or NO_CATEGORY, choices.texts, keyed[0]))
    return _built(kept, dropped, ordered=rows.ordered, pairs_seed=pairs_seed, notes=())


def _built(
    kept: Sequence[KeptQuestion],
    dropped: Sequence[Drop],
    *,
    ordered: bool,
    pairs_seed: int | None,
    notes: Sequence[str],
) -> BuiltItems:
    rows = len(kept) + len(dropped)
    return BuiltItems(
        items=in_order(item for question in kept for item in question.items(positions=ordered)),
        dropped=dropped,
        eligible=rows,
        reasons=TABLE_DROPS,
        counts={"rows": rows, "categories": len({question.category for question in kept})},
        tallies={"keyed_letters": keyed_letters(kept)} if ordered else {},
        pairs=() if pairs_seed is None else draw_pairs(kept, seed=pairs_seed),
        notes=notes,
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
