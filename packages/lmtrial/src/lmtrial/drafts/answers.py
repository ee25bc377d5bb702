"""Which column of a file with no options holds the right answers. Where that would be a guess, `init` asks."""

import re

from custody import BadInput
from custody.kit import PASS, Advice, Setting
from lmtrial.drafts.asking import QUESTION_NAMES
from lmtrial.drafts.benchmark import Benchmark, holds_keys
from lmtrial.drafts.draft import ANSWER, FIXED_OPTIONS, OPTIONS, QUESTION, SCORER, Told
from lmtrial.tasks.survey.columns import Column

# The surest first.
_GOLD_NAMES = (
    *("answer", "answers", "final_answer", "gold_answer", "gold_answers", "golden_answers", "correct_answer"),
    *("ground_truth", "target", "targets"),
)
_ANSWER_NAMES = (
    *_GOLD_NAMES,
    *("output", "solution", "gold", "label", "reference", "a", "continuation", "completion", "response"),
)
_ALIAS_NAMES = ("aliases", "answer_aliases", "possible_answers", "accepted_answers", "alternative_answers")
_CHECKED_BY_A_PROGRAM = ("test", "tests", "test_list", "test_cases", "entry_point", "instruction_id_list", "code")
_SOURCE_CODE = re.compile(r"[(){}\n]")
_OF_A_MODEL = ("model_answer", "model_response", "model_output", "prediction", "generation", "resps", "filtered_resps")


def require_a_benchmark(benchmark: Benchmark) -> None:
    """A file of a model's answers has columns that could pass for questions and targets."""
    table = benchmark.table
    has_question = benchmark.first_named(*QUESTION_NAMES) is not None
    column = benchmark.first_named(*_OF_A_MODEL, *([] if has_question else ["response", "log_likelihoods"]))
    if column and (not benchmark.first_named(*_GOLD_NAMES) or column.is_named("resps", "filtered_resps")):
        what = "the samples of an lm-eval run" if table.find("doc") else f"a model's answers, in {column.name!r}"
        raise BadInput(
            Advice(
                f"{table.source} holds {what}, and is no benchmark. Give `init` the file of the questions, and name ",
                "this one in a model's `answers`. If it does hold questions and their right answers, name those with ",
                Advice.joined(" and ", QUESTION, ANSWER),
                ".",
            )
        )


def find_answer(benchmark: Benchmark, told: Told) -> Column:
    table = benchmark.table
    if told.answer:
        return _within(benchmark, benchmark.column(told.answer))
    if table.columns == ("1", "2") and not told.question:
        return benchmark.column("2")
    require_a_benchmark(benchmark)
    program = benchmark.first_named(*_CHECKED_BY_A_PROGRAM)
    if program and (not program.is_named("code", "test") or program.share(_SOURCE_CODE.search) > 0.5):
        raise _needs_a_program(benchmark, program)
    name = table.find(*_ANSWER_NAMES)
    if name is None or name in (*benchmark.read, *told.question):
        raise _which_column(benchmark)
    answer = _within(benchmark, benchmark.column(name))
    if holds_keys(answer):
        raise _what_keys_mean(benchmark, answer)
    return answer


def find_aliases(benchmark: Benchmark, answer: Column) -> Column | None:
    """A list of other right answers, beside the one in `answer`."""
    beside = (each for each in benchmark.columns if each.path[:-1] == answer.path[:-1] and each.name != answer.name)
    return next((each for each in beside if each.is_named(*_ALIAS_NAMES) and each.holds_lists_of_strings), None)


def _within(benchmark: Benchmark, column: Column) -> Column:
    """TriviaQA's and SQuAD's answers are objects, of which one field has the texts."""
    if not column.filled:
        raise BadInput(
            f"{benchmark.table.source}: its {column.name!r} is empty in every row, as in a test split whose answers "
            "are not public. Use a split that has them."
        )
    if column.holds_strings or column.holds_lists_of_strings:
        return column
    fields = [each for each in benchmark.columns if each.is_inside(column.name)]
    for name in ("value", "text", "aliases", "answer"):
        for each in fields:
            if each.is_named(name) and (each.holds_strings or each.holds_lists_of_strings):
                return each
    fault = f"{benchmark.table.source}: its {column.name!r} holds neither a text nor a list of texts. "
    field = Advice("Name the field of the right answer with ", Setting("answer", f"{column.name}.FIELD"))
    raise BadInput(Advice(fault, field, ", or your own function that marks a response with ", SCORER, "."))


def _needs_a_program(benchmark: Benchmark, column: Column) -> BadInput:
    return BadInput(
        Advice(
            f"{benchmark.table.source}: by its column {column.name!r}, a response to it is marked by running a ",
            f"program, and `init` cannot write that one. {benchmark.table.describe_columns()}\n",
            "  With your own function mark(response, row), ",
            Advice(PASS, " ", QUESTION, " ", SCORER),
            "\n  To compare a response with a column's text instead, ",
            Advice(PASS, " ", QUESTION, " ", ANSWER),
        )
    )


def _what_keys_mean(benchmark: Benchmark, key: Column) -> BadInput:
    values = ", ".join(sorted(set(key.texts)))
    return BadInput(
        Advice.joined(
            "\n  ",
            f"{benchmark.table.source}: its {key.name!r} holds only {values}, which look like the keys of options, and "
            f"no options were found. {benchmark.table.describe_columns()}",
            Advice("If each row has its options, ", PASS, " ", OPTIONS),
            Advice(
                "If they stand for the same labels in every row, name those in the keys' order with ",
                FIXED_OPTIONS,
                ", such as no,yes",
            ),
            Advice("If they are themselves what a model should write, ", PASS, " ", Setting("answer", key.name)),
        )
    )


def _which_column(benchmark: Benchmark) -> BadInput:
    table = benchmark.table
    lines: list[str] = [f"{table.source}: cannot tell where the answer is. {table.describe_columns()}"]
    texts = [each for each in benchmark.columns if each.holds_strings and each.is_prose and not each.is_aside]
    if len(texts) == 1 and texts[0].share(lambda text: text.endswith("?")) < 0.5:
        lines += [
            Advice(f"To score how likely each text of {texts[0].name!r} is, ", PASS, " ", Setting("form", "text")),
            Advice("To ask for its last word, as LAMBADA does, ", PASS, " ", Setting("form", "last_word")),
        ]
    if len(table.columns) > 1:
        lines += [
            Advice("For a written answer, ", PASS, " ", QUESTION, " ", ANSWER),
            Advice("For a choice among options, ", PASS, " ", OPTIONS, " ", Setting("key", placeholder="COLUMN")),
        ]
    lines.append(Advice("To mark responses with your own function, ", PASS, " ", QUESTION, " ", SCORER))
    if table.columns[0] != "1" and any(len(name.split()) > 3 or name.isdigit() for name in table.columns):
        first_row = Advice(f"If {table.unit} 1 is a question and no header, ", PASS, " ", Setting("header", False))
        lines.insert(1, Advice(first_row, ": the columns are then numbered from 1"))
    return BadInput(Advice.joined("\n  ", *lines))
