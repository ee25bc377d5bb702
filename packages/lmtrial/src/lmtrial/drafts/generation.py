"""The draft of a task with no options: how its question is asked, how long an answer may be, and how it is marked."""

import re
from typing import Any

from benchfile.kit import printed_value
from custody import BadInput
from custody.kit import PASS, Advice, Setting
from lmtrial.drafts.answers import find_aliases, find_answer
from lmtrial.drafts.asking import Asked, blank_doubts, context_lines, field, find_asked, prompt_of, shown_as
from lmtrial.drafts.benchmark import Benchmark
from lmtrial.drafts.draft import SCORER, Draft, Told
from lmtrial.tasks.survey.columns import Column

_SHOTS = 4
_SHORT, _WORKED, _LONG = 64, 512, 2048  # tokens of a response
_NUMBER = re.compile(r"-?([0-9]+|[0-9]{1,3}(,[0-9]{3})+)(\.[0-9]+)?")
_LATEX = re.compile(r"\\[A-Za-z]{2,}|\^[{\d]|\$[^$\s][^$]*(?<!\s)\$(?!\d)")
_BOXED = "Reason step by step, and put your final answer within \\boxed{}.\n"
_RULES = '"exact", "words", "f1", "last_number", "math", { regex = "…" } or { python = "score.py:mark" }'


def draft_generation(benchmark: Benchmark, told: Told) -> Draft:
    if told.scorer:
        return _own_scorer(benchmark, told)
    answer = find_answer(benchmark, told)
    aliases = find_aliases(benchmark, answer)
    answers = [answer, *([aliases] if aliases else [])]
    asked = find_asked(benchmark, told, answers=answers)
    draft = Draft(
        "generation", {}, {"answer": _RULES}, doubts=[*asked.doubts, *blank_doubts(benchmark, asked, answers)]
    )
    if told.form == "continuation" or (answer.is_named("continuation") and told.form is None):
        *before, text = asked.columns
        prompt = f"{context_lines(before)}{{{{ {field(text)} | trim }}}}"
        draft.keys = {"prompt": prompt, "target": f" {{{{ {field(answer)} | trim }}}}", "answer": "likeliest"}
    elif aliases or answer.holds_lists_of_strings:
        draft.keys = _several_answers(asked, answer, aliases, draft.doubts)
    elif answer.share(lambda text: "####" in text) == 1:
        draft.keys = _worked(asked, answer)
    elif _is_mathematics(asked, answer):
        draft.keys = _mathematics(asked, answer)
    else:
        draft.keys = _one_answer(benchmark, asked, answer, told, draft.doubts)
    draft.keys.setdefault("shots", _shots(benchmark, asked) if "stop" in draft.keys else 0)
    return _as_turns(draft, asked)


def draft_documents(benchmark: Benchmark, told: Told) -> Draft:
    """A file of plain texts: the likelihood of each, or whether the model would write its last word."""
    asked = find_asked(benchmark, told)
    if len(asked.columns) > 1:
        names = " or ".join(repr(each.name) for each in asked.columns)
        raise BadInput(Advice(f"the text may be in {names}: name one with ", Setting("question", placeholder="COLUMN")))
    text = field(asked.columns[0])
    if told.form == "text":
        return Draft("text", {"text": f"{{{{ {text} }}}}"})
    start, last = (f"{text}.rstrip().rpartition(' ')[{place}]" for place in (0, 2))
    keys = {"prompt": f"{{{{ {start} }}}}", "target": f" {{{{ {last} }}}}", "answer": "likeliest", "shots": 0}
    return Draft("generation", keys)


def _own_scorer(benchmark: Benchmark, told: Told) -> Draft:
    answers = [benchmark.column(told.answer)] if told.answer else []
    asked = find_asked(benchmark, told, answers=answers)
    *before, text = asked.columns
    keys: dict[str, Any] = {"prompt": context_lines(before) + shown_as(text)}
    if answers:
        keys["target"] = f"{{{{ {field(answers[0])} }}}}"
    keys |= {"answer": {"python": told.scorer}, "max_tokens": 1024, "shots": 0}
    doubt = "A response has no stop string. A model without `chat` may write on to `max_tokens`, which counts as wrong."
    return _as_turns(
        Draft("generation", keys, doubts=[*asked.doubts, *blank_doubts(benchmark, asked, []), doubt]), asked
    )


def _as_turns(draft: Draft, asked: Asked) -> Draft:
    """A conversation is asked as it stands, without a last turn of the assistant's, which would be the answer."""
    turns = asked.columns[-1]
    if not turns.holds_turns:
        return draft
    is_answered = all(each[-1]["role"] == "assistant" for each in turns.filled)
    keys = {name: value for name, value in draft.keys.items() if name not in ("prompt", "stop", "shot_answer")}
    draft.keys = {"messages": field(turns) + ("[:-1]" if is_answered else ""), **keys, "shots": 0}
    return draft


