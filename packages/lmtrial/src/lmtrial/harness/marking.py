"""A question's score by lm-eval's own code: the task's filters, and then its `process_results`."""

import math
import numbers
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from custody import BadInput, RunFailed
from lmtrial.harness.catalogue import Config
from lmtrial.harness.library import default_seeds, described
from lmtrial.harness.loading import with_documents
from lmtrial.harness.table import Request, as_json

Answer = str | Sequence[float]  # a response, or the log-likelihood of each choice

_TRIED_ON = 8  # questions


@dataclass(frozen=True)
class TaskScore:
    """`answer` is what the filters left of a response."""

    score: float
    answer: str | None


class _NotKnown:
    """Stands for lm-eval's `is_greedy`, which a choice task does not record, so that no score can rest on it."""

    def __bool__(self, *other: object) -> NoReturn:
        raise ValueError("the task asks whether a choice is the model's greedy continuation, which is not recorded")

    __int__ = __float__ = __eq__ = __bool__


class TaskCode:
    """`first` is the table's first request, from which lm-eval learns the task's shape."""

    def __init__(self, config: Config, first: Request, filter: str) -> None:
        self._task = with_documents(config, [as_json(first.doc)])
        filters = {each.name: each for each in self._task._filters}
        if filter not in filters:
            raise BadInput(f"{config['task']} has no filter {filter!r}: `filter` takes {', '.join(filters)}")
        self._filters = filters[filter]

    def score(self, request: Request, answer: Answer, metric: str) -> TaskScore:
        filtered, metrics = self._process(request, answer)
        value = metrics.get(metric)
        if not _is_number(value):
            raise RunFailed(f"lm-eval gives question {request.id} no number for {metric}, but {metrics!r:.200}")
        read = filtered[0] if isinstance(answer, str) else None
        return TaskScore(float(value), None if read is None else str(read))  # type: ignore[arg-type]

    def try_out(self, requests: Sequence[Request]) -> dict[str, list[float]]:
        """Each metric's scores for made-up answers. They show its name and its range before any model is asked."""
        found: dict[str, list[Any]] = {}
        for request in requests[:_TRIED_ON]:
            for answer in _made_up(request):
                for metric, value in self._process(request, answer)[1].items():
                    found.setdefault(metric, []).append(value)
        return {metric: list(map(float, values)) for metric, values in found.items() if all(map(_is_number, values))}

    def _process(self, request: Request, answer: Answer) -> tuple[list[Any], dict[str, Any]]:
        from lm_eval.api.instance import Instance

        document = as_json(request.doc)  # a copy, since a task's code may change it
        # For choices, lm-eval's usual code always reads `is_greedy`, and only its `exact_match` rests on that.
        is_usual_choice = not isinstance(answer, str) and not self._task.config.process_results
        is_greedy = False if is_usual_choice else _NotKnown()
        results: list[Any] = [answer] if isinstance(answer, str) else [(each, is_greedy) for each in answer]
        instances = [Instance("generate_until", document, (), at, resps=[each]) for at, each in enumerate(results)]
        try:
            with default_seeds():
                self._filters.apply(instances)
                filtered = [each.filtered_resps[self._filters.name] for each in instances]
                metrics = dict(self._task.process_results(document, filtered))
        except Exception as error:  # a task's code may raise anything
            raise RunFailed(f"lm-eval cannot score question {request.id}. {described(error)}") from error
        return filtered, {
            name: value for name, value in metrics.items() if not is_usual_choice or name != "exact_match"
        }


def _made_up(request: Request) -> Iterator[Answer]:
    if request.choices:
        draws = random.Random(request.id)
        yield from ([-draws.uniform(1, 9) for _ in request.choices] for _ in range(4))
    else:
        yield from (request.target or "", f"{request.target} and some more words", "No idea.")


def _is_number(value: Any) -> bool:
    value = value.item() if getattr(value, "shape", None) == () else value
    return isinstance(value, numbers.Real) and math.isfinite(value)
