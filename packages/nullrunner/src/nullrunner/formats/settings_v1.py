"""All that decides a result, apart from the file: the keys, the test, the seeds and the engine."""

from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from custody import BadInput
from custody.kit import parse_digest
from nullrunner.items.limits import MAX_PERMUTATIONS

Engine = Literal["native", "pinned", "both"]
Test = Literal["pooled", "paired", "grouped"]

TOOL_SHA256 = "0e103dc41a3c208d2652646f2b8acc8b701ed7799402ca1ea0cb856de5ddf46c"
PAIRED_SHA256 = "2fbbebca77abd8b494272801fa3f957e1f910d7a10148a7c6ccc10116e4f37d3"
SEED = 20260724  # O5
MIN_ALPHA = 0.001  # verdicts are read from a p of four decimals


class AuditFlags(TypedDict, total=False):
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
class AuditSettings:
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
        if [self.group_key, self.pair_key, self.shuffle_within].count(None) < 2:
            raise BadInput("give only one of --group-key, --pair-key and --shuffle-within")
        if self.explode is not None and (self.text_key, self.label_key) != (None, None):
            raise BadInput("--explode gives each item its text and label: leave out --text-key and --label-key")
        if self.split is not None and not (self.explode and self.split):
            raise BadInput("--split goes with --explode, and cannot be empty")
        if not 1 <= self.n_perm <= MAX_PERMUTATIONS:
            raise BadInput(f"--n-perm must be from 1 to {MAX_PERMUTATIONS:,}")
        if not MIN_ALPHA <= self.alpha < 1:
            raise BadInput(f"--alpha must be at least {MIN_ALPHA}, and below 1")
        if self.engine not in ("native", "pinned", "both"):
            raise BadInput("--engine must be native, pinned or both")
        if self.engine == "native":
            if (self.tool_sha256, self.paired_tool_sha256) != (None, None):
                raise BadInput("a tool's hash is given, but no tool is to run: add --tool")
        elif self.test == "grouped":
            raise BadInput("the pinned tool has no grouped test: leave out --group-key, or the tool")
        elif self.seed != SEED:
            raise BadInput(f"the pinned tool's seed is always {SEED}")

    @property
    def test(self) -> Test:
        if self.group_key is not None:
            return "grouped"
        return "pooled" if self.pair_key is None else "paired"

    @property
    def grouping(self) -> str | None:
        """The key that names each item's group, whichever flag gave it."""
        return next((key for key in (self.group_key, self.pair_key, self.shuffle_within) if key is not None), None)


class EngineRecord(TypedDict):
    """`contract_tool` says whether the tool that ran is the one that the contract pins."""

    name: Engine
    tool_sha256: str | None
    paired_tool_sha256: str | None
    contract_tool: bool


def engine_record(options: AuditSettings) -> EngineRecord:
    ran = options.engine != "native"
    tool = (options.tool_sha256 or TOOL_SHA256) if ran else None
    paired = (options.paired_tool_sha256 or PAIRED_SHA256) if ran and options.test == "paired" else None
    of_contract = tool == TOOL_SHA256 and paired in (None, PAIRED_SHA256)
    return EngineRecord(name=options.engine, tool_sha256=tool, paired_tool_sha256=paired, contract_tool=of_contract)


def given(flags: AuditFlags) -> dict[str, Any]:
    """The flags that were set, with digests in lower case."""
    if unknown := flags.keys() - AuditFlags.__annotations__.keys():
        raise TypeError(f"unknown options: {', '.join(sorted(unknown))}")
    values: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    return {name: parse_digest(value) if name.endswith("sha256") else value for name, value in values.items()}


def from_flags(flags: AuditFlags, *, has_tool: bool) -> AuditSettings:
    defaults: dict[str, Any] = {"engine": "pinned" if has_tool else "native"}
    return AuditSettings(**(defaults | given(flags)))
