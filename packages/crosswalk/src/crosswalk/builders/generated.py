"""Invented data in the two real layouts, for the demo. None of it comes from a benchmark."""

import hashlib
import io
import random
from collections.abc import Iterable
from typing import Any

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_EXAMPLE = """This task is generated. An example comes first.

The graph has the following edges:
left -> middle
middle -> right

Operation:
Find the parents of node right.
Final Answer: [middle]

The graph has the following edges:
"""


def node_id(number: int) -> str:
    return hashlib.md5(str(number).encode(), usedforsecurity=False).hexdigest()[:10]


def graph_prompt(edges: Iterable[tuple[str, str]], kind: str, queried: str) -> str:
    lines = "".join(f"{source} -> {target}\n" for source, target in edges)
    asked = f"Find the parents of node {queried}." if kind == "parents" else f"Perform a BFS from node {queried}."
    return f"{_EXAMPLE}{lines}\n\nOperation:\n{asked}\n\nList the nodes, as in [node1, node2].\n"


def graph_rows(count: int, *, seed: int, cue: bool = False) -> list[dict[str, Any]]:
    """Random graphs with their true answers. With `cue`, only nodes whose id begins with a digit can be answers."""
    draws, rows = random.Random(seed), []
    for row in range(count):
        queried, *nodes = (node_id(number) for number in draws.sample(range(100_000), 40))
        kind = ("bfs", "parents")[row % 2]
        answers = draws.sample([node for node in nodes if not cue or node[0].isdigit()], draws.randint(0, 6))
        edges = [(node, queried) if kind == "parents" else (queried, node) for node in answers]
        edges += [(node, draws.choice(nodes)) for node in nodes]
        prompt = graph_prompt(sorted(edges), kind, queried)
        rows.append({"prompt": prompt, "answer_nodes": answers, "problem_type": kind})
    return rows


def question_rows(count: int, *, seed: int, cue: bool = False) -> list[dict[str, Any]]:
    """Questions of nonsense words, some with an image or without options. With `cue`, the key tends to be longer."""
    draws, rows = random.Random(seed), []

    def words(number: int) -> str:
        return " ".join("".join(draws.choices(_SYLLABLES, k=draws.randint(2, 3))) for _ in range(number))

    for row in range(count):
        keyed, choice = draws.choice("ABCDE"), row % 10 != 9
        options = [f"{letter}. {words(draws.randint(1, 3) + (cue and letter == keyed))}" for letter in "ABCDE"]
        rows.append(
            {
                "id": f"generated-{row:04d}",
                "question": "\n".join(
                    [f"Which is {words(3)}?", *(["", "Answer Choices:", *options] if choice else [])]
                ),
                "image": "data:image/png;base64," if row % 12 == 11 else "",
                "answer": keyed if choice else words(1),
                "answer_type": "multipleChoice" if choice else "exactMatch",
                "category": ("North", "South")[row % 2],
            }
        )
    return rows


def parquet_bytes(rows: list[dict[str, Any]]) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    sink = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), sink)
    return sink.getvalue()
