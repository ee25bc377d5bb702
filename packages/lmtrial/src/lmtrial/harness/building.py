"""Have lm-eval build a task's requests, in plain text and as a chat, and make one row of both."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from custody import BadInput
from lmtrial.harness.library import SHOTS_SEED, keeping_random_state
from lmtrial.harness.loading import Task
from lmtrial.harness.options import options_shown, shared_start
from lmtrial.harness.table import OpeningTurn, Request, as_json

Document = dict[str, Any]
Arguments = list[tuple[Any, ...]]  # of each of a document's requests
Turns = Sequence[dict[str, Any]]


def build_requests(task: Task, documents: Sequence[Document], advance: Callable[[int], None]) -> list[Request]:
    """`advance` is called twice for each document."""
    with keeping_random_state():  # so that both passes draw the same
        plain = list(_arguments(task, documents, advance, chat=False))
    with keeping_random_state():
        chat = list(_arguments(task, documents, advance, chat=True))
    requests = [
        _request(task, str(index), *each) for index, each in enumerate(zip(documents, plain, chat, strict=True))
    ]
    if task.OUTPUT_TYPE != "multiple_choice":
        return requests
    keys = [_key(task, document, request.options) for document, request in zip(documents, requests, strict=True)]
    requests = [msgspec.structs.replace(each, key=key) for each, key in zip(requests, keys, strict=True)]
    return requests if task.multiple_input else _with_options_shown(requests)


def _arguments(
    task: Task, documents: Sequence[Document], advance: Callable[[int], None], *, chat: bool
) -> Iterator[Arguments]:
    """The loop of lm-eval's `build_all_requests`. In the place of a chat template's text we keep its turns."""
    template = (lambda turns, **_: turns) if chat else None
    task.set_fewshot_seed(SHOTS_SEED)
    for index, document in enumerate(documents):
        context = task.fewshot_context(
            document,
            num_fewshot=task.config.num_fewshot,
            apply_chat_template=chat,
            fewshot_as_multiturn=chat,
            chat_template=template,
            gen_prefix=task.doc_to_prefix(document),
        )
        made = task.construct_requests(
            doc=document, ctx=context, metadata=(task.config.task, index, 1), apply_chat_template=chat
        )
        yield [each.args for each in (made if isinstance(made, list) else [made])]
        advance(1)


def _request(task: Task, name: str, document: Document, plain: Arguments, chat: Arguments) -> Request:
    common: dict[str, Any] = {"id": name, "doc": as_json(document)}
    if task.OUTPUT_TYPE == "loglikelihood_rolling":
        return Request(prompt=plain[0][0], **common, **_sizes(task, document))
    common |= _prompt_parts(name, plain[0][0], chat[0][0])
    if task.OUTPUT_TYPE == "loglikelihood":
        return Request(target=plain[0][1], **common)
    if task.OUTPUT_TYPE == "generate_until":
        return Request(target=_target(task, document), **common)
    options = tuple(map(str, task.doc_to_choice(document)))
    count = len(options)  # `acc_mutual_info` adds requests of its own after these
    common |= {
        "choices": tuple(each[1] for each in plain[:count]),
        "chat_choices": tuple(each[1] for each in chat[:count]),
        "characters": tuple(map(len, options)),
    }
    if not task.multiple_input:
        return Request(options=options, **common)
    start = shared_start(options)
    common |= {"prompt": start, "options_end_prompt": True, "choices_only": ""}
    return Request(options=tuple(option[len(start) :] for option in options), **common)


def _prompt_parts(name: str, text: str, turns: Turns) -> dict[str, Any]:
    """A plain prompt is the texts of its turns with delimiters between them, so one list of turns gives both."""
    parts: list[OpeningTurn] = []
    end = len(text)
    for place, turn in reversed(list(enumerate(turns))):
        start = text.rfind(turn["content"], 0, end) if place else 0
        parts.insert(0, OpeningTurn(turn["role"], turn["content"], text[start + len(turn["content"]) : end]))
        end = start
    if "".join(part.content + part.after for part in parts) != text or parts[-1].after:
        raise BadInput(f"lm-eval gives question {name} another prompt each time, from a source that has no seed")
    prefill = parts.pop().content if parts[-1].role == "assistant" else ""
    question = parts.pop()
    return {"opening": tuple(parts), "prompt": question.content, "prefill_gap": question.after, "prefill": prefill}


def _with_options_shown(requests: Sequence[Request]) -> list[Request]:
    shown = options_shown([each.prompt for each in requests], [each.options for each in requests])
    return [
        msgspec.structs.replace(request, options=each.options, choices_only=each.choices_only)
        for request, each in zip(requests, shown, strict=True)
    ]


def _key(task: Task, document: Document, options: Sequence[str]) -> int | None:
    """The index of the one right option, as lm-eval's `process_results` reads the target."""
    gold = task.doc_to_text(document) if task.multiple_input else task.doc_to_target(document)
    if isinstance(gold, list) != bool(task.multiple_target):
        return None
    if isinstance(gold, list):
        gold = gold[0] if len(gold) == 1 else None
    elif isinstance(gold, str):
        gold = options.index(gold) if gold in options else None
    return int(gold) if gold in range(len(options)) else None


def _target(task: Task, document: Document) -> str:
    """For the report. The score comes from the document, by the task's own code."""
    target = task.doc_to_target(document)
    if isinstance(target, int) and task.config.doc_to_choice is not None:
        target = task.doc_to_choice(document)[target]
    return " | ".join(map(str, target)) if isinstance(target, list) else str(target)


def _sizes(task: Task, document: Document) -> dict[str, Any]:
    """A task may count another text than the one it scores: WikiText counts the page before it is detokenized."""
    counted = task.process_results(document, [-1.0])
    text = task.doc_to_target(document)
    in_bytes = counted.get("bits_per_byte") or counted.get("byte_perplexity") or (-1.0, task.count_bytes(text))
    in_words = counted.get("word_perplexity") or (-1.0, task.count_words(text))
    if in_bytes[0] != -1.0:
        raise BadInput("its scoring code changes the log-likelihood of a document, which a text task cannot do")
    return {"bytes": int(in_bytes[1]), "words": int(in_words[1])}
