"""Results that are tables: the samples of `lm_eval --log_samples`, and a plain table of ids and responses."""

import ast
import contextlib
import json
import re
from typing import Any

import msgspec

from benchfile import Table, as_text, parse_table
from custody import BadInput
from lmtrial.core.rows import LogLikelihood
from lmtrial.sources.imported.logged import Answer, Log, Logged
from lmtrial.sources.responses import is_failure
from lmtrial.tasks.entries import texts_of

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


def read_table_log(data: bytes, source: str) -> Log:
    table = parse_table(data, source=source, encoding=None)  # no key of a trial names the encoding of answers
    if {"doc", "arguments", "resps"} <= set(table.columns):
        return Log([_lm_eval_row(table, index) for index in range(len(table.rows))], {"format": "lm-eval"})
    return Log(_plain_rows(table), {"format": "table"})


def _lm_eval_row(table: Table, index: int) -> Logged:
    """`resps` are the model's own, and the same in the row of each filter."""
    row, place = table.rows[index], table.place(index)
    later: tuple[Answer | None, ...] = ()
    try:
        requests = [_in_order(request) for request in _in_order(row["arguments"])]
        prompt = as_text(requests[0][0])
        pairs = list(zip(requests, row["resps"], strict=True))
        if len(requests[0]) == 1:  # a whole document
            answer = Answer(log_likelihoods=_log_likelihoods(pairs[0][1][:1], place))
        elif isinstance(requests[0][1], str):
            # `acc_mutual_info` adds each choice again, after an empty prompt.
            scored = [(request, repeats[0]) for request, repeats in pairs if request[0] or not prompt]
            answer = Answer(
                log_likelihoods=_log_likelihoods([result[0] for _, result in scored], place),
                choices=tuple(as_text(request[1]) for request, _ in scored),
                contexts=tuple(as_text(request[0]) for request, _ in scored),
                is_likeliest=_truth_in(as_text(scored[0][1][-1])) if len(scored) == 1 else None,
            )
        else:
            responses = [msgspec.convert(each, str | None) for _, repeats in pairs for each in repeats]
            answer = Answer(responses[0])
            later = tuple(None if each is None else Answer(each) for each in responses[1:])
    except (KeyError, IndexError, TypeError, ValueError, msgspec.ValidationError) as error:
        raise BadInput(f"{place} is not a sample of an lm-eval task, with its requests and their results") from error
    sample = (table.source, as_text(row.get("doc_id")))
    fields = tuple(texts_of(row.get("doc")))
    return Logged(place, sample, fields, prompt, None if answer == Answer() else answer, repeat="0", later=later)


def _in_order(arguments: Any) -> list[Any]:
    """Early versions wrote lists, and later ones objects with numbered keys, such as `gen_args_10`."""
    if isinstance(arguments, dict):
        return [arguments[key] for key in sorted(arguments, key=lambda key: (len(key), key))]
    return list(arguments)


def _plain_rows(table: Table) -> list[Logged]:
    names = ("id", "response", "log_likelihoods", "prompt", "question", "task", "tokens", "repeat", "choices")
    columns = {name: table.find(name) for name in names} | {"reason": table.find("finish_reason", "finish")}
    columns |= {"total": table.find("log_likelihood"), "likeliest": table.find("likeliest", "is_greedy")}
    columns |= {"reasoning": table.find("reasoning", "reasoning_content", "thinking")}
    if not (columns["response"] or columns["log_likelihoods"] or columns["total"]) or not columns["id"]:
        raise BadInput(
            f"{table.source} is neither lm-eval's samples (of --log_samples) nor an inspect log, so it needs the "
            f"columns `id` and `response` (for a choice task, `log_likelihoods`). {table.describe_columns()}"
            + (' To take its scores as they are, set answer = "given".' if table.find("score", "correct") else "")
        )
    rows, present = [], [(name, column) for name, column in columns.items() if column]
    no_cells, no_texts = dict.fromkeys(columns), dict.fromkeys(columns, "")
    for index, row in enumerate(table.rows):
        cells, texts, place = no_cells.copy(), no_texts.copy(), table.place(index)
        for name, column in present:
            cells[name] = row.get(column)
            texts[name] = as_text(cells[name])
        reason, answer = texts["reason"].strip() or None, None
        if texts["log_likelihoods"].strip():
            answer = Answer(log_likelihoods=_log_likelihoods(cells["log_likelihoods"], place))
        elif cells["response"] is not None and not is_failure(reason):
            answer = Answer(texts["response"], reason, tokens=_count_in(texts["tokens"]), reasoning=texts["reasoning"])
        elif texts["total"].strip() and not columns["response"]:
            totals = _log_likelihoods([texts["total"].replace("−", "-")], place)
            answer = Answer(log_likelihoods=totals, is_likeliest=_truth_in(texts["likeliest"]))
        fields = (texts["question"],) if texts["question"].strip() else ()
        sample = (table.source, texts["id"].strip())
        task, repeat = texts["task"].strip() or None, texts["repeat"].strip()
        options = _texts_in(cells["choices"])
        rows.append(Logged(place, sample, fields, texts["prompt"] or None, answer, task, repeat, options=options))
    if all(row.answer == Answer("") for row in rows):
        raise BadInput(
            f"{table.source} holds no answer: every response is blank. Fill them in; or, if the model did say nothing, "
            "add a column `finish_reason`."
        )
    return rows


def _truth_in(text: str) -> bool | None:
    return {"true": True, "1": True, "false": False, "0": False}.get(text.strip().lower().removesuffix(".0"))


def _count_in(text: str) -> int | None:
    """None unless it is a whole number, since a column of that name may as well hold the tokens themselves."""
    found = re.fullmatch(r"\s*([0-9]{1,15})(?:\.0+)?\s*", text) if text else None
    return int(found[1]) if found else None


def _texts_in(value: Any) -> tuple[str, ...]:
    """Empty, unless the cell is a list of texts. A CSV cell holds one as JSON, or as pandas prints it."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError, SyntaxError, RecursionError):
            value = _printed_list(value)
    return tuple(value) if isinstance(value, list) and all(isinstance(each, str) for each in value) else ()


def _printed_list(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:  # numpy prints no commas, and Python would join such texts into one
        return [ast.literal_eval(each) for each in _QUOTED.findall(text)] if text.startswith(("['", '["')) else None


def _log_likelihoods(value: Any, place: str) -> tuple[float, ...]:
    """lm-eval writes each number as a text, and a CSV cell holds the whole list as one."""
    try:
        numbers = [float(each) for each in (json.loads(value) if isinstance(value, str) else value)]
        return msgspec.convert(numbers, tuple[LogLikelihood, ...])
    except (TypeError, ValueError, OverflowError, msgspec.ValidationError) as error:
        raise BadInput(
            f"{place}: expected a log-likelihood for each scored text, each finite and at most 0, as in [-1.5, -0.25], "
            f"and found {value!r:.80}"
        ) from error
