"""SQuAD's comparison of short answers, which sets case, punctuation and the English articles aside."""

import re
import string
from collections import Counter
from collections.abc import Sequence

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


def words_of(text: str) -> list[str]:
    return _ARTICLE.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()


def token_f1(given: Sequence[str], wanted: Sequence[str]) -> float:
    """The harmonic mean of the precision and the recall of the words, each counted as often as both sides have it."""
    shared = sum((Counter(given) & Counter(wanted)).values())
    return 2 * shared / (len(given) + len(wanted)) if given or wanted else 1.0
