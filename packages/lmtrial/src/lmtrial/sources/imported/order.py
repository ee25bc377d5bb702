"""Another tool may have shown a question's options in another order. They are matched by their texts, or refused."""

import re
import string
from collections.abc import Sequence

from custody import BadInput
from lmtrial.sources.imported.logged import Answer, Logged
from lmtrial.tasks.entries import Entry, texts_of
from lmtrial.tasks.prompts import Call
from lmtrial.tasks.sameness.listing import LETTERS_OR_NUMBERS, listing_in
from lmtrial.tasks.sameness.words import words

_LABEL = re.compile(r"\W*([A-Za-z]|[0-9]{1,2})\W*")


def in_trial_order(call: Call, entry: Entry, row: Logged, answer: Answer) -> list[float]:
    """The log-likelihood of each of the call's choices."""
    totals = answer.log_likelihoods
    if len(totals) != len(call.choices):
        raise BadInput(f"{row.place} scores {len(totals)} choices, and question {call.id} has {len(call.choices)}")
    scored = answer.choices or row.options
    labelled = not all(option.strip() in choice for option, choice in zip(entry.options, call.choices, strict=False))
    places = _places(call.choices, scored or call.choices)
    if places is None and (of_options := _places(entry.options, row.options) or _retyped(entry.options, row.options)):
        return [totals[place] for place in of_options]
    if places is None:
        raise BadInput(
            f"{row.place} scores the choices {list(scored)!r:.150}, and the trial's are "
            f"{list(call.choices)!r:.150}. Set `choice` so that it gives the logged texts."
        )
    ordered = [totals[place] for place in places]
    if (scored and not labelled) or row.prompt is None or call.text.strip() in row.prompt:
        return ordered
    listed = _listed(row.prompt)
    if scored and (shown_at := _shown_at(entry.options, list(listed.values()))):
        return [ordered[place] for place in shown_at]
    all_shown = all(option.strip() in row.prompt for option in entry.options)
    out_of_order = labelled and (all_shown or bool(answer.choices)) and not _in_same_order(entry.options, row.prompt)
    if out_of_order or _some_moved(entry.options, list(listed.values())):
        remedy = "Use a file with the options in the logged order"
        raise BadInput(
            f"{row.place} does not show the options of question {call.id} in the trial's order, so its letters may "
            f"mean other options. {remedy}{'' if scored else ', or add a column `choices` with the scored texts'}."
        )
    return ordered


def require_same_labels(call: Call, entry: Entry, target: str, row: Logged) -> None:
    """A response is stored as it was given, so where the target is a label, the labels must mean the same options."""
    prompt = row.prompt or ""
    label = _LABEL.fullmatch(target) if prompt or row.options else None  # a row that shows nothing has no order
    if not label:
        return
    ours = _listed(call.text)
    if ours and call.text.strip() in prompt:
        return
    theirs = _listed(prompt) or dict(zip(string.ascii_uppercase, row.options, strict=False))
    if label[1].isdigit() and label[1] not in (ours or theirs):
        return
    own, logged = list(ours.values()), list(theirs.values())
    if own and logged:
        moved = _some_moved(own, logged)
    elif own:
        moved = all(option in prompt for option in own) and not _in_same_order(own, prompt)
    else:  # the trial's prompt lists none, so its target goes by their order in the row
        fields = list(map(_name, texts_of(entry.row)))
        remaining = iter(fields)
        moved = not all(name in remaining for name in map(_name, logged) if name in fields)
    if moved:
        raise BadInput(
            f"{row.place} shows the options of question {call.id} in another order than the trial, so the target "
            f"{target.strip()!r} means another option there. Run that tool again without shuffling the options, or use "
            "a file with the options and the targets in the logged order."
        )


def _places(ours: Sequence[str], theirs: Sequence[str]) -> list[int] | None:
    """Where each of our texts is among theirs, or None unless that is clear."""
    ours, theirs = ([" ".join(text.split()) for text in each] for each in (ours, theirs))
    if ours == theirs:
        return list(range(len(ours)))
    return list(map(theirs.index, ours)) if sorted(ours) == sorted(set(theirs)) else None


def _retyped(options: Sequence[str], listed: Sequence[str]) -> list[int] | None:
    """A spreadsheet may have curled the quotes of a table's choices, or changed their capitals."""
    ours = list(map(words, options))
    return _places(ours, list(map(words, listed))) if len(set(ours)) == len(ours) else None


def _listed(prompt: str) -> dict[str, str]:
    """lm-eval logs the turns of a chat as JSON, on one line."""
    listing = listing_in(prompt if "\n" in prompt else prompt.replace("\\n", "\n"), LETTERS_OR_NUMBERS)
    return listing.options if listing else {}


def _shown_at(options: Sequence[str], listed: Sequence[str]) -> list[int] | None:
    """The place of each option in the list. One may differ, as where a chat's markup follows the last."""
    ours, theirs = list(map(_name, options)), list(map(_name, listed))
    left = [place for place, name in enumerate(theirs) if name not in ours]
    if not len(ours) == len(set(ours)) == len(set(theirs)) == len(theirs) or len(left) > 1:
        return None
    return [theirs.index(name) if name in theirs else left[0] for name in ours]


def _some_moved(options: Sequence[str], listed: Sequence[str]) -> bool:
    ours, theirs = list(map(_name, options)), list(map(_name, listed))
    return any(name in ours and [name] != ours[place : place + 1] for place, name in enumerate(theirs))


def _name(option: str) -> str:
    """By its first line, since nothing shows where the last option of a list ends."""
    return words(option.strip().partition("\n")[0])


def _in_same_order(options: Sequence[str], prompt: str) -> bool:
    end = len(prompt)
    for option in reversed(options):
        end = prompt.rfind(option.strip(), 0, max(end, 0))
    return end >= 0
