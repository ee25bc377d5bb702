"""The `custody` command."""

import dataclasses
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

import custody
from custody.kit.result import lock_record
from custody.kit.terminal import JsonFlag, new_app, print_json, print_result, run_app, say, warn
from custody.litter import is_litter
from custody.locks import MAX_NOTE_BYTES
from custody.pins import MIB, read_regular
from custody.stamps.replies import is_reply, reply_of, stamped_by
from custody.sums import SUMS_NAME, in_parallel, read_sums
from custody.sumsformat import format_sums
from custody.text import decode_text

app = new_app("Hashes, sealed files and locks for pre-registered work.")
Locked = Annotated[Path, typer.Argument(metavar="DIR", help="The folder that holds the lock, or the locked document.")]


@app.command("hash")
def hash_files(files: list[str], json: JsonFlag = False) -> None:
    """Print the SHA-256 of each file, as sha256sum does.

    Example: custody hash PREREG.md items.csv
    """
    hashes = list(zip(files, in_parallel(custody.sha256_file, files), strict=True))
    if json:
        print_json(dict(hashes))
    elif sys.stdout.isatty():
        say(*(f"{digest}  {name}" for name, digest in hashes))
    else:
        typer.echo(b"".join(format_sums({name: digest}) for name, digest in hashes), nl=False)


@app.command()
def sums(folder: Annotated[Path, typer.Argument(metavar="DIR")], json: JsonFlag = False) -> None:
    """Write the hash of every file in a folder to SHA256SUMS.

    Example: custody sums results
    """
    digest = custody.write_sums(folder)
    if litter := list(filter(is_litter, read_sums(folder / SUMS_NAME))):
        warn(
            f"{SUMS_NAME} lists {len(litter):,} of a desktop's own files, such as {litter[0]}, and will fail if one "
            f"changes. To leave them out, delete them and {SUMS_NAME}, and run this again."
        )
    print_result(
        json, {"path": str(folder / SUMS_NAME), "sha256": digest}, f"Sealed {folder / SUMS_NAME}", f"SHA-256 {digest}"
    )


@app.command()
def lock(
    document: Path,
    pin: Annotated[list[Path] | None, typer.Option(help="A file that the lock also holds. Repeatable.")] = None,
    json: JsonFlag = False,
) -> None:
    """Fix a plan, and the files that it names, before the work.

    It writes DOCUMENT.sha256, and makes both read-only. Publish the digest that it prints, or stamp it.

    Example: custody lock PREREG.md --pin items.csv
    """
    held = custody.lock(document, pins=pin or ())
    advice = f"A hash proves something only once it is published somewhere else: publish the text of {held.path.name}."
    if os.path.lexists(reply := reply_of(held.path)) and not is_reply(reply):
        warn(f"{reply} is not this lock's stamp, and `verify` fails while it lies here")
    own = f"Sealed {held.path}, SHA-256 {held.lock_sha256}"
    print_result(json, lock_record(held, beside="."), *_described(held), own, advice)


