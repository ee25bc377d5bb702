"""Signs that responses which were made elsewhere were not sampled as their task says."""

from collections.abc import Iterator, Mapping, Sequence

from lmtrial.core.rows import AnswerRow, ResponseRow
from lmtrial.core.trial import ModelTable, TaskTable

OLLAMA = "fp_ollama"  # its `system_fingerprint`
_LLAMA_CPP = "llama.cpp"  # its header `Server`


def sampling_cautions(
    model: ModelTable, task: TaskTable, about: Mapping[str, Sequence[str]], rows: Sequence[AnswerRow]
) -> Iterator[str]:
    """Each follows the name of the cell. `about` is what the server said of itself."""
    if (model.url or model.answers) and task.repeats > 1 and _are_copies(rows):
        yield (
            f"gave the same text in all {task.repeats:,} repeats of every question. If they were decoded greedily, or "
            "came from a cache, they are one response, and `repeats` should be 1."
        )
    if not (model.url and task.sampling):
        return
    if OLLAMA in about.get("system_fingerprint", ()):
        yield (
            "ran on Ollama, which takes no top_k from a request, and samples with the top_k and the penalties of its "
            "Modelfile or its own defaults. Set them in the Modelfile."
        )
    sent = {*model.request.add, *(["top_k"] if task.top_k and "top_k" not in model.request.omit else [])}
    if _LLAMA_CPP in about.get("server", ()) and (unset := [key for key in ("top_k", "min_p") if key not in sent]):
        yield (
            f"ran on llama.cpp, which samples with a {' and a '.join(unset)} of its own, unless its command line turns "
            f"that off. To be sure, put {', '.join(f'{key} = 0' for key in unset)} in the model's `request.add`."
        )


def _are_copies(rows: Sequence[AnswerRow]) -> bool:
    """False for rows without their text, as a private task's are."""
    texts = {(row.id, row.rotation, row.thinking, row.response) for row in rows if isinstance(row, ResponseRow)}
    has_text = bool(texts) and all(response is not None for *_, response in texts)
    return has_text and len(texts) == len({(question, rotation) for question, rotation, *_ in texts})
