"""O2: HLE's multiple-choice, text-only questions become one item an option. No message here may hold a row's text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from benchfile.kit import drop_reason, key_letter, parse_options
from crosswalk.builders.fetch import OpenInput
from crosswalk.builders.kept import KeptQuestion, draw_pairs, keyed_letters
from crosswalk.builders.parquet import Parquet
from crosswalk.errors import NeedsDeviation
from crosswalk.formats.batch_v1 import HleParser
from crosswalk.formats.items_v1 import NO_CATEGORY, BuiltItems, Drop, in_order
from crosswalk.formats.reasons_v1 import QUESTION_DROPS
from custody import BadInput


@dataclass(frozen=True)
class HleRow:
    id: str
    question: str
    answer: str
    answer_type: str
    category: str
    has_image: bool


def read_rows(inputs: Sequence[OpenInput], parser: HleParser) -> Iterator[HleRow]:
    """Only six columns are read: others hold images."""
    texts = ["id", "question", parser.answer_column, "answer_type", "category"]
    seen: set[str] = set()
    for table in map(Parquet, inputs):
        table.require({**dict.fromkeys(texts, "text"), "image": "text"})
        for index, (name, question, answer, kind, category, image) in enumerate(table.rows([*texts, "image"])):
            if not name or name in seen:
                raise BadInput(f"{table.name}, row {index}: its id is missing or repeated, and an id names a question")
            seen.add(name)
            yield HleRow(name, question or "", answer or "", kind or "", category or NO_CATEGORY, bool(image))


def build_items(rows: Iterable[HleRow], parser: HleParser, *, seed: int) -> BuiltItems:
    rows = sorted(rows, key=lambda row: row.id)
    choice = [row for row in rows if _letters(row.answer_type) == _letters(parser.multiple_choice_value)]
    if not choice:
        raise NeedsDeviation(
            f"none of the {len(rows):,} rows has the answer_type {parser.multiple_choice_value!r}, so the build stops "
            "for a deviation that sets `multiple_choice_value`"
        )
    text_only = [row for row in choice if not row.has_image]
    kept: list[KeptQuestion] = []
    dropped: list[Drop] = []
    text_after = 0
    for row in text_only:
        block = parse_options(
            row.question, option_line=parser.option_line, join_continuations=parser.join_continuations
        )
        keyed = [place for place, letter in enumerate(block.letters) if letter == key_letter(row.answer)]
        if reason := drop_reason(block.texts, keyed, consecutive=block.consecutive):
            dropped.append(Drop(row.id, reason))
        else:
            kept.append(KeptQuestion(row.id, row.category, block.texts, keyed[0]))
            text_after += block.text_after
    return BuiltItems(
        items=in_order(item for question in kept for item in question.items()),
        dropped=dropped,
        eligible=len(text_only),
        reasons=QUESTION_DROPS,
        counts={
            "rows": len(rows),
            "rows_with_image": sum(row.has_image for row in rows),
            "multiple_choice": len(choice),
            "multiple_choice_with_image": len(choice) - len(text_only),
            "kept_with_text_after_options": text_after,
        },
        tallies={"keyed_letters": keyed_letters(kept)},
        pairs=draw_pairs(kept, seed=seed),
    )


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text.lower()))