@app.command()
def deviate(
    folder: Locked,
    note: Annotated[str, typer.Argument(help="What changes and why: the text, a file that holds it, or - for stdin.")],
    step: Annotated[str, typer.Option(help="The step that this is written before.")],
    pin: Annotated[
        list[Path] | None, typer.Option(help="A new file that the lock holds from now on. Repeatable.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Record a change to a locked plan, and why.

    It writes the next DEVIATION_n.md, chained to the lock and to the one before.

    Example: custody deviate plan "Ties count as errors." --step scoring
    """
    deviation = custody.deviate(folder, _note(note), step=step, pins=pin or ())
    value = {**dataclasses.asdict(deviation), "pins": deviation.pins}
    print_result(json, value, f"Sealed {deviation.name}", *_pin_lines(deviation.pins), f"SHA-256 {deviation.sha256}")


@app.command()
def attest(
    folder: Locked,
    gate: str,
    by: Annotated[str, typer.Option(help="Who says that the gate is open.")],
    file: Annotated[Path | None, typer.Option(help="Evidence, whose hash is recorded.")] = None,
    json: JsonFlag = False,
) -> None:
    """Record that a condition of the plan, a gate, is now met.

    Example: custody attest plan published --by "Your Name" --file PREREG.md
    """
    record = custody.attest(folder, gate, by=by, file=file)
    print_result(json, dataclasses.asdict(record), f"The gate {record.gate} is open, attested by {record.by}.")


@app.command()
def stamp(
    path: Annotated[Path, typer.Argument(help="A locked document, a deviation, a sums file or another sealed file.")],
    tsa: Annotated[str, typer.Option(metavar="URL", help="An RFC 3161 authority. It is sent a digest, not the file.")],
    json: JsonFlag = False,
) -> None:
    """Have an authority vouch that a file existed by now.

    It is sent the file's digest and nothing else. Its signed reply is kept as NAME.tsr.

    Example: custody stamp PREREG.md --tsa URL
    """
    made = custody.stamp(path, tsa=tsa)
    advice = "Check it with the authority's root certificate: custody verify PATH --tsa-root FILE"
    print_result(json, _stamp_record(made), f"Sealed {made.path}", _stamp_line(made), advice)


@app.command()
def verify(
    path: Path,
    sha256: Annotated[
        str | None, typer.Option(help="A published digest: of a sums file, a lock, its document or a deviation.")
    ] = None,
    tsa_root: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The root certificates that may vouch for a stamp's time.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Check a folder, a sums file or a lock, and its stamps.

    It hashes every file again, and reports all that differs.

    Example: custody verify results --sha256 DIGEST
    """
    found = custody.verify(path, sha256=sha256, tsa_root=tsa_root)
    value = {
        **dataclasses.asdict(found.files),
        "ok": found.ok,
        "locks": [{**lock_record(held, beside="."), "gates": sorted(held.gates)} for held in found.locks],
        "broken": found.broken,
        "stamps": [_stamp_record(each) for each in found.stamps],
        "notes": found.notes,
    }
    lines = [line for held in found.locks for line in _described(held)]
    lines += (_stamp_line(each) for each in found.stamps)
    lines += (f"passed over: {name}" for name in found.files.litter)
    lines += (f"note: {note}" for note in found.notes)
    lines += found.files.problems()
    lines += (line for fault in found.broken for line in ("broken: " + fault.replace("\n", "\n  ")).split("\n"))
    count = found.files.checked
    held = f"OK: {count} of {count} hashes hold." if count else "OK: the file is the one that was stamped."
    print_result(json, value, *lines, held if found.ok else f"FAILED: {path}")
    if not found.ok:
        raise typer.Exit(custody.CheckFailed.exit_code)


def _stamp_record(made: custody.Stamp) -> dict[str, object]:
    return {**dataclasses.asdict(made), "path": str(made.path)}


def _stamp_line(made: custody.Stamp) -> str:
    file = stamped_by(made.path)
    if made.checked:
        return f"Stamped {file}: it existed by {made.time}, vouched for by {made.authority}"
    return f"Stamped {file}: the time is unchecked without --tsa-root. The stamp says {made.time}, by {made.authority}"


def _note(note: str) -> str:
    if note == "-":
        data = sys.stdin.buffer.read(MAX_NOTE_BYTES + 1)
        if len(data) > MAX_NOTE_BYTES:
            raise custody.BadInput(f"the note is longer than the limit of {MAX_NOTE_BYTES // MIB} MiB")
        return decode_text(data, source="the note")
    # A mistyped file name must not be sealed as the note.
    if os.path.isfile(note) or (" " not in note and note.endswith((".md", ".txt"))):  # noqa: PTH113 (text of any length)
        return decode_text(read_regular(note, limit=MAX_NOTE_BYTES), source=note)
    return note


def _described(held: custody.Lock) -> list[str]:
    lines = [f"Locked {held.document}, SHA-256 {held.sha256}", *_pin_lines(held.pins)]
    for each in held.deviations:
        lines.append(f"  deviation  {each.name}, " + (f"step {each.step}" if each.chained else "not chained"))
        lines += (f"  {line}" for line in _pin_lines(each.pins))
    return lines + [f"  gate       {gate.gate}, by {gate.by} at {gate.attested_at}" for gate in held.gates.values()]


def _pin_lines(pins: Mapping[str, str]) -> list[str]:
    return [f"  pin        {name}, SHA-256 {digest}" for name, digest in pins.items()]


def main(arguments: Sequence[str] | None = None) -> None:
    run_app(app, "custody", arguments)
