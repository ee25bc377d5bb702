"""What can be known of a user's Python without running it, so that a slip shows before any model is asked."""

import symtable
import warnings

from custody import BadInput


def require_function(source: bytes, file: str, function: str) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            names = symtable.symtable(source, file, "exec").get_identifiers()  # type: ignore[arg-type]
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise BadInput(f"{file} is not valid Python: {error}") from error
    if function not in names and b"import *" not in source:
        raise BadInput(f"{file} defines no `{function}`. It should hold: def {function}(response, row): …")
