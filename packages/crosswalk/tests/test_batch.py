import pytest

from crosswalk.formats.batch_v1 import load_batch
from custody import BadInput

from .support import write

SHIPPED = load_batch()


def test_the_shipped_batch_never_changes():
    """A published run under the contract's lock verifies only while these are the bytes that we ship."""
    assert SHIPPED.sha256 == "e7ea0fa94b6a60140ddacda06395af15fe2b0ddacec726802e84ae516c58a135"


def test_the_shipped_batch_holds_the_contracts_values(shared_data):
    contract, batch = (shared_data.parent / "seeds/crosswalk-batch-1.md").read_text("utf-8"), SHIPPED.batch
    b1, b3 = batch.benchmarks["b1"], batch.benchmarks["b3"]
    values = [batch.title, *batch.prereg_pins.values(), batch.tool.sha256, batch.tool.paired_sha256]
    values += [b1.parser.option_line, b1.parser.multiple_choice_value, b3.parser.edge_line]
    for each in batch.benchmarks.values():
        review = each.review
        values += [each.label, f"{review.verdict} ({review.date:%b}. {review.date.day}, 2026), {review.url}"]
    for each in (b1, b3):
        values += [f"`{each.repo}` @ `{each.revision}`", f"Random({each.seed})"]
        values += [f"`{f.path}` ({f.size:,} B{f', sha256 {f.sha256}' if f.sha256 else ''}" for f in each.files]
    assert [value for value in values if value not in contract] == []


def test_a_batch_saved_on_windows_is_the_same_batch(tmp_path):
    saved = write(tmp_path / "b.toml", b"\xef\xbb\xbf" + SHIPPED.data.replace(b"\n", b"\r\n"))
    assert load_batch(saved).batch == SHIPPED.batch


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("terms_gate =", "term_gate =", r"\[benchmarks.b1\].*unknown field `term_gate`"),
        ('verdict = "Flawed"', 'verdict = "Broken"', "review.verdict"),
        ('"https://epoch.ai/benchmarks/hle/review"', '"javascript:alert(1)"', "review.url"),
        (', url = "https://epoch.ai/benchmarks/hle/review"', "", "quoted with its link"),
        ('path = "data/', 'path = "../', "stays inside its folder"),
        ("benchmarks.b2", "benchmarks.prereg", "cannot name a benchmark"),
        ("benchmarks.b2", 'benchmarks."../b2"', "matching regex"),
        ('builder = "hle"', 'builder = "hle"\ninternal = false', "internal"),
        ("([A-Z])", "[A-Z]", "needs two groups"),
        ("([A-Z])", "([A-Z]", "not a regular expression"),
        ('"Epoch"', "“Epoch”", "not valid TOML.*line 4"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(BadInput, match=message):
        load_batch(write(tmp_path / "b.toml", SHIPPED.data.decode().replace(old, new)))


def test_a_legacy_encoding_is_refused_by_name(tmp_path):
    with pytest.raises(BadInput, match=r"line 3.*cp1252.*Save it as UTF-8"):
        load_batch(write(tmp_path / "b.toml", SHIPPED.data.decode().encode("cp1252")))
