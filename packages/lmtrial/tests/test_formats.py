"""The types that are written today hold all that the working types do. A new field therefore needs a new version."""

from typing import get_args

import msgspec
import pytest

from lmtrial.core import rows
from lmtrial.core.scores import Mark
from lmtrial.formats.records import STORED
from lmtrial.formats.tables import STORED_ROWS

TABLES = [(rows.PromptsHeader, rows.PromptRow), (rows.QuestionsHeader, rows.Question), (rows.ScoresHeader, Mark)]
TABLES += [(rows.PartHeader, row) for row in get_args(rows.AnswerRow)]


def shape(kind):
    """The JSON Schema of a type and of those inside it, without their prose and without the format's id."""
    definitions = msgspec.json.schema(kind)["$defs"]
    for each in definitions.values():
        each.pop("description", None)
        each["properties"].pop("schema", None)
        each["required"] = [name for name in each["required"] if name != "schema"]
    return definitions


@pytest.mark.parametrize("working", STORED, ids=lambda kind: kind.__name__)
def test_a_record_is_stored_whole(working):
    assert shape(STORED[working][-1]) == shape(working)


@pytest.mark.parametrize(("header", "row"), TABLES, ids=lambda kind: kind.__name__)
def test_a_row_is_stored_whole(header, row):
    assert shape(STORED_ROWS[STORED[header][-1], row]) == shape(row)


def test_no_stored_type_is_a_working_type():
    stored = [*STORED_ROWS.values(), *(each for versions in STORED.values() for each in versions)]
    assert [base for each in stored for base in each.__mro__ if base.__module__.startswith("lmtrial.core")] == []
