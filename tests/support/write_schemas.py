"""Writes the model packages' JSON Schemas from their types: `uv run python tests/support/write_schemas.py`."""

import json
from pathlib import Path

import msgspec

from cursor_eval import records as cursor_records
from cursor_eval.protocol import OPERATION_CURSOR
from lmscore.likelihood import records as likelihood_records
from lmscore.likelihood.protocol import LIKELIHOOD
from lmscore.runner.results import schemas_of
from lmscore.runner.study import Study

PACKAGES = Path(__file__).parents[2] / "packages"


def schemas():
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    for protocol, records in ((LIKELIHOOD, likelihood_records), (OPERATION_CURSOR, cursor_records)):
        folder = PACKAGES / protocol.package.replace("_", "-") / "src" / protocol.package / "schemas"
        result = msgspec.json.schema(records.Result)
        result["$defs"]["Result"]["properties"]["schema"] = {"enum": sorted(schemas_of(protocol))}
        yield folder / f"{protocol.name}_v1.schema.json", {**dialect, **result}
        yield (
            folder / f"model_study_v1.{protocol.name}.schema.json",
            {**dialect, **msgspec.json.schema(Study[protocol.settings])},
        )


if __name__ == "__main__":
    for path, schema in schemas():
        path.write_text(json.dumps(schema, indent=1) + "\n")
