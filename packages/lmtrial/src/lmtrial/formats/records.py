"""The way from each stored record to its working type, and back."""

import functools
from typing import Any, TypeVar, get_args, get_type_hints

import msgspec

from lmtrial.core import records, result, rows
from lmtrial.formats.v1 import plans as plans_v1
from lmtrial.formats.v1 import records as records_v1
from lmtrial.formats.v1 import result as result_v1
from lmtrial.formats.v1 import rows as rows_v1
from lmtrial.formats.v2 import records as records_v2
from lmtrial.formats.v2 import result as result_v2
from lmtrial.formats.v2 import rows as rows_v2

T = TypeVar("T", bound=msgspec.Struct)

# For each working type, the stored types that it has had. The last one is written today.
STORED: dict[type[msgspec.Struct], tuple[type[msgspec.Struct], ...]] = {
    records.TrialPlan: (records_v1.TrialPlan, records_v2.TrialPlan),
    records.Stage: (records_v1.Stage,),
    records.RunRecord: (records_v1.RunRecord,),
    records.Labels: (records_v2.Labels,),
    result.TrialResult: (result_v1.TrialResult, result_v2.TrialResult),
    rows.PartHeader: (rows_v1.PartHeader, rows_v2.PartHeader),
    rows.QuestionsHeader: (rows_v1.QuestionsHeader, rows_v2.QuestionsHeader),
    rows.PromptsHeader: (rows_v2.PromptsHeader,),
    rows.ScoresHeader: (rows_v2.ScoresHeader,),
}


@functools.cache
def id_of(stored: type[msgspec.Struct]) -> str:
    return str(get_args(get_type_hints(stored)["schema"])[0])


def stored_type(fields: object, working: type[msgspec.Struct]) -> type[msgspec.Struct]:
    """The type that the record names. If it names none that is known, today's type, which will refuse it."""
    named = fields.get("schema") if isinstance(fields, dict) else None
    return next((each for each in STORED[working] if id_of(each) == named), STORED[working][-1])


def checked_fields(fields: object, working: type[msgspec.Struct]) -> dict[str, Any]:
    """A stored record in its own version, with its defaults filled in. Raises `msgspec.ValidationError`."""
    checked: dict[str, Any] = msgspec.to_builtins(msgspec.convert(fields, stored_type(fields, working)))
    return checked


def from_stored(fields: object, working: type[T]) -> T:
    """Raises `msgspec.ValidationError`. A result is never read in this way: it is derived again, and compared."""
    checked = checked_fields(fields, working)
    if checked.pop("schema") == id_of(records_v1.TrialPlan):
        try:
            checked = plans_v1.with_rules(checked)
        except (KeyError, TypeError, AttributeError) as error:
            raise msgspec.ValidationError("its pins are not those of its own trial") from error
    return msgspec.convert(checked, working)


def as_stored(record: msgspec.Struct, *, like: object = None) -> dict[str, Any]:
    """The fields of a record in today's version, or in that of the stored record `like`, which may have fewer."""
    stored = stored_type(like, type(record))
    names = (name for name in stored.__struct_fields__ if name != "schema")
    fields = {"schema": id_of(stored), **{name: getattr(record, name) for name in names}}
    converted: dict[str, Any] = msgspec.to_builtins(msgspec.convert(fields, stored, from_attributes=True))
    return converted
