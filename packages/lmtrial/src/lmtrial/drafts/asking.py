"""Which columns make up a question, and the template that shows them."""

import keyword
import re
from collections.abc import Sequence
from dataclasses import dataclass

from benchfile import as_text
from custody import BadInput
from custody.kit import PASS, Advice, Setting
from lmtrial.drafts.benchmark import Benchmark
from lmtrial.drafts.draft import QUESTION, Told
from lmtrial.tasks.survey.columns import Column

# The names of the column that asks, the surest first.
QUESTION_NAMES = (
    *("question", "stem", "question_stem", "question_text", "query", "problem", "problem_statement", "goal"),
    *("instruction", "input", "inputs", "prompt", "q", "sentence"),
)
_CONTEXT_WORDS = """
    passage passages context contexts article story paragraph paragraphs premise hypothesis ctx document text body
    background scenario narrative dialogue conversation evidence support hint sentence sentences instruction input
    question claim statement observation obs code table excerpt startphrase review
"""
_CONTEXTS = frozenset(_CONTEXT_WORDS.split())
_UNLABELLED = {"passage", "context", "article", "story", "paragraph", "ctx", "instruction", "body"}
_MEDIA = {"image", "images", "picture", "figure", "audio", "video"}
# Names that a template sees with another meaning, or that Jinja keeps for itself.
_TAKEN = ("row", "options", "option", "stem", "text", "letter", "true", "false", "none", "self", "range", "dict")
_OPENS = re.compile(r"(?im)^(question|q|problem):")
_CLOSES = re.compile(r"(^|\s)((?i:answer|solution)|A):\Z")


@dataclass(frozen=True)
class Asked:
    """`contexts` are shown first, in their order. A pair of sentences, for one, has no `question`."""

    contexts: Sequence[Column]
    question: Column | None
    doubts: Sequence[str]

    @property
    def columns(self) -> list[Column]:
        return [*self.contexts, *([self.question] if self.question else [])]


def find_asked(benchmark: Benchmark, told: Told, *, answers: Sequence[Column] = ()) -> Asked:
    """`answers` are the columns that the model must not see. Options that a text lists leave the rest as its stem."""
    stems = [question.stem for question in benchmark.questions]
    stem = Column(("stem",), stems) if any(each is not None for each in stems) else None
    if told.question:
        *contexts, question = map(benchmark.column, told.question)
        if hidden := [each for each in (*contexts, question) if any(each.is_inside(one.name) for one in answers)]:
            raise BadInput(Advice(Setting("question"), f" names {hidden[0].name!r}, which holds the answer"))
        return Asked(contexts, stem if stem and question.name in benchmark.read else question, [])
    free = [each for each in benchmark.columns if not any(each.is_inside(one.path[0]) for one in answers)]
    doubts = [
        f"The column {each.name!r} may hold what a question needs, and a trial shows a model only text."
        for each in free
        if _MEDIA & {*each.words, each.path[0].lower()}
    ]
    free = [each for each in free if not each.is_aside and not _MEDIA & {*each.words, each.path[0].lower()}]
    printable = [each for each in free if each.holds_strings or each.holds_lists_of_strings]
    if (turns := next((each for each in free if each.holds_turns), None)) and benchmark.choices is None:
        return Asked([], turns, doubts)
    named = (each for name in QUESTION_NAMES for each in printable if each.is_named(name) and each.holds_strings)
    asking = stem or next(named, None)
    known = [each for each in printable if each is not asking and _CONTEXTS & set(each.words) and each.is_text]
    unknown = [each for each in printable if each is not asking and each not in known and each.is_prose]
    if asking is None and known and known[-1].share(lambda text: _CLOSES.search(text) or text.endswith("?")) > 0.5:
        asking = known.pop()
    if asking is None and not known:
        unknown = unknown or [each for each in printable if each.is_text] or printable
        if len(unknown) > 1 or (not unknown and benchmark.choices is None):
            raise _which_columns(benchmark)
        asking, unknown = next(iter(unknown), None), []
    shown = [asking] if asking and asking is not stem else []
    for each in sorted(known, key=lambda column: -column.typical_length):
        if not each.repeats(shown):
            shown.append(each)
    for each in unknown:
        if each.repeats(shown):
            continue
        if _is_needed(each, shown, benchmark):
            shown.append(each)
            doubts.append(f"The column {each.name!r} is in the prompt. Take it out if it gives the answer away.")
    contexts = sorted((each for each in printable if each in shown and each is not asking), key=_is_second)
    return Asked(contexts, asking, doubts)


