"""A methods paragraph, to paste into a paper."""

import json
from collections.abc import Iterator, Mapping, Sequence

from lmtrial.cells.marking import scorer_in
from lmtrial.core.trial import GIVEN, SURFACE, RequestTable
from lmtrial.findings import Findings
from lmtrial.tasks.kinds.catalog import kind_of
from lmtrial.tasks.requests.reading import departure_warnings
from lmtrial.views.judged import judge_methods
from lmtrial.views.main_table import group_sentences
from lmtrial.views.wording import (
    claims_in_order,
    counted,
    how_asked,
    level,
    listed,
    repeats_of,
    share_of_file,
    versions,
)

_CONTROLS = {
    "surface": (
        "a cross-fitted picker that sees only the options' surface, with accuracy reweighted as if that picker were "
        "right by chance"
    ),
    "choices_only": "the same prompt without the question (Balepur, Ravichander and Rudinger, 2024)",
    "rotated": "every rotation of the options",
}
_STATUSES = {
    "amended": "fixed only after a run on some of the same questions, or after imported answers were replaced",
    "declared": "declared on imported answers or on labels, whose origin the lock cannot show",
    "withdrawn": "withdrawn",
}


def methods(findings: Findings) -> str:
    return " ".join([*_models(findings), *_tasks(findings), *_statistics(findings), *_registration(findings)])


def runs_before_lock(findings: Findings) -> int:
    kinds = [event.kind for event in findings.result.events]
    return kinds.index("lock") if "lock" in kinds else 0


def _models(findings: Findings) -> Iterator[str]:
    """What holds for several models is said once."""
    clauses = {name: _clauses(findings, name) for name in findings.trial.models}
    shared = _shared(clauses)
    words = []
    for name, pin in ((name, findings.plan.models[name]) for name in clauses):
        own = [*_pinned(findings, name), *(each for each in clauses[name] if each not in shared)]
        if pin.kind == "imported":
            words.append(f"“{name}” (imported: {', '.join(own)})" if own else f"“{name}”")
        else:
            words.append(f"{pin.label} (“{name}”{'; ' if own else ''}{', '.join(own)})")
    yield f"We evaluated {listed(words)} with lmtrial."
    for names, common in _by_owners(shared).items():
        yield f"For {_these(names, 'model', len(clauses))}: {', '.join(common)}."


def _pinned(findings: Findings, name: str) -> Iterator[str]:
    pin = findings.plan.models[name]
    if pin.kind == "local":
        yield f"revision {pin.revision[:12]}" if pin.revision else f"weights {pin.weights[:12]}"


def _clauses(findings: Findings, name: str) -> list[str]:
    pin, table = findings.plan.models[name], findings.trial.models[name]
    if pin.kind == "imported":
        given = [task.answer == GIVEN for task in findings.trial.tasks.values()]
        again = (
            "" if all(given) else f", which we scored again{' unless their scores were given' if any(given) else ''}"
        )
        return [f"another tool made the answers{again}"]
    if pin.kind == "served":
        return [f"served, so its weights were not pinned{_request(table.request)}"]
    details: list[str] = [table.dtype]
    if table.adapter:
        details.append(f"with the LoRA adapter {pin.files['adapter/adapter_model.safetensors'][:12]}")
    if table.engine == "vllm":
        abouts = [cell.about for cell in findings.result.cells.values() if cell.model == name]
        details.append(f"on vLLM {listed(sorted({each for about in abouts for each in about.get('vllm', ())}))}")
    return [*details, f"{'with its' if table.chat else 'no'} chat template"]


def _tasks(findings: Findings) -> Iterator[str]:
    """What holds for several tasks is said once, after them all."""
    sentences = {name: list(_marking(findings, name)) for name in findings.trial.tasks}
    shared = _shared(sentences)
    for name, own in sentences.items():
        yield from _task(findings, name)
        yield from (each for each in own if each not in shared)
    for names, common in _by_owners(shared).items():
        yield f"For {_these(names, 'task', len(sentences))}: {' '.join(common)}"


