"""The controls of a choice task: whether each can do its job with this prompt, and the surface picker's picks."""

import re
from collections.abc import Iterable, Mapping, Sequence

from custody import BadInput
from custody.kit import sha256_json
from lmtrial.core.records import SurfacePin, Variant
from lmtrial.core.trial import TaskTable
from lmtrial.tasks.entries import Entry
from lmtrial.tasks.prompts import Call, Script, own_text
from nullrunner.kit import pick_options

_LISTING = "{% for o in options %}{{ o.letter }}. {{ o.text }}\\n{% endfor %}"
_JUDGED_ON = 200  # questions
ORDER_DEPENDENT = re.compile(
    r"(?i:\b(?:of the|the) (?:above|below|preceding|foregoing)\b)"
    r"|(?<![\w(])\(?[A-E]\)?(?:,| and| or| nor| &)(?: and| or)? \(?[A-E]\)?(?!\w)"
    r"|(?i:\b(?:both|neither|either) \(?[a-e]\)? (?:and|nor|or) \(?[a-e]\)?(?!\w))"
)


def require_effective(task: TaskTable, entries: Sequence[Entry], scripts: Mapping[Variant, Script]) -> None:
    """A control that leaves the prompt as it is would look like a result, and test nothing."""
    plain = scripts["plain"].calls
    if "choices_only" in scripts:
        control, key = scripts["choices_only"].calls, "prompt" if task.choices_only is None else "choices_only"
        if all(_shown(one) == _shown(other) for one, other in zip(plain, control, strict=True)):
            raise BadInput(
                f"the control choices_only leaves the prompt unchanged: its `{key}` shows no question to hide"
            )
        is_listing = task.context is None and _lists_options(entries, (call.text for call in plain))
        if is_listing and not _lists_options(entries, (call.text for call in control)):
            raise BadInput(
                f"the control choices_only blanks the options with the question. List them in `{key}` as {_LISTING}"
            )
    if "rotated" in scripts:
        first = {call.id: call for call in plain}
        if all(_shown(call) == _shown(first[call.id]) for call in scripts["rotated"].calls):
            raise BadInput(
                "the control rotated leaves the prompt unchanged. Only options that `prompt` takes from `options` "
                f"rotate, as in {_LISTING}"
            )


def order_dependent(entries: Iterable[Entry]) -> list[str]:
    return [entry.id for entry in entries if any(map(ORDER_DEPENDENT.search, entry.options))]


def surface_pin(
    task: TaskTable,
    entries: Sequence[Entry],
    units: Sequence[str],
    scored: Sequence[Entry],
    *,
    seed: int,
    earlier: SurfacePin | None,
) -> SurfacePin:
    """The picker is fitted on the whole file, which takes a while, so an `earlier` pin of the same inputs is kept."""
    positions = task.context is None and _lists_options(scored, (own_text(task, entry) for entry in scored))
    options, keys = [entry.options for entry in entries], [entry.key or 0 for entry in entries]
    inputs = sha256_json([options, keys, list(units), positions, seed, [entry.id for entry in scored]])
    if earlier and earlier.inputs_sha256 == inputs:
        return earlier
    found = pick_options(options, keys, units=units, positions=positions, seed=seed)
    picks = dict(zip((entry.id for entry in entries), found.picks, strict=True))
    return SurfacePin(
        inputs_sha256=inputs,
        positions=positions,
        rules=list(found.rules),
        n=len(entries),
        accuracy=round(found.accuracy, 6),
        chance=round(found.chance, 6),
        p=round(found.p, 6),
        picks=" ".join(str(picks[entry.id]) for entry in scored),
    )


def _lists_options(entries: Sequence[Entry], texts: Iterable[str]) -> bool:
    """Whether most prompts hold all their options."""
    judged = list(zip(entries[:_JUDGED_ON], texts, strict=False))
    return 2 * sum(all(option.strip() in text for option in entry.options) for entry, text in judged) > len(judged)


def _shown(call: Call) -> tuple[str, str]:
    return call.system, call.text
