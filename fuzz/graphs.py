"""Fuzz crosswalk's graph parser against the contract's literal one.

uv run --group fuzz python fuzz/graphs.py -max_total_time=180
"""

import runpy
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["crosswalk"]):
    from crosswalk.builders.edges import parse_graph

literal = runpy.run_path(str(Path(__file__).parents[1] / "packages/crosswalk/tests/twin.py"))["graph"]

# Bytes from 0x80 up stand for whole pieces, so that blocks of like lines are soon reached.
PIECES = [
    *("ab -> cd\n", "cd -> ef\n", "a -> b\n", "-> -> ->\n", "ab -> ", " -> cd\n", " -> ", "->", "\n", "\n\n"),
    *("Operation:", "\nOperation:\nFind node ", "node", " node ", "é", "\x85", "\u2028", "\u3000", "ab -> cd\n" * 40),
]


def check(data):
    prompt = "".join(chr(byte) if byte < 0x80 else PIECES[byte % len(PIECES)] for byte in data)
    graph, (nodes, queried) = parse_graph(prompt.encode()), literal(prompt)
    assert (graph.nodes, graph.queried) == (sorted(nodes), queried), ascii(prompt)


if __name__ == "__main__":
    atheris.Setup([sys.argv[0], "-max_len=200", *sys.argv[1:]], check)
    atheris.Fuzz()
