"""`plan --prompts`: the prompts as a table, for someone who gets the answers by other means."""

import csv
import io
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from custody import BadInput
from lmtrial.core.trial import TaskTable
from lmtrial.tasks.preparation import PreparedTask
from lmtrial.tasks.prompts import Call


def write_prompts(path: Path, tasks: Mapping[str, PreparedTask]) -> None:
    """With a column `response` added, the table can be imported as it is. So it is never overwritten."""
    writers = {".jsonl": _jsonl, ".csv": _csv, ".parquet": _parquet}
    if path.suffix.lower() not in writers:
        raise BadInput(f"--prompts {path}: expected a name that ends in .jsonl, .csv or .parquet")
    data = writers[path.suffix.lower()](list(_rows(tasks)))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as stream:
            stream.write(data)
    except OSError as error:
        reason = "it exists, and may hold answers by now: choose a new name" if path.exists() else error.strerror
        raise BadInput(f"cannot write {path}: {reason}") from error


def _rows(tasks: Mapping[str, PreparedTask]) -> Iterator[dict[str, Any]]:
    sampled = any(task.table.repeats > 1 or task.table.sampling for task in tasks.values())
    branched = any(task.table.context is not None for task in tasks.values())
    for name, task in tasks.items():
        for call in task.scripts["plain"].calls:
            yield {
                "task": name,
                "id": call.id,
                "prompt": call.plain(),
                "messages": call.turns(),
                "choices": list(call.choices) or None,
                "stop": list(task.table.stops) if task.kind.asks_responses else None,
                "max_tokens": task.table.max_tokens if task.kind.asks_responses else None,
                **({"contexts": _contexts(call)} if branched else {}),
                **(_sampling(task.table, call) if sampled else {}),
            }


def _contexts(call: Call) -> list[str] | None:
    """The whole prompt of each choice, where each has its own."""
    return [each.plain() for each in call.branches()] if call.contexts else None


def _sampling(task: TaskTable, call: Call) -> dict[str, Any]:
    """The seed has 31 bits, which every server takes."""
    return {
        "repeat": call.repeat,
        "temperature": task.sampling.temperature if task.sampling else None,
        "top_k": task.top_k,
        "top_p": task.top_p,
        "seed": None if call.seed is None else call.seed % 2**31,
    }


def _jsonl(rows: list[dict[str, Any]]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def _csv(rows: list[dict[str, Any]]) -> bytes:
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(rows[0])
    for row in rows:
        writer.writerow(
            json.dumps(cell, ensure_ascii=False) if isinstance(cell, list) else cell for cell in row.values()
        )
    return stream.getvalue().encode()


def _parquet(rows: list[dict[str, Any]]) -> bytes:
    import pyarrow
    import pyarrow.parquet

    sink = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), sink, compression="zstd")
    return sink.getvalue()