def blank_doubts(benchmark: Benchmark, asked: Asked, answers: Sequence[Column]) -> list[str]:
    """Of rows that `plan` would refuse. If another column has their text, the question's columns are wrongly named."""
    doubts, hidden = [], {each.path[0] for each in (*asked.columns, *answers)}
    if blank := _blank_rows(asked.columns):
        for other in benchmark.columns:
            if (
                other.is_prose
                and not other.is_aside
                and other.path[0] not in hidden
                and not set(blank) <= set(_blank_rows([other]))
            ):
                names = ",".join(each.name for each in (other, *asked.columns))
                raise BadInput(
                    Advice(
                        f"{benchmark.table.source}: {len(blank):,} of its rows would ask nothing, though they have a ",
                        f"text in {other.name!r}. To show that too, ",
                        Advice(PASS, " ", Setting("question", names)),
                    )
                )
    unanswered = _blank_rows(answers) if answers and all(each.holds_strings for each in answers) else []
    for what, rows in (("question", blank), ("answer", unanswered)):
        if rows:
            doubts.append(
                f"The {what} is blank in {len(rows):,} of the {len(benchmark.table.rows):,} rows. `plan` names and "
                "refuses any of those that would be scored: take them out of the file, or mend them."
            )
    return doubts


def _blank_rows(columns: Sequence[Column]) -> list[int]:
    rows = enumerate(zip(*(each.values for each in columns), strict=True))
    return [index for index, values in rows if not any(as_text(value).strip() for value in values)]


def prompt_of(asked: Asked, *, label: str = "Question", between: str = "", cue: str = "Answer:") -> str:
    """`between` stands after the question. A file that has its own label or cue keeps it, and gets no second."""
    lines, question = context_lines(asked.contexts, alone=asked.question is None), asked.question
    if question is None:
        return f"{lines}{between}{cue}"
    opening = "" if question.share(_OPENS.search) > 0.5 else f"{label}: "
    if question.share(_CLOSES.search) < (1 if between else 0.5):
        return f"{lines}{opening}{shown_as(question)}\n{between}{cue}"
    if not between:
        return f"{lines}{opening}{{{{ {field(question)} | trim }}}}"
    return f"{lines}{opening}{{{{ {field(question)}.rsplit(None, 1)[0] }}}}\n{between}{cue}"


def context_lines(contexts: Sequence[Column], *, alone: bool = False) -> str:
    """Each on a line of its own, under its name unless it is the one passage. A row that lacks it has no such line."""
    lines = []
    for each in contexts:
        bare = not _UNLABELLED.isdisjoint(each.words) or each.path[-1].isdigit() or (alone and len(contexts) == 1)
        label = "" if bare else f"{' '.join(each.words).capitalize()}: "
        line = f"{label}{shown_as(each)}\n"
        is_sparse = any(value in (None, "", []) for value in each.values)
        lines.append(f"{{% if {field(each)} | default(none) %}}{line}{{% endif %}}" if is_sparse else line)
    return "".join(lines)


def shown_as(column: Column) -> str:
    if not column.holds_strings and not column.holds_lists_of_strings:
        return f"{{{{ {field(column)} | tojson }}}}"
    return f"{{{{ {field(column)} | join('\\n') }}}}" if column.holds_lists_of_strings else f"{{{{ {field(column)} }}}}"


def field(column: Column) -> str:
    """A column as a template names it."""
    if column.path == ("stem",):
        return "stem"
    first, *rest = column.path
    is_plain = first.isidentifier() and not keyword.iskeyword(first) and first.lower() not in _TAKEN
    return (first if is_plain else f"row[{first!r}]") + "".join(f"[{name!r}]" for name in rest)


def _is_second(column: Column) -> bool:
    return "hypothesis" in column.words or "claim" in column.words


def _is_needed(column: Column, shown: Sequence[Column], benchmark: Benchmark) -> bool:
    """A file puts what a question needs before it, and an explanation after. Or it alone tells questions apart."""
    order = benchmark.columns
    if any(order.index(column) < order.index(each) for each in shown):
        return True
    without = {str(row) for row in zip(*(each.values for each in shown), strict=True)}
    with_it = {str(row) for row in zip(*(each.values for each in (*shown, column)), strict=True)}
    return bool(shown) and len(without) < 0.8 * len(with_it)


def _which_columns(benchmark: Benchmark) -> BadInput:
    fault = f"{benchmark.table.source}: cannot tell where the question is. {benchmark.table.describe_columns()}"
    return BadInput(Advice(fault, " Name its columns, in the order to be shown, with ", QUESTION, "."))
