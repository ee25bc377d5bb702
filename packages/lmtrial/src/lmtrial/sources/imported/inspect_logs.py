"""inspect's logs: one JSON object, or an `.eval`, which is a zip of a header and a JSON object for each sample."""

import io
import json
import struct
import zipfile
import zlib
from collections.abc import Callable
from typing import Any

import msgspec

from benchfile import MAX_BYTES
from custody import BadInput
from lmtrial.sources.imported.logged import Answer, Log, Logged

_ZSTANDARD = 93  # a zip's number for it, which zipfile reads only from Python 3.14
_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the two fields between it and the data
_ATTACHMENT = "attachment://"


class _Content(msgspec.Struct):
    type: str
    text: str = ""
    refusal: bool | None = None
    reasoning: str = ""


class _Message(msgspec.Struct):
    role: str = "assistant"
    content: str | list[_Content] = ""


class _Choice(msgspec.Struct):
    message: _Message
    stop_reason: str | None = None


class _Output(msgspec.Struct):
    choices: list[_Choice] = []
    error: str | None = None


class _Sample(msgspec.Struct):
    id: int | str
    epoch: int
    input: str | list[_Message]
    choices: list[str] | None = None
    messages: list[_Message] = []
    output: _Output | None = None
    error: Any = None
    invalidation: Any = None
    attachments: dict[str, str] = {}

    def text(self, message: _Message) -> str:
        """Reasoning and images are no part of it. A long text may stand among the attachments."""
        content = message.content
        parts = [content] if isinstance(content, str) else [each.text for each in content if each.type == "text"]
        text = "\n".join(
            self.attachments[part.removeprefix(_ATTACHMENT)] if part.startswith(_ATTACHMENT) else part for part in parts
        )
        return text.encode().decode()  # a lone surrogate could not be stored

    def reasoning(self, message: _Message) -> str:
        parts = [] if isinstance(message.content, str) else [each.reasoning for each in message.content]
        whole = (self.attachments.get(part.removeprefix(_ATTACHMENT), part) for part in parts if part)
        return "\n".join(whole).encode(errors="replace").decode()


def read_inspect_log(data: bytes, source: str, row_of: Callable[[Any, str], Logged]) -> Log | None:
    """None if the file is no log of inspect's. `row_of` reads each sample."""
    import pyarrow

    try:
        if source.lower().endswith(".eval"):
            return _zipped_log(data, source, row_of)
        whole = _whole_log(data) if source.lower().endswith(".json") else None
        return whole and _log(whole, [row_of(sample, source) for sample in whole.get("samples") or ()], source)
    except (
        *(zipfile.BadZipFile, zlib.error, struct.error, pyarrow.ArrowException, msgspec.ValidationError),
        *(OSError, EOFError, RuntimeError, KeyError, TypeError, ValueError),
    ) as error:
        raise BadInput(f"{source} is not a readable inspect log: it is damaged, or was cut short ({error})") from error


def _whole_log(data: bytes) -> Any:
    try:
        whole = json.loads(data)
    except ValueError:  # the table reader says what is wrong with it
        return None
    return whole if isinstance(whole, dict) and isinstance(whole.get("eval"), dict) else None


def _zipped_log(data: bytes, source: str, row_of: Callable[[Any, str], Logged]) -> Log:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {member.filename: member for member in archive.infolist()}  # of two with one name, the later stands
        header = members.get("header.json") or members["_journal/start.json"]
        samples = (member for name, member in members.items() if name.startswith("samples/") and name.endswith(".json"))
        rows = [row_of(json.loads(_unpacked(archive, data, member)), source) for member in samples]
        return _log(json.loads(_unpacked(archive, data, header)), rows, source)


def _unpacked(archive: zipfile.ZipFile, data: bytes, member: zipfile.ZipInfo) -> bytes:
    import pyarrow

    if member.file_size > MAX_BYTES:
        raise ValueError(f"{member.filename} unpacks to more than {MAX_BYTES:,} bytes")
    if member.compress_type != _ZSTANDARD:
        return archive.read(member)
    start = member.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack_from(data, member.header_offset))
    packed = pyarrow.BufferReader(data[start : start + member.compress_size])
    content: bytes = pyarrow.CompressedInputStream(packed, "zstd").read(member.file_size)
    if zlib.crc32(content) != member.CRC:
        raise ValueError(f"{member.filename} fails its checksum")
    return content


def _log(header: Any, rows: list[Logged], source: str) -> Log:
    if not rows:
        raise BadInput(f"{source} is an inspect log with no samples: run inspect again, without --no-log-samples")
    return Log(rows, {"format": "inspect", "model": msgspec.convert(header["eval"]["model"], str)})


def inspect_row(fields: Any, source: str) -> Logged:
    sample = msgspec.convert(fields, _Sample)
    given = [_Message("user", sample.input)] if isinstance(sample.input, str) else sample.input
    question = [sample.text(message) for message in given if message.role == "user"][-1:]
    asked = sample.messages[:-1] if sample.messages and sample.messages[-1].role == "assistant" else sample.messages
    return Logged(
        place=f"{source}, sample {sample.id}" + (f" of epoch {sample.epoch}" if sample.epoch > 1 else ""),
        sample=(source, str(sample.id)),
        fields=(*question, *(sample.choices or ())),
        prompt="\n\n".join(map(sample.text, asked or given)),
        answer=_answer(sample),
        repeat=str(sample.epoch),
        options=tuple(sample.choices or ()),
    )


def _answer(sample: _Sample) -> Answer | None:
    output = sample.output
    if sample.error or sample.invalidation or output is None or not output.choices:
        return None
    message, reason = output.choices[0].message, output.choices[0].stop_reason
    if output.error and reason != "content_filter":
        return None
    refused = not isinstance(message.content, str) and any(each.refusal for each in message.content)
    return Answer(sample.text(message), reason, refused, reasoning=sample.reasoning(message))
