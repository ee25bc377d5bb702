import contextlib
import json

from lmscore.kit import ModelSpec, RunSpec, open_model


def opened(folder, *, pins=None, chat=False, eos=(), **options):
    with contextlib.ExitStack() as stack:
        spec, run = ModelSpec(sha256=pins or {}), RunSpec(chat=chat, eos=eos)
        return open_model(spec, run, {"model": folder}, stack, **options)


def write_json(folder, files):
    for name, value in files.items():
        (folder / name).write_text(json.dumps(value))
    return folder
