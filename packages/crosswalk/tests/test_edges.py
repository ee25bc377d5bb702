import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crosswalk.builders.edges import parse_graph, split_edge
from crosswalk.builders.generated import graph_prompt, node_id
from crosswalk.formats.batch_v1 import EDGE_LINE

from . import twin

NOISE = [*"ab->  \t\r\n\x00\x1c\x7f\x85.,é", "->", " -> ", "Operation:", "node", "nodes", " node "]
noise = st.lists(st.sampled_from(NOISE), max_size=8).map("".join)
ids = st.text("ab->", min_size=2, max_size=2)
edges = st.builds("{} -> {}".format, ids, ids)
lines = st.lists(st.one_of(edges, edges, edges, noise, st.builds("{}{}".format, noise, edges)), max_size=12)


def agrees(prompt, **rules):
    graph, (nodes, queried) = parse_graph(prompt.encode(), **rules), twin.graph(prompt)
    return (graph.nodes, graph.queried) == (sorted(nodes), queried)


@settings(max_examples=600)
@given(lines, noise, noise)
def test_the_fast_parser_agrees_with_the_literal_one(lines, before, after):
    prompt = "\n".join([*lines, f"{before}Operation:", f"from node{after}"])
    assert agrees(prompt)
    assert agrees(prompt, edge_line=f"(?:){EDGE_LINE}")


@settings(max_examples=400)
@given(noise)
def test_a_line_splits_as_the_contracts_pattern_splits_it(line):
    match = twin.EDGE.match(line)
    assert split_edge(line) == (match and match.groups())


@pytest.mark.parametrize("odd", ["", "a -> b", "x" * 24, "c4ca4238a0 -> c4ca4238é", " c4ca4238a0 -> zzzzzzzzzz"])
@pytest.mark.parametrize("place", [0, 1, 378, 379, 380, 2999])
def test_one_odd_line_is_met_wherever_it_lies_in_a_large_graph(odd, place):
    """3,000 lines are checked in two stretches, which meet at line 379."""
    lines = [f"{node_id(number)} -> {node_id(number + 1)}" for number in range(3000)]
    lines[place] = odd
    assert agrees("\n".join([*lines, "", "", "Operation:", "Find node a."]))


def test_only_the_final_graph_and_the_final_operation_count():
    graph = parse_graph(graph_prompt([("b", "a"), ("b", "b"), ("c", "b")], "parents", "b").encode())
    assert (graph.nodes, graph.queried) == (["a", "b", "c"], "b")


@pytest.mark.parametrize(
    ("operation", "queried"),
    [("List the nodes near node a1, as node1.", "a1"), ("Find node\nb.", "b"), ("List the nodes.", None)],
)
def test_the_queried_node_follows_the_first_whole_word_node(operation, queried):
    assert parse_graph(f"a -> b\nOperation:\n{operation}".encode()).queried == queried
