"""Where an accuracy may not mean what it seems to."""

from collections.abc import Iterator

from lmtrial.claims.copies import copied_tasks
from lmtrial.core.result import CellResult
from lmtrial.core.trial import ModelTable, TaskTable
from lmtrial.findings import Findings
from lmtrial.sources.protocol.cautions import sampling_cautions
from lmtrial.sources.thinking import thinking_cautions
from lmtrial.tasks.kinds.catalog import kind_of
from lmtrial.tasks.requests.reading import departure_warnings
from lmtrial.tasks.trialfile import cells_of
from lmtrial.views.judged import judge_cautions
from lmtrial.views.wording import cell_words, counted, letter, listed, repeats_of

_NEARLY_ALWAYS = 0.8  # of a cell's rows
_BEYOND_THE_KEY = 0.2  # how much more often than that answer is right
_OFTEN = 0.05
_LEAST_ROWS = 10
_LOSSES = {
    "cut_off": "was cut off on {share}. These {lost}, so a higher max_tokens might raise its {figure}.",
    "unparsed": "gave no answer that the rule could read on {share}. These {lost}, whatever they meant.",
    "timed_out": "gave an answer that math-verify could not compare in time on {share}. These {lost}.",
    "marked_at_cap": "reached the cap on {share}. These were marked as they stood, though they may be cut short.",
    "ties": "had options tied for first place on {share}. These count as wrong.",
    "refused": "refused on {share}.",
    "filtered": "was stopped by a content filter on {share}.",
}


def cautions(findings: Findings) -> list[str]:
    found = [f"In {name}, {repeats_of(pin)}" for name, pin in findings.plan.tasks.items() if pin.repeated]
    found += (each for name, pin in findings.plan.tasks.items() for each in departure_warnings(name, pin))
    habits = set[tuple[str, str]]()
    for name in cells_of(findings.trial):
        cell, who = findings.result.cells[name], cell_words(findings.result, name)
        model = findings.trial.models[cell.model]
        # Without the question, a habit is all that a model has left. Otherwise it is told once for a task.
        habit = None if cell.variant == "choices_only" else _habit(cell, findings.trial.tasks[cell.task])
        if habit and (cell.model, cell.task) not in habits:
            habits.add((cell.model, cell.task))
            found.append(f"{who} {habit}")
        losses = _losses(cell, findings.trial.tasks[cell.task])
        found += (f"{who} {words}" for words in (*losses, *_conditions(cell, model)))
        found += (f"{who} {words}" for words in thinking_cautions(model.think_end, findings.marked(name).rows))
        task, rows = findings.trial.tasks[cell.task], findings.marked(name).rows
        found += (f"{who} {words}" for words in sampling_cautions(model, task, cell.about, rows))
    for name, table in findings.trial.replicates.items():
        found += (
            f"{first} and {second}, which are replicates in {name}, gave the very same answers on {listed(tasks)}. If "
            "one is a copy, their spread looks smaller than it is."
            for first, second, tasks in copied_tasks(findings.marker, findings.plan, table.models, findings.trial.tasks)
        )
    return [*found, *judge_cautions(findings)]


def _habit(cell: CellResult, task: TaskTable) -> str | None:
    most = cell.commonest
    if most is None or not cell.scale.binary or cell.n < _LEAST_ROWS:
        return None
    if most.count < _NEARLY_ALWAYS * cell.n or most.count - most.keyed < _BEYOND_THE_KEY * cell.n:
        return None
    answer = letter(most.answer) if isinstance(most.answer, int) else f"“{str(most.answer)[:80]}”"
    return (
        f"nearly always gives one answer: {'the same' if task.private and kind_of(task).asks_responses else answer}, "
        f"{most.count:,} times of {cell.n:,}, though that is right {counted(most.keyed, 'time')}. Its accuracy says "
        "more about how often that answer is right than about the model."
    )


def _losses(cell: CellResult, task: TaskTable) -> Iterator[str]:
    noun = "response" if task.repeats > 1 else "question"
    lost = "count as wrong" if cell.scale.binary else "get the worst score"
    for kind, words in _LOSSES.items():
        if (count := cell.counts.get(kind, 0)) >= _OFTEN * cell.n:
            share = f"{count:,} of {counted(cell.n, noun)}"
            yield words.format(share=share, lost=lost, figure="accuracy" if cell.scale.binary else "score")


def _conditions(cell: CellResult, model: ModelTable) -> Iterator[str]:
    mixed = {key: values for key, values in sorted(cell.about.items()) if len(values) > 1}
    if cell.source == "local" and (devices := mixed.get("device_name") or mixed.get("device")):
        yield f"ran on more than one device: {listed(devices)}. Close calls can fall otherwise on each."
    if counts := cell.about.get("other_prompts"):
        yield f"was given another prompt than the trial's in {listed(counts)} of its logged rows."
    if cell.source == "served":
        for key, values in mixed.items():
            yield f"did not report one {key.replace('_', ' ')} throughout, but {listed(values)}."
    if "past_max_tokens" in cell.about:
        yield "gave responses of more tokens than max_tokens, by its server's own count, so that cap did not hold."
    if cell.about.get("system_fingerprint") == ["fp_ollama"] and cell.source == "served" and not model.chat:
        yield "ran on Ollama, which puts a plain prompt into the model's chat template, though chat is false."
    if vllm := mixed.get("vllm"):
        yield f"ran on more than one version of vLLM: {listed(vllm)}. Close calls can fall otherwise on each."
