"""All that decides a result, apart from the file: the keys, the test, the seeds and the engine."""

from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from custody import BadInput
from custody.kit import parse_digest
from nullrunner.tables.limits import MAX_PERMUTATIONS

Engine = Literal["native", "pinned", "both"]
Test = Literal["pooled", "paired", "grouped"]

SEED = 20260724  # O5
MIN_ALPHA = 0.001  # verdicts are read from a p of four decimals


class Flags(TypedDict, total=False):
    """The commands' flags, as keywords. None is the same as leaving one out."""

    text_key: str | None
    label_key: str | None
    stratum_key: str | None
    positive_label: str | None
    explode: str | None
    split: str | None
    encoding: str | None
    group_key: str | None
    pair_key: str | None
    shuffle_within: str | None
    n_perm: int | None
    alpha: float | None
    engine: Engine | None
    tool_sha256: str | None
    paired_tool_sha256: str | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """The seeds have no flags: only a study file sets them."""

    text_key: str | None = None
    label_key: str | None = None
    stratum_key: str | None = None
    positive_label: str | None = None
    explode: str | None = None
    split: str | None = None
    encoding: str = "utf-8"
    group_key: str | None = None
    pair_key: str | None = None
    shuffle_within: str | None = None
    n_perm: int = 600
    alpha: float = 0.05
    seed: int = SEED
    shuffle_seed: int = 20261027
    planted_seed: int = 20261029
    engine: Engine = "native"
    tool_sha256: str | None = None
    paired_tool_sha256: str | None = None

    def __post_init__(self) -> None:
        pinned = self.engine != "native"
        faults = {
            "give only one of --group-key, --pair-key and --shuffle-within": (
                [self.group_key, self.pair_key, self.shuffle_within].count(None) < 2
            ),
            "--explode gives each item its text and label: leave out --text-key and --label-key": (
                self.explode is not None and (self.text_key, self.label_key) != (None, None)
            ),
            "--split goes with --explode, and cannot be empty": (
                self.split is not None and not (self.explode and self.split)
            ),
            f"--n-perm must be from 1 to {MAX_PERMUTATIONS:,}": not 1 <= self.n_perm <= MAX_PERMUTATIONS,
            f"--alpha must be at least {MIN_ALPHA}, and below 1": not MIN_ALPHA <= self.alpha < 1,
            "--engine must be native, pinned or both": self.engine not in ("native", "pinned", "both"),
            "the pinned tool has no grouped test: leave out --group-key, or the tool": (
                pinned and self.test == "grouped"
            ),
            f"the pinned tool's seed is always {SEED}": pinned and self.seed != SEED,
            "a tool's hash is given, but no tool is to run: add --tool": (
                not pinned and (self.tool_sha256, self.paired_tool_sha256) != (None, None)
            ),
        }
        for message, found in faults.items():
            if found:
                raise BadInput(message)

    @property
    def test(self) -> Test:
        return "grouped" if self.group_key is not None else "pooled" if self.pair_key is None else "paired"

    @property
    def grouping(self) -> str | None:
        """The key that names each item's group, whichever flag gave it."""
        return next((key for key in (self.group_key, self.pair_key, self.shuffle_within) if key is not None), None)


def given(flags: Flags) -> dict[str, Any]:
    """The flags that were set, with digests in lower case."""
    if unknown := flags.keys() - Flags.__annotations__.keys():
        raise TypeError(f"unknown options: {', '.join(sorted(unknown))}")
    values: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    return {name: parse_digest(value) if name.endswith("sha256") else value for name, value in values.items()}


def from_flags(flags: Flags, *, has_tool: bool) -> Options:
    defaults: dict[str, Any] = {"engine": "pinned" if has_tool else "native"}
    return Options(**(defaults | given(flags)))
