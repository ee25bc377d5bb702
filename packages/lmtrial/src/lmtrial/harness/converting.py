"""From one of lm-eval's definitions to a task of a trial: its table, and its keys."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from custody import BadInput, CustodyError
from lmtrial.harness.admission import Measured, Refused, decoding_keys, metric_names, output_type
from lmtrial.harness.building import build_requests
from lmtrial.harness.catalogue import Catalogue, Config, Definition
from lmtrial.harness.library import default_seeds, installed_version
from lmtrial.harness.loading import commit_of, failure, imported_config, with_data
from lmtrial.harness.marking import TaskCode
from lmtrial.harness.table import Request

Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]

OUR_METRICS = {"acc": "total", "acc_norm": "per_character"}
_RIGHT_OR_WRONG = re.compile(r"(?:.*_)?(?:acc|acc_norm|acc_bytes|accuracy|exact_match|em|math_verify|pass@1)")


@dataclass(frozen=True)
class Table:
    """A task's requests, with what they were built from."""

    requests: list[Request]
    config: Config
    shots: int
    commit: str | None


@dataclass(frozen=True)
class Converted:
    """`keys` are those of the task's table in `trial.toml`, and `origin` those of its `lm_eval` table."""

    definition: Definition
    measured: Measured
    requests: list[Request]
    keys: dict[str, Any]
    origin: dict[str, Any]
    warnings: list[str]

    @property
    def metric(self) -> str:
        """As lm-eval's results name it."""
        return str(self.origin.get("metric", self.measured.metric))


def build_table(
    catalogue: Catalogue, definition: Definition, *, shots: int | None, commit: str | None = None, progress: Progress
) -> Table:
    """Each task starts from the default seeds, as if it were the only one that `lm_eval` was given."""
    try:
        with default_seeds():
            config = imported_config(catalogue, definition)
            task = with_data(config, shots=None if _is_text(config) else shots, commit=commit)
            documents = [document for _, document in task.doc_iterator()]
            if task.config.num_fewshot:
                _require_shots(task)
            with progress(definition.name, 2 * len(documents)) as advance:
                requests = build_requests(task, documents, advance)
    except BadInput as error:
        raise BadInput(f"{definition.name}: {error}") from error
    except CustodyError:
        raise
    except Exception as error:  # a task's code may raise anything
        raise failure(definition.name, error) from error
    return Table(requests, config, task.config.num_fewshot, commit_of(task))


def convert(
    catalogue: Catalogue, definition: Definition, measured: Measured, *, shots: int | None, progress: Progress
) -> Converted:
    table = build_table(catalogue, definition, shots=shots, progress=progress)
    config, requests, metadata = table.config, table.requests, table.config.get("metadata")
    origin = {
        "task": definition.name,
        "group": definition.changed_by,
        "version": str(metadata["version"]) if isinstance(metadata, dict) and "version" in metadata else None,
        "library": installed_version(),
        "dataset": "/".join(str(config[key]) for key in ("dataset_path", "dataset_name") if config.get(key)) or None,
        "commit": table.commit,
        "shots": table.shots,
        "definition_sha256": catalogue.fingerprint(definition),
    }
    keys = _kind_keys(config, requests[0])
    if _needs_its_code(table, measured):
        metric, scores = _tried_out(definition, table, measured)
        origin |= {"metric": metric, "filter": measured.filter, "allow_code": bool(config.get("unsafe_code")) or None}
        keys |= _scale_keys(metric, scores, higher_is_better=measured.higher_is_better)
    elif output_type(config) == "multiple_choice":
        keys |= {"metric": OUR_METRICS[measured.metric], "ties": "first"}
    origin = {key: value for key, value in origin.items() if value is not None}
    return Converted(definition, measured, requests, keys, origin, list(_warnings(definition, table, shots)))


def _is_text(config: Config) -> bool:
    return output_type(config) == "loglikelihood_rolling"


