"""The flags that `test`, `run` and `freeze` share, declared once."""

from typing import Annotated

import typer

from custody.kit.options import flag

ToolSha256 = Annotated[str | None, typer.Option(metavar="HASH", help="Pin another nulltest.py than 1.4.")]
PairedSha256 = Annotated[str | None, typer.Option(metavar="HASH", help="Pin another nulltest_paired.py than 0.1.")]

RUN_FLAGS = {
    "text_key": flag(str, "The text's column. Several, as a,b, are joined.", metavar="K"),
    "label_key": flag(str, "The label's column, which has two values.", metavar="K"),
    "stratum_key": flag(str, "The stratum's column, or none.", metavar="K"),
    "positive_label": flag(str, "The value that is label 1.", metavar="V"),
    "explode": flag(str, "Make items from these fields of a row.", metavar="FIELD=LABEL,…"),
    "split": flag(str, "Cut each exploded field here.", metavar="SEP"),
    "encoding": flag(str, "The file's encoding.  [default: utf-8]", metavar="NAME"),
    "group_key": flag(str, "Run the grouped test: K names each question.", metavar="K"),
    "pair_key": flag(str, "Run the paired test: K names each pair.", metavar="K"),
    "shuffle_within": flag(str, "Pooled test; the control shuffles within K.", metavar="K"),
    "n_perm": flag(int, "At least this many permutations.  [default: 600]", metavar="B"),
    "alpha": flag(float, "The family-wise level.  [default: 0.05]", metavar="A"),
    "engine": flag(str, "[default: pinned if --tool is given]", metavar="native|pinned|both"),
    "tool_sha256": ToolSha256,
    "paired_tool_sha256": PairedSha256,
}
TEST_FLAGS = {name: kind for name, kind in RUN_FLAGS.items() if name != "shuffle_within"}  # a test has no controls
