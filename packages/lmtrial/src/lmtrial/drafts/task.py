"""From a benchmark to the draft of its task, whatever its kind."""

from lmtrial.core.trial import TaskTable
from lmtrial.drafts.benchmark import Benchmark
from lmtrial.drafts.choice import draft_choice
from lmtrial.drafts.draft import Draft, Told
from lmtrial.drafts.generation import draft_documents, draft_generation
from lmtrial.tasks.entries import Entry, fingerprint
from lmtrial.tasks.survey.columns import unused_columns, unused_note, unused_warning
from lmtrial.tasks.templates import render, values_of

SAMPLE = 200


def draft_task(benchmark: Benchmark, told: Told) -> Draft:
    if benchmark.choices:
        draft = draft_choice(benchmark, benchmark.choices, told)
    elif told.form in ("last_word", "text"):
        draft = draft_documents(benchmark, told)
    else:
        draft = draft_generation(benchmark, told)
    if draft.kind != "text":
        draft.keys.setdefault("shots", 0)
        draft.comments["shots"] = "solved examples before each question: the file's first rows, which are not scored"
    draft.keys["sample"] = _sample(benchmark, draft)
    draft.comments["sample"] = "remove this line to score every question"
    rows, kept = len(benchmark.table.rows), len(benchmark.questions)
    if benchmark.choices and 100 * (rows - kept) > TaskTable(file="").max_dropped * rows:
        draft.doubts.append(
            f"{rows - kept:,} of the {rows:,} rows give no question, so `plan` will list them and refuse. If they are "
            "rightly dropped, raise `max_dropped`."
        )
    unused = unused_columns(benchmark.table.rows, draft.keys, benchmark.read)
    draft.notes += unused_note([each.name for each in unused])
    draft.doubts += unused_warning(unused)
    return draft


def _sample(benchmark: Benchmark, draft: Draft) -> int:
    """A row that repeats a shot is not scored."""
    rows, shots = benchmark.table.rows, draft.keys.get("shots", 0)
    if not shots:
        return min(len(benchmark.questions or rows), SAMPLE)
    entries = (Entry(str(index), None, row) for index, row in enumerate(rows[: 50 * SAMPLE]))
    asked = [fingerprint([render("prompt", draft.keys["prompt"], values_of(each, ()), entry=each)]) for each in entries]
    return min(sum(each not in asked[:shots] for each in asked), SAMPLE)
