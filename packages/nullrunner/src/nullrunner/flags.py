"""The flags that `test`, `run` and `freeze` share, declared once."""

import inspect
from collections.abc import Callable, Collection
from typing import Annotated, Any

import typer

ToolSha256 = Annotated[str | None, typer.Option(metavar="HASH", help="Pin another nulltest.py than 1.4.")]
PairedSha256 = Annotated[str | None, typer.Option(metavar="HASH", help="Pin another nulltest_paired.py than 0.1.")]

_FLAGS: dict[str, Any] = {
    "text_key": Annotated[
        str | None, typer.Option(metavar="K", help="The text's column. Several, as a,b, are joined.")
    ],
    "label_key": Annotated[str | None, typer.Option(metavar="K", help="The label's column, which has two values.")],
    "stratum_key": Annotated[str | None, typer.Option(metavar="K", help="The stratum's column, or none.")],
    "positive_label": Annotated[str | None, typer.Option(metavar="V", help="The value that is label 1.")],
    "explode": Annotated[
        str | None, typer.Option(metavar="FIELD=LABEL,…", help="Make items from these fields of a row.")
    ],
    "split": Annotated[str | None, typer.Option(metavar="SEP", help="Cut each exploded field here.")],
    "encoding": Annotated[str | None, typer.Option(metavar="NAME", help="The file's encoding.  [default: utf-8]")],
    "group_key": Annotated[str | None, typer.Option(metavar="K", help="Run the grouped test: K names each question.")],
    "pair_key": Annotated[str | None, typer.Option(metavar="K", help="Run the paired test: K names each pair.")],
    "shuffle_within": Annotated[
        str | None, typer.Option(metavar="K", help="Pooled test; the control shuffles within K.")
    ],
    "n_perm": Annotated[int | None, typer.Option(metavar="B", help="At least this many permutations.  [default: 600]")],
    "alpha": Annotated[float | None, typer.Option(metavar="A", help="The family-wise level.  [default: 0.05]")],
    "engine": Annotated[
        str | None, typer.Option(metavar="native|pinned|both", help="[default: pinned if --tool is given]")
    ],
    "tool_sha256": ToolSha256,
    "paired_tool_sha256": PairedSha256,
}

Command = Callable[..., None]


def with_flags(*, but: Collection[str] = ()) -> Callable[[Command], Command]:
    """Spell out a command's `**flags` for typer, ahead of its keyword-only options."""

    def declare(command: Any) -> Any:
        own = inspect.signature(command).parameters.values()
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in _FLAGS.items()
            if name not in but
        ]
        first = [each for each in own if each.kind is each.POSITIONAL_OR_KEYWORD]
        last = [each for each in own if each.kind is each.KEYWORD_ONLY]
        command.__signature__ = inspect.Signature([*first, *shared, *last])
        command.__annotations__ = {each.name: each.annotation for each in (*first, *shared, *last)}
        return command

    return declare