def _shared(words: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    """Each text that several names have, with those names."""
    texts = dict.fromkeys(text for own in words.values() for text in own)
    owners = {text: tuple(name for name, own in words.items() if text in own) for text in texts}
    return {text: names for text, names in owners.items() if names[1:]}


def _by_owners(shared: Mapping[str, tuple[str, ...]]) -> dict[tuple[str, ...], list[str]]:
    return {names: [text for text in shared if shared[text] == names] for names in shared.values()}


def _these(names: Sequence[str], noun: str, count: int) -> str:
    return f"every {noun}" if len(names) == count else listed(f"“{name}”" for name in names)


def _request(request: RequestTable) -> str:
    """What overrides the decoding that a task's sentence describes."""
    words = [f"its requests added {json.dumps(request.add, ensure_ascii=False)}"] if request.add else []
    if omitted := [name for name in request.omit if name != "stop"]:  # we cut at a stop string ourselves
        words.append(f"whatever a task's settings, its requests left {listed(omitted)} to the server")
    return "".join(f"; {each}" for each in words)


def _task(findings: Findings, name: str) -> Iterator[str]:
    task, pin = findings.trial.tasks[name], findings.plan.tasks[name]
    file = f"{task.file} in {task.hub} (revision {(pin.revision or '')[:12]})" if task.hub else task.file
    details = [how_asked(task)]
    if task.sample:
        details.append(f"sampled with seed {findings.trial.seed}")
    if task.skip:
        details.append(f"after skipping {task.skip:,}")
    if pin.dropped:
        details.append(f"{counted(len(pin.dropped), 'row')} dropped on reading")
    if pin.shuffled:
        details.append("options shuffled")
    yield f"The task “{name}” has {share_of_file(task, pin)} of {file} ({'; '.join(details)})."
    if task.lm_eval:
        yield " ".join([f"It is {task.lm_eval.in_words}.", *departure_warnings(name, pin)])
    if pin.repeated:
        yield repeats_of(pin)


def _marking(findings: Findings, name: str) -> Iterator[str]:
    task = findings.trial.tasks[name]
    imported = [model.kind == "imported" for model in findings.plan.models.values()]
    if kind_of(task).asks_responses and not all(imported):
        yield (
            f"Responses{', other than imported ones,' if any(imported) else ''} were {task.decoding_in_words}"
            f"{' under a JSON Schema' if task.is_constrained else ''}, up to {counted(task.max_tokens, 'token')}."
        )
    if task.repeats > 1:
        yield f"Each question had {task.repeats:,} responses, and its score is their mean."
    yield scorer_in(findings.plan, name).method
    yield from judge_methods(findings, name)
    ran = {cell.variant for cell in findings.plan.cells.values() if cell.task == name} | {SURFACE}
    if controls := [words for control, words in _CONTROLS.items() if control in task.controls and control in ran]:
        yield f"As {'controls' if controls[1:] else 'a control'} we used {'; and '.join(controls)}."


def _statistics(findings: Findings) -> Iterator[str]:
    claims = claims_in_order(findings).values()
    yield from group_sentences(findings)
    yield from _intervals(findings)
    if claims:
        first, *later = sorted({claim.m for claim in claims})
        correction = f", Bonferroni-corrected for {counted(first, 'claim')}" if later or first > 1 else ""
        if later:
            correction += (
                f", or for {' or '.join(map(str, later))} where a claim was made or changed later, which adds to alpha"
            )
        yield (
            f"A claim was supported if its two-sided interval (alpha = {findings.result.alpha:g}{correction}) lay "
            "wholly inside the claimed region, contradicted if wholly outside, and otherwise inconclusive."
        )
    if any(claim.test == "equivalent" for claim in claims):
        yield "For equivalence this is stricter than the usual two one-sided tests."


def _intervals(findings: Findings) -> Iterator[str]:
    trial, rules, claims = findings.trial, findings.plan.rules, findings.result.claims.values()
    coverage = level(findings.result.alpha)
    cells = [findings.marked(name) for name in findings.plan.cells]
    counts = [cell.is_right_or_wrong and cell.layout.clusters is None for cell in cells]
    if any(counts) or not rules.general:
        yield f"Accuracies have {coverage} Wilson intervals."
    if any(claim.interval == rules.paired or (claim.pairs and not rules.general) for claim in claims):
        yield "Paired differences have Tango's (1998) score intervals."
    if any(SURFACE in task.controls for task in trial.tasks.values()):
        yield "Surface-controlled figures combine the intervals of their strata by MOVER."
    general = any(claim.interval == rules.general for claim in claims) or trial.suites or trial.replicates
    if not rules.general and not all(counts):
        yield "For clustered questions, and for one question's rotations, counts were divided by the design effect."
    elif rules.general and (general or not all(counts)):
        yield (
            f"{'Other figures' if any(counts) else 'Figures'} have {coverage} Student intervals over questions, or "
            "over clusters where there are any, widened for skew and with a floor for events that no question showed "
            f"(lmtrial's rule {rules.general}). A question's repeats or rotations are not counted as more questions."
        )
    if trial.replicates:
        yield "Over replicates, the interval also holds the variance between them, with Welch's degrees of freedom."
    if any(claim.scope == "these_questions" for claim in claims):
        yield "A claim about these very questions takes only the sampling of responses as random."
    if any(claim.every for claim in claims):
        yield (
            "A claim on every member of a group was supported if each member was, and contradicted if one was after "
            "correction for their number."
        )


def _registration(findings: Findings) -> Iterator[str]:
    result = findings.result
    if result.lock_sha256 is None:
        yield "The trial was not locked beforehand, so all of it is exploratory."
        return
    earlier = runs_before_lock(findings)
    when = f"after {counted(earlier, 'earlier run')}" if earlier else "before the first recorded run"
    amendments = sum(event.kind == "amendment" for event in result.events)
    amended = f", and amended {'once' if amendments == 1 else f'{amendments} times'}" if amendments else ""
    yield f"The trial was locked (SHA-256 {result.lock_sha256}) {when}{amended}."
    for note in (event.text for event in result.events if event.kind == "lock" and event.text):
        yield f"Of what had been seen before, the lock says: “{' '.join(note.split())}”"
    claims = claims_in_order(findings)
    for status, words in _STATUSES.items():
        if names := [f"“{name}”" for name, claim in claims.items() if claim.status == status]:
            yield f"The claims {listed(names)} were {words}." if names[1:] else f"The claim {names[0]} was {words}."
    for name, claim in claims.items():
        verdicts = [str(version.verdict) for version, _ in versions(claim)[1:]]
        which = "other" if claim.status == "withdrawn" else "earlier"
        if verdicts[1:]:
            yield f"The {which} forms of “{name}” were, in order, {listed(verdicts)}."
        elif verdicts:
            yield f"{'Another' if which == 'other' else 'An earlier'} form of “{name}” was {verdicts[0]}."
