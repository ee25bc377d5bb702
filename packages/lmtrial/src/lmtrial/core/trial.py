"""`trial.toml`: the models, tasks and claims of a trial."""

import functools
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from lmscore.kit import Sampling, sampling_of

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=-1e15, le=1e15)]  # in the unit of a claim's measure; never nan or inf
Spread = Annotated[float, Meta(ge=0, le=1e15)]
Text = Annotated[str, Meta(min_length=1)]
Column = str | int  # a file with no header numbers its columns

Metric = Literal["total", "per_character", "per_token"]
Control = Literal["surface", "choices_only", "rotated"]
Hazard = Literal["templated", "control_token", "boundary"]
Test = Literal["greater", "less", "equivalent"]
Scope = Literal["same_kind", "these_questions"]

SURFACE = "surface"  # the picker stands where a model's name would
CHANCE = "chance"
GIVEN = "given"  # the `answer` of a task whose scores another tool gave
LEAST_LABELS = 30
SERVED_JUDGE_TOKENS = 1024


class Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class RequestTable(Table, frozen=True, kw_only=True):
    """What to change in each request to a server, by the names of its fields."""

    add: dict[str, Any] = field(default_factory=dict)
    rename: dict[str, Text] = field(default_factory=dict)
    omit: tuple[str, ...] = ()


class ModelTable(Table, frozen=True, kw_only=True):
    """One of `id`, `path`, `ckpt`, `url` and `answers` says where the model is."""

    id: Text | None = None
    revision: Text | None = None
    path: Text | None = None
    ckpt: Text | None = None
    tokenizer: Text | None = None
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    execution: Literal["shared", "independent"] = "shared"
    chat: bool = False
    add_bos: bool | None = None
    eos: str | int | tuple[str | int, ...] = ()
    template_variables: dict[str, Any] = field(default_factory=dict)
    date: Text | None = None
    part_size: Positive | None = None

    engine: Literal["lmscore", "vllm"] = "lmscore"
    engine_args: tuple[str | int | float, ...] = ()
    adapter: Text | None = None
    think_end: Text | None = None

    url: Text | None = None
    name: Text | None = None
    key_env: Text | None = None
    concurrency: Annotated[int, Meta(ge=1, le=512)] = 4
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 600
    retries: Annotated[int, Meta(ge=0, le=100)] = 4
    request: RequestTable = field(default_factory=RequestTable)

    answers: dict[str, Text] | None = None

    @property
    def thinking_settings(self) -> dict[str, str]:
        """For the model's pin. A model that does not think has none, and so keeps the pin that it always had."""
        return {"think_end": self.think_end} if self.think_end else {}


class JudgeTable(ModelTable, frozen=True, kw_only=True):
    """A model that marks responses. A local one with no `max_tokens` writes nothing: its likeliest verdict counts."""

    max_tokens: Positive | None = None

    @property
    def reply_tokens(self) -> int | None:
        return self.max_tokens or (SERVED_JUDGE_TOKENS if self.url else None)


class AnswerTable(Table, frozen=True, kw_only=True):
    """One of `regex`, `json`, `python` and `judge`, with the keys that go with it."""

    regex: Text | None = None
    match: Literal["first", "last"] = "first"
    compare: Literal["exact", "number", "words", "math"] = "exact"
    python: Text | None = None
    with_files: tuple[Text, ...] = field(default=(), name="with")
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 60
    json: Text | None = None
    constrained: bool = False
    compact: bool = False
    judge: Text | None = None
    prompt: Text | None = None
    verdicts: dict[str, float] = field(default_factory=dict)
    labels: Annotated[int, Meta(ge=LEAST_LABELS)] | None = None


class LmEvalTable(Table, frozen=True, kw_only=True):
    """What a task's table was built from. With `metric`, the task's own code in lm-eval gives the scores."""

    task: Text
    group: Text | None = None  # the group whose settings changed the task
    version: str | None = None
    library: Text  # lm-eval's own version
    dataset: Text | None = None
    commit: Text | None = None
    shots: Count = 0
    definition_sha256: Text
    table_sha256: Text
    metric: Text | None = None
    filter: Text = "none"
    allow_code: bool = False

    @property
    def in_words(self) -> str:
        version = f", version {self.version}," if self.version else ""
        data = f", on {self.dataset}" if self.dataset else ""
        commit = f" at commit {self.commit[:12]}" if self.commit else ""
        return f"the task {self.task}{version} of lm-eval {self.library}{data}{commit}"


