"""O4's graph parser: the final graph's nodes, and the queried node, of one GraphWalks prompt in UTF-8.

Real graphs are up to 70,000 lines of one width. So the block's last line serves as a template, and all the lines above
it that fit the template are checked and read as one byte matrix. Any other line is read on its own.
"""

import re
import string
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from crosswalk.formats.batch_v1 import EDGE_LINE

Edge = tuple[str, str]
Matrix = npt.NDArray[np.uint8]

_ARROW = b" -> "
_PLAIN_EDGE = re.compile(rb"([!-~]+) -> [!-~]+\n")
_NODE = re.compile(r"\bnode\b\S*\s*(\S*)")
_BYTES_AT_ONCE = 1 << 16  # a stretch of lines and its template stay in the cache


@dataclass(frozen=True)
class Graph:
    """`nodes` is sorted and has no repeats. `queried` is None if the prompt names no node."""

    nodes: list[str]
    queried: str | None


def parse_graph(prompt: bytes, *, edge_line: str = EDGE_LINE) -> Graph:
    operation = prompt.rfind(b"Operation:")
    if operation < 0:
        return Graph([], None)
    named = _NODE.search(prompt[operation:].decode())
    queried = named[1].rstrip(string.punctuation) if named else ""
    return Graph(_final_nodes(prompt, prompt.rfind(b"\n", 0, operation) + 1, edge_line), queried or None)


def split_edge(line: str) -> Edge | None:
    """The groups of the contract's pattern, which itself takes quadratic time on a line of many arrows."""
    match line.split(maxsplit=3):
        case [source, "->", target]:
            return source, target
        case [source, rest] if rest.startswith("->") and rest != "->":
            return source, rest[2:]
        case [rest, target] if rest.endswith("->") and rest != "->":
            return rest[:-2], target
        case [whole] if (arrow := whole.rfind("->", 1, -1)) > 0:
            return whole[:arrow], whole[arrow + 2 :]
    return None


def _final_nodes(prompt: bytes, end: int, edge_line: str) -> list[str]:
    read = split_edge if edge_line == EDGE_LINE else _pattern_reader(edge_line)
    end = next((stop for line, stop in _lines_above(prompt, end) if read(line)), 0)
    uniform: list[str] = []
    if read is split_edge:
        uniform, end = _uniform_nodes(prompt, end)
    others: set[str] = set()
    for line, _ in _lines_above(prompt, end):
        if not (edge := read(line)):
            break
        others.update(edge)
    return sorted(others.union(uniform)) if others else uniform


def _pattern_reader(edge_line: str) -> Callable[[str], Edge | None]:
    match = re.compile(edge_line).match
    return lambda line: (found[1] or "", found[2] or "") if (found := match(line)) else None


def _lines_above(prompt: bytes, end: int) -> Iterator[tuple[str, int]]:
    """Upwards from `end`, which is the start of a line: each line, and the place after its LF."""
    while end:
        start = prompt.rfind(b"\n", 0, end - 1) + 1
        yield prompt[start : end - 1].decode(), end
        end = start


def _uniform_nodes(prompt: bytes, end: int) -> tuple[list[str], int]:
    """The sorted nodes of the lines above `end` that are laid out like the last one, and where those lines begin."""
    last = _PLAIN_EDGE.fullmatch(prompt, prompt.rfind(b"\n", 0, max(end - 1, 0)) + 1, end)
    if not last or len(last[0]) != 2 * len(last[1]) + len(_ARROW) + 1:
        return [], end
    size, width = len(last[1]), len(last[0])
    lines = np.frombuffer(prompt, np.uint8, end - end % width, end % width).reshape(-1, width)
    count = _fitting(lines, size)
    start = end - count * width
    if start and prompt[start - 1] != ord("\n"):  # the top row is only the end of a longer line
        count, start = count - 1, start + width
    sources = np.ndarray(count, f"S{size}", prompt, start, width)
    targets = np.ndarray(count, f"S{size}", prompt, start + size + len(_ARROW), width)
    ids = pa.py_buffer(np.concatenate([sources, targets]))
    distinct = pc.unique(pa.Array.from_buffers(pa.binary(size), 2 * count, [None, ids])).sort()
    characters = np.frombuffer(distinct.buffers()[1], np.uint8, len(distinct) * size)
    return characters.astype(np.uint32).view(f"U{size}").tolist(), start


def _fitting(lines: Matrix, size: int) -> int:
    """How many of the last rows are `size` visible ASCII characters, " -> ", as many again, and LF."""
    step = min(len(lines), max(1, _BYTES_AT_ONCE // lines.shape[1]))
    least, most = (
        np.frombuffer((bound * size + _ARROW + bound * size + b"\n") * step, np.uint8).reshape(step, -1)
        for bound in (b"!", b"~")
    )
    for stop in range(len(lines), 0, -step):
        rows = lines[max(stop - step, 0) : stop]
        faults = (rows < least[: len(rows)]) | (rows > most[: len(rows)])
        if faults.any():
            return len(lines) - stop + len(rows) - 1 - int(faults.nonzero()[0][-1])
    return len(lines)
