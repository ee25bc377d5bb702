"""O4: GraphWalks tasks become answer and non-answer nodes."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from crosswalk.builders.fetch import Input
from crosswalk.builders.parquet import Parquet
from crosswalk.errors import NeedsDeviation
from crosswalk.formats.batch_v1 import GraphParser
from crosswalk.formats.items_v1 import Built, Drop, Item, in_order
from crosswalk.questions.option_lines import NO_CATEGORY

PER_CLASS = 5
ANSWER_COLUMNS = ("answer", "answer_nodes")
QUERIED_MISSING = "queried_node_not_in_graph"
ANSWER_MISSING = "answer_node_not_in_graph"
NO_CONTRAST = "no_answer_or_no_other_node"
REASONS = (QUERIED_MISSING, ANSWER_MISSING, NO_CONTRAST)


@dataclass(frozen=True)
class Task:
    """`row` counts from 0 within `file`, before any exclusion."""

    file: str
    row: int
    prompt: bytes
    answers: frozenset[str]
    problem_type: str

    @property
    def id(self) -> str:
        return f"{self.file}:{self.row:06d}"


def read_tasks(inputs: Sequence[Input], parser: GraphParser) -> Iterator[Task]:
    """The tasks in the order of their ids. Every file's columns are checked before any row is read."""
    tables = [Parquet(source) for source in sorted(inputs, key=lambda source: f"{source.name}:")]
    answer_columns = [_answer_column(table, parser) for table in tables]
    for table, column in zip(tables, answer_columns, strict=True):
        table.require({"prompt": "text", column: "list of texts", "problem_type": "text"})
    for table, column in zip(tables, answer_columns, strict=True):
        for row, (prompt, answers, kind) in enumerate(table.rows(["prompt", column, "problem_type"], raw="prompt")):
            yield Task(table.name, row, prompt or b"", frozenset(answers or ()), kind or NO_CATEGORY)


def build_items(tasks: Iterable[Task], parser: GraphParser, *, seed: int) -> Built:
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
        faults = (graph.queried not in graph.nodes, len(graph.nodes) - len(others) < len(named), size == 0)
        if any(faults):
            dropped.append(Drop(task.id, REASONS[faults.index(True)]))
            continue
        short += size < min(PER_CLASS, len(answers))
        for label, pool in enumerate((sorted(answers), others)):
            chosen = draws.sample(pool, size) if len(pool) > size else pool
            items += (Item(task.id, node, label, task.problem_type, file=task.file) for node in chosen)
    return Built(
        items=in_order(items),
        dropped=dropped,
        eligible=files.total() - empty.total(),
        reasons=REASONS,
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
