"""People's labels. The first label of a response is sealed for good, and one that replaces it is a part of the plan."""

from collections.abc import Mapping

import msgspec

from custody import BadInput, strict_json
from custody.kit import file_json, now, sha256_bytes
from lmtrial.core.records import Labels
from lmtrial.folder.archive import LABELS, Archive, record_bytes

RELABELLED = "relabelled.json"
Replacements = dict[str, str]  # by the key of a response


def labels_name(number: int) -> str:
    return f"{LABELS}/{number:04d}.json"


def sealed_labels(archive: Archive) -> dict[str, tuple[str, Labels]]:
    """Each set of labels with its hash, by its file, in the order in which they came."""
    names = map(labels_name, range(1, archive.last_number(LABELS) + 1))
    return {name: (sha256_bytes(archive.read(name)), archive.read_record(name, Labels)) for name in names}


def first_labels(archive: Archive) -> dict[str, str]:
    sets = reversed(sealed_labels(archive).values())
    return {key: label for _, record in sets for key, label in record.labels.items()}


def add_labels(archive: Archive, labels: Mapping[str, str], *, runs_before: int) -> str:
    name = labels_name(archive.last_number(LABELS) + 1)
    archive.seal(name, record_bytes(Labels(written_at=now(), runs_before=runs_before, labels=dict(labels))))
    return name


def replacements(archive: Archive) -> Replacements:
    """Those that the next plan will have."""
    if not archive.has(RELABELLED):
        return {}
    try:
        return msgspec.convert(strict_json(archive.read(RELABELLED), source=RELABELLED), Replacements)
    except msgspec.ValidationError as error:
        raise BadInput(
            f"{archive.folder / RELABELLED} is not as `lmtrial label` wrote it ({error}): remove it, and give that "
            "command the sheet again"
        ) from error


def write_replacements(archive: Archive, labels: Replacements) -> None:
    (archive.folder / RELABELLED).write_bytes(file_json(labels))