class TaskTable(Table, frozen=True, kw_only=True):
    """Which of these keys a task may have depends on its kind."""

    file: Text
    hub: Text | None = None
    revision: Text | None = None
    encoding: Text = "utf-8"
    header: bool | None = None
    id: Column | None = None
    category: Column | None = None
    private: bool = False
    lm_eval: LmEvalTable | None = None

    prompt: str = ""
    context: str | None = None
    messages: Text | None = None
    system: str | None = None
    preamble: str = ""
    allow: tuple[Hazard, ...] = ()
    shots: Count = 0
    shots_file: Text | None = None
    shot_answer: str | None = None
    sample: Positive | None = None
    skip: Count = 0
    cluster: Text | None = None

    options: Column | tuple[Column, ...] = ()
    fixed_options: tuple[str, ...] = ()
    key: Column | None = None
    key_kind: Literal["letter", "index0", "index1", "text"] | None = None
    keys_file: Text | None = None
    shots_keys_file: Text | None = None
    join_continuations: bool = False
    max_dropped: Annotated[int, Meta(ge=0, le=100)] = 10
    choice: Text = " {{ text }}"
    metric: Metric = "per_character"
    ties: Literal["wrong", "first"] = "wrong"
    controls: tuple[Control, ...] = ()
    choices_only: str | None = None

    answer: Text | AnswerTable | None = None
    target: Text | None = None
    targets: Text | None = None
    at_cap: Literal["cut_off", "mark"] = "cut_off"
    range: tuple[float, float] | None = None
    lower_is_better: bool = False
    score: Text | None = None
    constrained: bool = False
    stop: Text | tuple[Text, ...] = ()
    max_tokens: Positive = 256
    repeats: Annotated[int, Meta(ge=1, le=10_000)] = 1
    temperature: Annotated[float, Meta(ge=0, le=100)] | None = None
    top_k: int | None = None
    top_p: float | None = None

    text: Text | None = None
    window: Positive | None = None
    bytes: Text | None = None
    words: Text | None = None

    @property
    def answer_table(self) -> AnswerTable:
        """The keys of `answer`, which all have their defaults unless it is a table."""
        return self.answer if isinstance(self.answer, AnswerTable) else AnswerTable()

    @property
    def is_scored_by_lm_eval(self) -> bool:
        return self.lm_eval is not None and self.lm_eval.metric is not None

    @property
    def shots_shown(self) -> int:
        return self.lm_eval.shots if self.lm_eval else self.shots

    @property
    def is_constrained(self) -> bool:
        return self.constrained or self.answer_table.constrained

    @property
    def is_compact(self) -> bool:
        return self.answer_table.compact

    @property
    def sampling(self) -> Sampling | None:
        """None for greedy decoding."""
        return sampling_of(self.temperature, self.top_k, self.top_p)

    @property
    def decoding_in_words(self) -> str:
        if not self.sampling:
            return "decoded greedily"
        cuts = [f"{name} {value}" for name, value in (("top-k", self.top_k), ("top-p", self.top_p)) if value]
        return f"sampled at temperature {self.sampling.temperature:g}" + (f" with {' and '.join(cuts)}" if cuts else "")

    @property
    def stops(self) -> tuple[str, ...]:
        return (self.stop,) if isinstance(self.stop, str) else self.stop


# These keys act only through the questions and the prompts, which have digests of their own.
PROMPT_KEYS: tuple[str, ...] = (
    *("file", "hub", "revision", "encoding", "header", "id", "category", "sample", "skip", "cluster"),
    *("prompt", "system", "preamble", "allow", "shots", "shots_file", "shot_answer", "target", "repeats"),
    *("options", "key", "key_kind", "keys_file", "shots_keys_file", "join_continuations", "max_dropped"),
    *("fixed_options", "lm_eval"),
    *("choice", "controls", "choices_only"),
    *("context", "messages", "targets", "text", "bytes", "words"),
)
# These keys decide how rows are marked. They can change without asking a model again.
MARKING_KEYS: tuple[str, ...] = ("metric", "ties", "answer", "at_cap", "range", "lower_is_better")


class SuiteTable(Table, frozen=True, kw_only=True):
    """An average over members that are taken as fixed: one of `tasks` and `models`."""

    tasks: tuple[Text, ...] = ()
    models: tuple[Text, ...] = ()
    average: Literal["tasks", "questions", "categories"] = "tasks"


class SubsetTable(Table, frozen=True, kw_only=True):
    """The scored questions of a task for which the expression `where` is true."""

    task: Text
    where: Text


class ReplicatesTable(Table, frozen=True, kw_only=True):
    """Members that are drawn from a population: `models` from other seeds, or `tasks` with other prompts."""

    models: tuple[Text, ...] = ()
    tasks: tuple[Text, ...] = ()


class ClaimTable(Table, frozen=True, kw_only=True):
    """`expect` and the keys after it serve only to state power."""

    of: Text
    over: Text | Amount
    test: Test = "greater"
    margin: Amount = 0.0
    measure: Text = "accuracy"
    every: bool = False
    scope: Scope = "same_kind"
    expect: Amount | None = None
    disagree: Share | None = None
    accuracy: Share | None = None
    correlation: Share = 0.2
    question_sd: Spread | None = None
    repeat_sd: Spread | None = None
    replicate_sd: Spread | None = None


class Trial(Table, frozen=True, kw_only=True):
    title: Text = "A trial"
    alpha: Annotated[float, Meta(ge=1e-6, le=0.5)] = 0.05
    seed: int = 1234
    models: Annotated[dict[str, ModelTable], Meta(min_length=1)]
    tasks: Annotated[dict[str, TaskTable], Meta(min_length=1)]
    suites: dict[str, SuiteTable] = field(default_factory=dict)
    subsets: dict[str, SubsetTable] = field(default_factory=dict)
    replicates: dict[str, ReplicatesTable] = field(default_factory=dict)
    claims: dict[str, ClaimTable] = field(default_factory=dict)
    judges: dict[str, JudgeTable] = field(default_factory=dict)

    @property
    def models_and_judges(self) -> dict[str, ModelTable]:
        return {**self.models, **self.judges}


@functools.cache
def _fields(table: type[Table]) -> tuple[msgspec.structs.FieldInfo, ...]:
    """msgspec resolves every annotation each time that it is asked."""
    return msgspec.structs.fields(table)


def given_keys(table: Table) -> dict[str, Any]:
    """The keys of a table whose values are not the default ones, as JSON values."""
    given = {}
    for each in _fields(type(table)):
        default = each.default if each.default_factory is msgspec.NODEFAULT else each.default_factory()
        if (value := getattr(table, each.name)) != default:
            given[each.encode_name] = given_keys(value) if isinstance(value, Table) else msgspec.to_builtins(value)
    return given
