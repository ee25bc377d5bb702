"""All that a sibling package may use, beyond the public interface. It changes only with the minor version."""

# ruff: noqa: F401
from crosswalk.formats.batch_v1 import KeyKind
from crosswalk.formats.items_v1 import Drop
from crosswalk.questions.layout import Layout
from crosswalk.questions.reader import FileQuestion, QuestionFile, TooManyRows, read_questions
