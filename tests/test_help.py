"""Each command's help begins with one whole short sentence, and gives an example that the command accepts."""

import re
import shlex

import offered
import pytest


@pytest.mark.parametrize("package", offered.PROGRAMS)
def test_each_command_has_a_short_summary_and_an_example_that_parses(package, cli):
    program = package.replace("_", "-")
    assert not re.search(r"\.\.\.$", cli(program, "--help").out.partition("Commands:")[2], re.MULTILINE)
    for name, command in offered.subcommands(package).items():
        (example,) = re.findall(r"Example: (.*)", cli(program, name, "--help").out)
        assert shlex.split(example)[:2] == [program, name]
        assert command.make_context(name, shlex.split(example)[2:]).params
