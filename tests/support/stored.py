"""What both model packages promise of their committed samples.

A sample is never regenerated. Those of the `raw260k_*` schemas hold scripted records and say so, since the checkpoint
is not public; the rest come from small random models.
"""

import gzip
import importlib.resources
import json
import tomllib

import jsonschema

from lmscore.formats.study_v1 import fixed_part, parse_study, read_study_file


def unpacked(samples, schema, folder):
    (sample,) = samples.glob(f"{schema}.json*")
    path = folder / f"{schema}.json"
    path.write_bytes(gzip.decompress(sample.read_bytes()) if sample.suffix == ".gz" else sample.read_bytes())
    return path


def published(protocol, name):
    return json.loads(
        (importlib.resources.files(protocol.package) / "formats/schemas" / f"{name}.schema.json").read_text()
    )


def assert_fits_its_json_schema(protocol, result):
    schema = published(protocol, f"{protocol.name}_v1")
    jsonschema.validate(result, schema)
    assert set(schema["$defs"]["Result"]["required"]) == result.keys()


def assert_study_opens_whole(protocol, study):
    file = read_study_file(study, protocol.package).file
    written, schema = tomllib.loads(file["text"]), published(protocol, f"model_study_v1.{protocol.name}")
    jsonschema.validate(written, schema)
    opened = fixed_part(parse_study(file, protocol.settings))
    for table in ("model", "run", "protocol", "pins"):
        assert written[table].items() <= opened[table].items()
