"""The labels that benchmarks put before their options: `A.`, `(b)`, `Ｃ、`, `4)`, `⑤`."""

import functools
import re
import string
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

LETTERS = tuple(string.ascii_uppercase)
_SEQUENCES = (
    LETTERS,
    tuple(map(str, range(1, 100))),
    tuple(map(str, range(100))),
    ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X"),
    *map(tuple, ("甲乙丙丁戊", "一二三四五", "АБВГДЕ", "ΑΒΓΔΕ", "가나다라마", "ᄀᄂᄃᄅᄆ", "アイウエオ")),
    *map(tuple, ("أبجده", "ابجده", "אבגדה", "कखगघङ", "কখগঘঙ", "กขคงจ")),
)
FIRST_LABELS = {sequence[0] for sequence in _SEQUENCES}
_LETTER = "[ivx]{2,4}|[IVX]{2,4}|[A-Za-zＡ-Ｚａ-ｚ甲乙丙丁戊А-Еа-е]"
_NUMBER = "[0-9０-９]{1,2}"
MARKER = (
    rf"[(（\[【] ?(?P<bracketed>{_LETTER}|{_NUMBER}) ?[)）\]】](?:[.:](?=\s))?"
    rf"|(?:Option |Choice )?(?P<letter>{_LETTER})(?:\.?[ ]?[)）]|[.．:：、]|[ ][-–](?=\s))"
    rf"|(?P<number>{_NUMBER})(?:\.?[ ]?[)）]|[.．:：、](?!\d))"  # 1.5 and 2:30 have no prefix
    r"|(?P<circled>[①-⑳Ⓐ-ⓩ])"
)
_PREFIXED = re.compile(
    rf"(?P<lead>\s*+)(?P<marker>{MARKER}|(?P<alone>[A-ZＡ-Ｚ])(?=\s))(?P<gap>\s*+)(?P<rest>.*)", re.DOTALL
)
# Any sign as a label, with any common mark around it: `**A.**`, `A，`, `<A>`, `Option 1:`, `가.`
_RARELY_PREFIXED = re.compile(
    r"(?P<lead>\s*+)(?P<marker>(?:[-•] )?(?:\*\*)?(?:(?i:option|choice|answer) |选项|選項)?[(（\[【<#]?"
    r"(?P<letter>[0-9]{1,2}|\S)(?:\*\*)?"
    r"(?:[.．。,，、:：)）\]】>|/=–—-](?!(?<=\d.)\d)| [.:|=–—-](?=\s)|(?<=\*\*)|(?<=#\d)(?=\s)|(?<=[㉠-㉤]))"
    r"(?:\*\*)?)(?P<gap>\s*+)(?P<rest>.*)",
    re.DOTALL,
)
_LABEL_GROUPS = ("bracketed", "letter", "number", "circled", "alone")


class Prefixed(NamedTuple):
    """A text, taken apart. `style` is its marker with `_` for the label; `lead` and `gap` are the spaces around it."""

    label: str
    style: str
    lead: str
    gap: str
    rest: str

    @property
    def punctuated(self) -> bool:
        """`A cat` may have no prefix at all."""
        return self.style != "_"


@functools.lru_cache(maxsize=4096)
def plain_label(text: str) -> str:
    """`b`, `(B)`, `B.`, `（Ｂ）` and `Option B` are all `B`."""
    label = unicodedata.normalize("NFKC", text).strip().upper()
    return label.removeprefix("OPTION ").removeprefix("CHOICE ").lstrip("([【 ").rstrip(" )]】.:、")


def label_and_style(found: re.Match[str], marker: str) -> tuple[str, str]:
    """From a match of a pattern that holds MARKER."""
    groups = found.groupdict()
    name = next(name for name in _LABEL_GROUPS if groups.get(name))
    before, _, after = marker.rpartition(groups[name])
    return plain_label(groups[name]), "○" if name == "circled" else f"{before}_{after}"


def split_prefix(text: str, *, rare: bool = False) -> Prefixed | None:
    """`rare` also takes the styles that could begin an ordinary text, which only a whole file can bear out."""
    found = _PREFIXED.match(text)
    if rare and (found is None or found["alone"]):
        found = _RARELY_PREFIXED.match(text) or found
    if found is None:
        return None
    return Prefixed(*label_and_style(found, found["marker"]), found["lead"], found["gap"], found["rest"])


def split_all(texts: Sequence[str], *, rare: bool = False) -> list[Prefixed]:
    """Empty unless each text has a prefix, and something after it."""
    parts = []
    for text in texts:
        part = split_prefix(text, rare=rare)
        if part is None or not part.rest:
            return []
        parts.append(part)
    return parts


def counts_up(labels: Sequence[str]) -> bool:
    """Whether these are two or more labels from the start of one sequence, in its order."""
    return len(labels) > 1 and any(tuple(labels) == sequence[: len(labels)] for sequence in _SEQUENCES)


def mixes_styles(parts: Sequence[Prefixed]) -> bool:
    return len({part.style for part in parts}) > 1


def begin_series(parts: Sequence[Prefixed]) -> bool:
    """Whether each label is followed by another of its kind, as in `B, A, C`, `A>B` and `1 - 2 days`."""
    return all(
        part.style.startswith("_") and re.match(r"\d" if part.label.isdigit() else r"[^\W\d](?!\s?\w)", part.rest)
        for part in parts
    )


def bare_texts(parts: Sequence[Prefixed], *, mixed: bool = False) -> tuple[str, ...]:
    """A space that one option has and its fellows lack is the option's own, and may give the key away: it stays.

    Where styles are `mixed`, one space may belong to any of them.
    """
    lead, gap = min(len(part.lead) for part in parts), min(len(part.gap) for part in parts)
    if mixed or mixes_styles(parts):
        gap = max(gap, 1)
    return tuple(part.lead[lead:] + part.gap[gap:] + part.rest for part in parts)
