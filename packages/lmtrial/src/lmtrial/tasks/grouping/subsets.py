"""Which questions a subset holds."""

from collections.abc import Sequence

from custody import BadInput
from lmtrial.tasks.entries import Entry
from lmtrial.tasks.templates import evaluate, values_of

TEXT_ADVICE = "Check its spelling. Values in a CSV file are texts: compare one with '3', or write `level | int == 3`."


def subset_ids(where: str, task: str, entries: Sequence[Entry]) -> list[str]:
    """Of the task's scored questions, in their order."""
    if where.lstrip().startswith(("{{", "{%")):
        raise BadInput("`where` is an expression, with no braces around it, such as where = \"category == 'algebra'\"")
    ids = [entry.id for entry in entries if _holds(where, entry)]
    if not ids:
        raise BadInput(f"`where` holds for none of the {len(entries):,} questions of {task}. {TEXT_ADVICE}")
    return ids


def _holds(where: str, entry: Entry) -> bool:
    """A text such as "false" would count as true, so only a true or a false is taken."""
    found = evaluate("where", where, values_of(entry, entry.options), entry=entry)
    if not isinstance(found, bool):
        raise BadInput(
            f"`where` must be true or false, and for question {entry.id} it is {found!r:.60}. Compare that with "
            f"something, as in `{where[:60]} == {found!r:.20}`."
        )
    return found
