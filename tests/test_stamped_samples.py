"""What the release stored verifies as before once its locks, deviations and sums files are stamped."""

import shutil
import tarfile
from pathlib import Path

import authority
import pytest

import custody

PACKAGES = Path(__file__).parents[1] / "packages"


@pytest.mark.parametrize(
    ("package", "sample", "result", "summed"),
    [
        ("lmscore", "made_by_3e04939.tar.gz", "whole.json", "."),
        ("nullrunner", ".", "run", "run"),
        ("crosswalk", "public.tar.gz", "public", "public"),
    ],
)
def test_a_stamp_changes_no_verdict(cli, needs, tmp_path, package, sample, result, summed):
    needs(authority.OPENSSL, "openssl")
    source, folder = PACKAGES / package / "tests/samples" / sample, tmp_path / "stored"
    if source.is_dir():
        shutil.copytree(source, folder)
    else:
        with tarfile.open(source) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(folder)
    before, hashed = cli(package, "verify", folder / result), custody.verify(folder / summed)
    records = [*folder.rglob("*.sha256"), *folder.glob("*/SHA256SUMS")]
    # Only a whole lock can be stamped, and crosswalk publishes its own without the file that it pins.
    lent = [Path(shutil.copy(batch, batch.parent / "prereg")) for batch in folder.glob("public/batch.toml")]
    with authority.serving(tmp_path / "tsa") as tsa:
        stamps = [custody.stamp(record, tsa=tsa.url) for record in records]
    for pin in lent:
        pin.unlink()
    assert any(each.path.name.endswith(".sha256.tsr") for each in stamps)
    assert (before.code, cli(package, "verify", folder / result)) == (0, before)
    found = custody.verify(folder / summed, tsa_root=tsa.root)
    assert (found.problems(), found.files, found.locks) == ([], hashed.files, hashed.locks)
