"""All that a sibling package may use, beyond the public interface. It changes only with the minor version."""

# ruff: noqa: F401
from benchfile.questions.cells import Choices, printed_value, read_choices
from benchfile.questions.columns import bare_name, numbered_families
from benchfile.questions.drops import (
    EMPTY_OPTION,
    IDENTICAL,
    NO_SINGLE_KEY,
    NOT_CONSECUTIVE,
    SEVERAL_KEYS,
    TOO_FEW,
    drop_reason,
)
from benchfile.questions.names import find_categories, find_ids
from benchfile.questions.option_lines import OPTION_LINE, key_letter, parse_options
from benchfile.tables.reader import loose