def _require_shots(task: Any) -> None:
    wanted, there = task.config.num_fewshot, len(task.sampler.df) if hasattr(task, "sampler") else 0
    if wanted > there:
        raise BadInput(f"{wanted} shots are asked for, and lm-eval has {there} to draw from: lower --shots")


def _kind_keys(config: Config, first: Request) -> dict[str, Any]:
    match output_type(config):
        case "loglikelihood_rolling":
            return {"text": "{{ prompt }}", "bytes": "bytes", "words": "words"}
        case "loglikelihood":
            return {"prompt": "{{ prompt }}", "target": "{{ target }}", "answer": "likeliest"}
        case "generate_until":
            marking = {"target": "{{ target }}", "answer": "lm_eval", "at_cap": "mark"}
            return {"prompt": "{{ prompt }}", **marking, **decoding_keys(config)}
    return {"context": "{{ prompt }}{{ option }}"} if first.options_end_prompt else {"prompt": "{{ prompt }}"}


def _needs_its_code(table: Table, measured: Measured) -> bool:
    """A trial's own rules mark all that they can mark exactly as lm-eval does, since `verify` can check those marks."""
    config = table.config
    if output_type(config) != "multiple_choice":
        return output_type(config) == "generate_until"
    if config.get("process_results") or config.get("filter_list") or measured.metric not in OUR_METRICS:
        return True
    return any(request.key is None or 0 in request.characters for request in table.requests)


def _tried_out(definition: Definition, table: Table, measured: Measured) -> tuple[str, list[float]]:
    """A metric that is a function may give its score another name, as `pass_at_k` gives `pass@1`."""
    requests = table.requests
    try:
        scores = TaskCode(table.config, requests[0], measured.filter).try_out(requests)
    except Exception as error:  # a task's code may raise anything
        raise failure(definition.name, error) from error
    names = [name for name in scores if name == measured.metric]
    if not table.config.get("process_results"):
        names += (name for name in scores if name not in metric_names(definition.config))
    if not names:
        usable = [name for name in measured.others if name in scores]
        advice = f". For another of its scores, pass --metric {usable[0]}." if usable else ""
        raise Refused(definition.name, "metric", f"its {measured.metric} is not one number for each question{advice}")
    return names[0], scores[names[0]]


def _scale_keys(metric: str, scores: Sequence[float], *, higher_is_better: bool) -> dict[str, Any]:
    """lm-eval declares no range, so this is a guess. A score outside it stops the run, and loses no answer."""
    if higher_is_better and set(scores) <= {0, 1} and _RIGHT_OR_WRONG.fullmatch(metric):
        return {}
    high = 1
    while max(map(abs, scores)) > high:
        high *= 100
    return {"range": [-high if min(scores) < 0 else 0, high], **({} if higher_is_better else {"lower_is_better": True})}


def _warnings(definition: Definition, table: Table, shots: int | None) -> Iterator[str]:
    name, requests = definition.name, table.requests
    if shots and not table.shots:
        yield f"{name} has no shots: lm-eval gives none to this task, whatever is asked for."
    if leaked := sum(map(_is_among_its_shots, requests)):
        yield (
            f"{name}: {leaked:,} of {len(requests):,} questions are among their own shots, with the answer. They are "
            "so in lm-eval too."
        )
    keyless = sum(bool(request.options) and request.key is None for request in requests)
    if keyless and not table.config.get("process_results"):
        yield f"{name}: {keyless:,} of {len(requests):,} questions have no right option, or several."


def _is_among_its_shots(request: Request) -> bool:
    own = [request.prompt + option for option in request.options] if request.options_end_prompt else [request.prompt]
    answers = {choice.strip() for choice in request.choices}
    return any(
        asked.role == "user" and asked.content in own and (not answers or answer.content.strip() in answers)
        for asked, answer in itertools.pairwise(request.opening)
    )
