"""`build-mc`: a user's own file of questions, with no batch and no lock."""

import glob
import shlex
from collections.abc import Sequence
from pathlib import Path

from benchfile import MAX_BYTES, KeyKind, NoKeys
from benchfile.kit import SEVERAL_KEYS
from crosswalk.builders.build import Build, output_folder, product_of, seal_build
from crosswalk.builders.multiple_choice import build_items
from crosswalk.formats.batch_v1 import TableParser, convert
from crosswalk.formats.items_v1 import MAX_DROPPED_PERCENT, BuiltItems
from crosswalk.formats.records_v1 import InputRecord, plain
from crosswalk.prereg.code import PACKAGES
from custody import BadInput
from custody.kit import StrPath, read_regular, sha256_bytes
from custody.kit.code import Code


class McFlags(TableParser, frozen=True):
    """The flags of `build-mc`, as its record stores them. A batch file has no file of keys."""

    keys_file: str | None = None


def build_mc(
    file: StrPath,
    *,
    out: StrPath | None = None,
    options: Sequence[str] = (),
    key: str | None = None,
    key_kind: KeyKind | None = None,
    keys_file: StrPath | None = None,
    id: str | None = None,
    category: str | None = None,
    header: bool | None = None,
    encoding: str = "utf-8",
    join_continuations: bool = False,
    max_dropped: int = MAX_DROPPED_PERCENT,
) -> Build:
    """Build items from any multiple-choice table. `options` names one column, or one column for each option."""
    columns = (options,) if isinstance(options, str) else tuple(options)
    keys_name = None if keys_file is None else Path(keys_file).name
    given = McFlags(columns, key, key_kind, id, category, header, encoding, join_continuations, max_dropped, keys_name)
    layout = convert(plain(given), McFlags, source="the options of build-mc")
    folder = output_folder(out, "mc")
    data = read_regular(file, limit=MAX_BYTES)
    keys = None if keys_file is None else read_regular(keys_file, limit=MAX_BYTES)
    try:
        built = build_items(data, layout, source=str(file), keys=keys)
    except NoKeys as error:
        raise BadInput("\n  ".join([str(error), *_keys_nearby(Path(file))])) from error
    inputs = [InputRecord(Path(file).name, len(data), sha256_bytes(data), "none")]
    if keys_name and keys is not None:
        inputs.append(InputRecord(keys_name, len(keys), sha256_bytes(keys), "none"))
    product = product_of("mc", "mc", built, inputs, layout, Code.take(*PACKAGES).sha256)
    return seal_build(product, folder, _advice(built), *built.notes)


def _keys_nearby(file: Path) -> list[str]:
    """As `valid-labels.lst` lies beside PIQA's `valid.jsonl`."""
    stem = glob.escape(file.name.removesuffix(".gz").rpartition(".")[0])
    patterns = (f"{stem}.lst", f"{stem}[-_.]labels*", f"{stem}[-_.]keys*", f"{stem}[-_.]answers*")
    found = sorted({path for pattern in patterns for path in file.parent.glob(pattern)})
    return [f"If its keys are in {path.name}, pass --keys-file {shlex.quote(str(path))}" for path in found]


def _advice(built: BuiltItems) -> str:
    """For when too many rows were dropped."""
    dropped = len(built.dropped)
    if 2 * built.dropped_by_reason()[SEVERAL_KEYS] <= dropped:
        return "Check how the file was read, below. Flags name another layout, and --max-dropped raises the limit."
    cause = "These rows have several keys, and a multiple-choice question has one."
    if dropped == built.eligible:
        return cause
    percent = -(-100 * dropped // built.eligible)
    return f"{cause} To keep only the {built.eligible - dropped:,} others, pass --max-dropped {percent}"
