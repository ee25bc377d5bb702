"""Imported answers that once gave a wrong mark without a warning, or took too long."""

import lmtrial
from lmtrial.sources.imported import reader

from .trials import SUMS, write_rows, write_trial


def test_one_table_for_many_tasks_is_read_once_by_each_command(tmp_path, monkeypatch):
    names, read, real = [f"t{n}" for n in range(4)], [], reader.read_table_log
    monkeypatch.setattr(reader, "read_table_log", lambda data, name: read.append(name) or real(data, name))
    rows = [
        {"task": name, "id": n, "response": str(n + 1 if n < right else 0)}
        for right, name in enumerate(names)
        for n in range(12)
    ]
    write_rows(tmp_path / "all.jsonl", rows)
    tasks = {name: SUMS | {"prompt": name + " {{ question }}"} for name in names}
    write_trial(tmp_path, models={"far": {"answers": dict.fromkeys(names, "all.jsonl")}}, tasks=tasks)
    for command in (lmtrial.lock, lmtrial.run, lmtrial.verify):
        found = command(tmp_path)
        assert read == ["all.jsonl"]
        read.clear()
    assert [(cell["right"], cell["about"]["other_tasks"]) for cell in found["cells"].values()] == [
        (right, ["36"]) for right in range(4)
    ]
