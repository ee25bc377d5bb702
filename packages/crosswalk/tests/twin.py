"""The contract's parsers, word for word and line by line: slow, obvious, and sharing nothing with the package."""

import itertools
import random
import re
import string

EDGE = re.compile(r"^\s*(\S+)\s*->\s*(\S+)\s*$")
OPTION = re.compile(r"^\s*\(?([A-Z])[\.\):]\s+(.*\S)\s*$")


def last_block(pattern, lines):
    block, inside = [], False
    for line in lines:
        match = pattern.match(line)
        if match:
            if not inside:
                block = []
            block.append(match.groups())
        inside = match is not None
    return block


def options(question):
    """(letter, text) for each option."""
    return last_block(OPTION, question.split("\n"))


def graph(prompt):
    """The final graph's node set, and the queried node."""
    lines = prompt.split("\n")
    operation = next((index for index in reversed(range(len(lines))) if "Operation:" in lines[index]), None)
    if operation is None:
        return set(), None
    nodes = set(itertools.chain.from_iterable(last_block(EDGE, lines[:operation])))
    tokens = prompt[prompt.rindex("Operation:") :].split()
    after = next((token for word, token in itertools.pairwise(tokens) if re.search(r"\bnode\b", word)), "")
    return nodes, after.rstrip(string.punctuation) or None


def graph_items(tasks):
    """Sorted [id, text, label] for tasks of (id, prompt, answers), which come in the order of their ids."""
    draws, items = random.Random(20261028), []
    for name, prompt, answers in tasks:
        if not answers:
            continue
        nodes, queried = graph(prompt)
        if queried not in nodes or not set(answers) <= nodes:
            continue
        pools = [set(answers) - {queried}, nodes - set(answers) - {queried}]
        k = min(5, *map(len, pools))
        if k == 0:
            continue
        for label, pool in enumerate(pools):
            items += [[name, node, label] for node in (draws.sample(sorted(pool), k) if len(pool) > k else pool)]
    return sorted(items)