def _worked(asked: Asked, answer: Column) -> dict[str, Any]:
    """GSM8K's answers show the work, and end in `#### 18`."""
    is_number = answer.share(lambda text: _NUMBER.fullmatch(text.split("####")[-1].strip())) == 1
    return {
        "prompt": prompt_of(asked),
        "target": f"{{{{ {field(answer)}.split('####')[-1] }}}}",
        "shot_answer": f" {{{{ {field(answer)} }}}}",
        "answer": "last_number" if is_number else {"regex": r"####\s*(.+)", "match": "last"},
        **_after_reasoning(asked),
    }


def _is_mathematics(asked: Asked, answer: Column) -> bool:
    question = asked.columns[-1]
    if answer.share(lambda text: "\\boxed" in text) > 0.5 or answer.share(_LATEX.search) > 0.05:
        return True
    has_figures = answer.typical_length < 40 and answer.share(re.compile(r"\d").search) > 0.5
    return has_figures and (question.share(_LATEX.search) > 0.2 or question.is_named("problem"))


def _mathematics(asked: Asked, answer: Column) -> dict[str, Any]:
    """A shot with only its answer would teach the model not to reason, and such benchmarks have few rows to spare."""
    return {
        "prompt": prompt_of(asked, label="Problem", between=_BOXED, cue="Solution:"),
        "target": f"{{{{ {field(answer)} }}}}",
        "answer": "math",
        "stop": ["\nProblem:"],
        "max_tokens": _LONG,
        "shots": 0,
    }


def _several_answers(asked: Asked, answer: Column, aliases: Column | None, doubts: list[str]) -> dict[str, Any]:
    targets = field(answer) if answer.holds_lists_of_strings else f"[{field(answer)}]"
    between = ""
    if aliases:
        targets += f" + ({field(aliases)} or [])"
    else:
        doubts.append(f"Each entry of {answer.name!r} counts as right on its own. If all are needed, mark with Python.")
        if not all(answer.values):  # as in SQuAD 2
            targets, between = f"{targets} or ['unanswerable']", "If there is no answer, say unanswerable.\n"
    return {
        "prompt": prompt_of(asked, between=between),
        "targets": targets,
        "answer": "words",
        "stop": ["\n"],
        "max_tokens": _SHORT,
    }


def _one_answer(benchmark: Benchmark, asked: Asked, answer: Column, told: Told, doubts: list[str]) -> dict[str, Any]:
    keys: dict[str, Any] = {"prompt": prompt_of(asked), "target": f"{{{{ {field(answer)} }}}}"}
    at_once = {"stop": ["\n"], "max_tokens": _SHORT}
    if answer.share(_NUMBER.fullmatch) == 1:
        # A word problem is answered after some reasoning, whose first line holds other numbers.
        needs_work = sum(each.typical_length for each in asked.columns) > 60
        return keys | {"answer": "last_number"} | (_after_reasoning(asked) if needs_work else at_once)
    if answer.share(_is_printed_list) > 0.5 and not told.answer:
        raise BadInput(
            Advice(
                f"{benchmark.table.source}: its {answer.name!r} holds lists that were saved as text. If each entry is ",
                "a right answer, save the file as JSONL, with real lists. If a model should write the whole list, ",
                Advice(PASS, " ", Setting("answer", answer.name)),
            )
        )
    if answer.typical_length > 100:
        if not told.answer:
            raise _too_long(benchmark, answer)
        doubts.append("The answers are long, so a response is scored by the words that it shares with them.")
        return keys | {"answer": "f1"} | _after_reasoning(asked)
    # SQuAD's rule drops signs and articles, so it would take -5 for 5, and `a b` for `b`.
    are_words = answer.share(re.compile(r"[^\W\d]{2}").search) > 0.5 and not answer.share(re.compile(r"\A-\d").match)
    is_prose = are_words and answer.share(re.compile(r"[(){}\[\]=<>+*]").search) < 0.2
    lines = _after_reasoning(asked) if answer.share(lambda text: "\n" in text) else at_once
    return keys | {"answer": "words" if is_prose else "exact"} | lines


def _after_reasoning(asked: Asked) -> dict[str, Any]:
    """A chat model writes blank lines long before its answer, so only the next question ends a response."""
    label = re.match(r"(?i)(question|q|problem):", asked.columns[-1].texts[0])
    return {"stop": [f"\n{label[0] if label else 'Question:'}"], "max_tokens": _WORKED}


def _shots(benchmark: Benchmark, asked: Asked) -> int:
    """Shots are taken by category, and a small one would have none to spare. Long ones would fill the context."""
    has_room = len(benchmark.table.rows) >= 5 * _SHOTS and not benchmark.has_categories
    return _SHOTS if has_room and sum(each.typical_length for each in asked.columns) < 1000 else 0


def _is_printed_list(text: str) -> bool:
    value = printed_value(text)
    return isinstance(value, list) and bool(value) and all(isinstance(each, str) for each in value)


def _too_long(benchmark: Benchmark, answer: Column) -> BadInput:
    return BadInput(
        Advice.joined(
            "\n  ",
            f"{benchmark.table.source}: the answers in {answer.name!r} are too long for a response to equal one.",
            Advice("To score the words that a response shares with it, ", PASS, " ", Setting("answer", answer.name)),
            Advice("To mark responses with your own function, ", PASS, " ", SCORER),
        )
    )
