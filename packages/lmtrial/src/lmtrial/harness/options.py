"""What the controls need of a choice task, and lm-eval does not say: the options' texts, and the question's place.

Text that all prompts share says nothing about any one question, so it stays when the question is hidden.
"""

import os
import re
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

_LABEL_SIGNS = "()[].: "
_COMMON_ENDING = 0.9  # with fewer prompts alike after their options, the question may stand there


@dataclass(frozen=True)
class Shown:
    """`choices_only` is None where the choices are mere letters, and the texts behind them were not found."""

    options: tuple[str, ...]
    choices_only: str | None


def options_shown(prompts: Sequence[str], choices: Sequence[Sequence[str]]) -> list[Shown]:
    """The choices are the options, unless they are labels of options that the prompts list, as in MMLU."""
    labels = [[choice.strip(_LABEL_SIGNS) for choice in own] for own in choices]
    if all(len(label) in (1, 2) for own in labels for label in own) and (listed := _listed(prompts, labels)):
        return listed
    if all("".join(own).upper() == string.ascii_uppercase[: len(own)] for own in labels):
        return [Shown(tuple(own), None) for own in choices]
    frame = _frame(prompts)
    return [Shown(tuple(own), frame) for own in choices]


def shared_start(texts: Sequence[str]) -> str:
    """The whole words with which all of these texts begin."""
    common = os.path.commonprefix(list(texts))  # noqa: RUF071 (these are no paths)
    return common[: max((found.end() for found in re.finditer(r"\s", common)), default=0)]


def _frame(prompts: Sequence[str]) -> str:
    start = shared_start(prompts)
    return start + shared_start([prompt[len(start) :][::-1] for prompt in prompts])[::-1]


def _listed(prompts: Sequence[str], labels: Sequence[Sequence[str]]) -> list[Shown]:
    """Empty, unless every prompt has a line for each label and nearly all go on alike after the last."""
    found = [_label_lines(prompt, own) for prompt, own in zip(prompts, labels, strict=True)]
    if not all(found):
        return []
    endings = [
        "".join(prompt[lines[-1].end() :].partition("\n")[1:]) for prompt, lines in zip(prompts, found, strict=True)
    ]
    ((ending, count),) = Counter(endings).most_common(1)
    if count < _COMMON_ENDING * len(prompts) or not all(prompt.endswith(ending) for prompt in prompts):
        return []
    start = shared_start([prompt[: lines[0].start()] for prompt, lines in zip(prompts, found, strict=True)])
    shown = []
    for prompt, lines in zip(prompts, found, strict=True):
        ends = [*(line.start() for line in lines[1:]), len(prompt) - len(ending)]
        options = tuple(prompt[line.end() : end].strip() for line, end in zip(lines, ends, strict=True))
        gap = "\n" if lines[0].start() > len(start) else ""
        shown.append(Shown(options, start + gap + prompt[lines[0].start() :]))
    return shown


def _label_lines(prompt: str, labels: Sequence[str]) -> list[re.Match[str]]:
    """Searched from the end, since the question may hold a list of its own."""
    lines: list[re.Match[str]] = []
    for label in reversed(labels):
        pattern = re.compile(rf"^[ \t]*[(\[]?{re.escape(label)}[.:)\]：、]", re.MULTILINE)
        found = list(pattern.finditer(prompt, 0, lines[0].start() if lines else len(prompt)))
        if not found:
            return []
        lines.insert(0, found[-1])
    return lines
