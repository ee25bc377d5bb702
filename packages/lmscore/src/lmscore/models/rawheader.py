"""The `cfg` and `step` of a raw checkpoint, read without torch and without its tensors."""

import collections
import pickle
import zipfile
from typing import Any, BinaryIO

from custody import BadInput
from custody.kit import PASS, Advice, Setting
from lmscore.engine.shape import Shape, raw_shape
from lmscore.models.layout import MAX_TEXT_FILE_BYTES


class _Inert:
    """Stands for every class and function that the pickle names, so that none of them is imported or called."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


class _HeaderUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return collections.OrderedDict if (module, name) == ("collections", "OrderedDict") else _Inert

    def persistent_load(self, identifier: object) -> None:
        return None


def read_header(stream: BinaryIO, *, source: str) -> tuple[Shape, int | None]:
    expected = f"{source} is not a raw checkpoint (a torch.save dict of model, cfg and step)"
    try:
        with zipfile.ZipFile(stream) as archive:
            (member,) = (entry for entry in archive.infolist() if entry.filename.endswith("/data.pkl"))
            if member.file_size > MAX_TEXT_FILE_BYTES:
                raise ValueError("it holds too much besides its tensors")
            with archive.open(member) as data:
                header = _HeaderUnpickler(data).load()
    except Exception as error:  # a damaged pickle can raise nearly anything
        remedy = Advice("For safetensors, ", PASS, " their folder as ", Setting("model"), ".")
        raise BadInput(Advice(f"{expected}: {error}. ", remedy)) from error
    if not isinstance(header, dict) or not all(isinstance(header.get(key), dict) for key in ("model", "cfg")):
        raise BadInput(f"{expected}: it lacks model or cfg")
    step = header.get("step")
    if step is not None and type(step) is not int:
        raise BadInput(f"{expected}: its step is not an integer")
    return raw_shape(header["cfg"], source=source), step
