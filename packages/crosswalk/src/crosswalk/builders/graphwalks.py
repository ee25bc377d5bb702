"""O4: GraphWalks tasks become answer and non-answer nodes."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from crosswalk.builders.fetch import OpenInput
from crosswalk.builders.parquet import Parquet
from crosswalk.errors import NeedsDeviation
from crosswalk.formats.batch_v1 import GraphParser
from crosswalk.formats.items_v1 import NO_CATEGORY, BuiltItems, Drop, Item, in_order
from crosswalk.formats.reasons_v1 import ANSWER_MISSING, GRAPH_DROPS, NO_CONTRAST, QUERIED_MISSING

PER_CLASS = 5
ANSWER_COLUMNS = ("answer", "answer_nodes")


@dataclass(frozen=True)
class GraphTask:
    """`row` counts from 0 within `file`, before any exclusion."""

    file: str
    row: int
    prompt: bytes
    answers: frozenset[str]
    problem_type: str

    @property
    def id(self) -> str:
        return f"{self.file}:{self.row:06d}"


def read_tasks(inputs: Sequence[OpenInput], parser: GraphParser) -> Iterator[GraphTask]:
    """The tasks in the order of their ids. Every file's columns are checked before any row is read."""
    tables = [Parquet(source) for source in sorted(inputs, key=lambda source: f"{source.name}:")]
    answer_columns = [_answer_column(table, parser) for table in tables]
    for table, column in zip(tables, answer_columns, strict=True):
        table.require({"prompt": "text", column: "list of texts", "problem_type": "text"})
    for table, column in zip(tables, answer_columns, strict=True):
        for row, (prompt, answers, kind) in enumerate(table.rows(["prompt", column, "problem_type"], raw="prompt")):
            yield GraphTask(table.name, row, prompt or b"", frozenset(answers or ()), kind or NO_CATEGORY)


def build_items(tasks: Iterable[GraphTask], parser: GraphParser, *, seed: int) -> BuiltItems:
    """`tasks` come in the order of their ids, which is the order of the draws."""
    from crosswalk.builders.edges import parse_graph  # loads numpy

    draws = random.Random(seed)
    items: list[Item] = []
    dropped: list[Drop] = []
    files, empty, short = Counter[str](), Counter[str](), 0
    for task in tasks:
        files[task.file] += 1
        empty[task.file] += not task.answers
        if not task.answers:
            continue
        graph = parse_graph(task.prompt, edge_line=parser.edge_line)
        named = task.answers | {graph.queried}
        others = [node for node in graph.nodes if node not in named]
        answers = task.answers - {graph.queried}
        size = min(PER_CLASS, len(answers), len(others))
        if graph.queried not in graph.nodes:
            dropped.append(Drop(task.id, QUERIED_MISSING))
        elif len(graph.nodes) - len(others) < len(named):
            dropped.append(Drop(task.id, ANSWER_MISSING))
        elif size == 0:
            dropped.append(Drop(task.id, NO_CONTRAST))
        else:
            short += size < min(PER_CLASS, len(answers))
            for label, pool in enumerate((sorted(answers), others)):
                chosen = draws.sample(pool, size) if len(pool) > size else pool
                items += (Item(task.id, node, label, task.problem_type, file=task.file) for node in chosen)
    return BuiltItems(
        items=in_order(items),
        dropped=dropped,
        eligible=files.total() - empty.total(),
        reasons=GRAPH_DROPS,
        counts={"tasks": files.total(), "empty_answer_tasks": empty.total(), "tasks_short_of_non_answers": short},
        tallies={
            "tasks_by_file": files,
            "empty_answer_tasks_by_file": empty,
            "items_by_file": Counter(item.file or "" for item in items),
        },
    )


def _answer_column(table: Parquet, parser: GraphParser) -> str:
    present = [name for name in ANSWER_COLUMNS if name in table.columns]
    if parser.answer_column is None and len(present) != 1:
        found = "both `answer` and `answer_nodes`" if present else "neither `answer` nor `answer_nodes`"
        raise NeedsDeviation(
            f"{table.name} has {found}, so the build stops for a deviation that sets `answer_column`. "
            f"Its columns are {', '.join(table.columns)}."
        )
    return parser.answer_column or present[0]
