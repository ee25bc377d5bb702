"""The letter that a response gives as its answer.

A response may state its answer ("Answer: B", "so B."). The last such statement counts, even if it names two letters
and so gives none. Without a statement, a letter counts if it opens the response, ends it after "is", or is the only one
that is set in bold or in brackets.
"""

import re
import string
from collections.abc import Iterator, Sequence

from lmtrial.scorers.reading.markup import GAP, THIN_SPACE, narrowed, without_markup

MAX_OPTIONS = len(string.ascii_uppercase)

_NEAR = 120  # characters on either side of a letter that can change what it means
_BOXED, _BOLD = "\x01", "\x02"  # what is kept of the markup
_OPTION = r"(?i:(?:the )?(?:option|choice|letter|选项) ?)?"
_OPENS = rf"[{_BOLD}(\[ ]{{0,4}}"
_LETTER = re.compile(r"(?<![A-Za-zÀ-ɏ\d'’\\^_/.°-])[A-Za-z](?![A-Za-zÀ-ɏ\d^_+#=(]|['’.&-]\w| ?[=<>+^] )")

# Matched against the end of what stands before a letter.
_LEADS_TO_LETTER = rf"[\s{_BOLD}:=—–-]{{0,12}}{_OPENS}{_OPTION}{_OPENS}\Z"
_SURELY = r"(?:(?:therefore|thus|then|clearly|indeed|actually|definitely|probably|most likely|likely),? )?"
_IS = rf"(?:is|was|(?:would|should|must|will|seems to|appears to) be)(?: {_SURELY}|,|\b)"
_STATES = re.compile(
    rf"(?:{_BOXED}"
    rf"|(?i:\b(?:answer|(?:correct|right|best|final|my|most [a-z]+) (?:option|choice|letter|one|statement))"
    rf"(?: (?:to|for) (?:this|the|your) question| here| choice| letter)?[{_BOLD} ]{{0,3}}(?:{_IS}|[:=\n—–-]))"
    r"|(?i:\A\s*(?:option|choice) ?:|\bI(?:'ll|'d| will| would)? (?:choose|pick|select|go with|say|answer))"
    rf"|(?:答案|正确选项|故选|答え|正解|정답)(?:是|为|為|は|은|应该是)?){_LEADS_TO_LETTER}"
)
_CONCLUDES = re.compile(
    r"(?:(?i:\b(?:so|therefore|thus|hence|actually|wait|no|I mean|rather|make that|answer|I think)[,.!]?"
    rf"(?: it(?:'s| is| must be))?)[ :]|\n){_OPENS}{_OPTION}{_OPENS}\Z"
)
_CORRECTS = re.compile(rf"(?i:\b(?:actually|wait|no|but|so),? it(?:'s| is| must be)){_LEADS_TO_LETTER}")
_SUGGESTS = re.compile(rf"(?:(?i:\b(?:{_IS}|it's|but))|[,:.!?→]|=>|->)\s{{0,3}}{_OPENS}{_OPTION}{_OPENS}\Z")
_DENIES = re.compile(
    r"(?i)(?:\b(?:if|whether|suppose|unless|assume|doubt)|(?:n't|\bnot) (?:think|believe|mean|say))(?: that)? "
    r"(?:the )?(?:correct |right )?\Z|\b(?:wrong|incorrect) \Z"
)
_NEGATES = re.compile(rf"(?i)(?:\bnot|n't(?: be)?|\bnor|\bthan|\bexcept|\bout|\beliminate) {_OPENS}{_OPTION}{_OPENS}\Z")
_FOLLOWS_ANOTHER = re.compile(rf"(?<!\w)[A-Z][{_BOLD})\]]{{0,3}}(?:,|,? (?:and|or|&)|/) ?{_OPENS}{_OPTION}{_OPENS}\Z")
_BEGINS = re.compile(rf"[\s#>]*{_OPENS}{_OPTION}{_OPENS}")

# Matched against what follows a letter.
_CLOSES = rf"[{_BOLD})\]]{{0,3}}"
_IS_CORRECT = re.compile(
    rf"{_CLOSES} (?i:is (?:the )?(?:correct|right|best|answer)(?: (?:answer|option|choice|one))?(?: here)?)"
    rf"{_BOLD}?(?:[.!,:;]|\s*\Z|\n| because| since| as )"
)
_IS_REJECTED = re.compile(
    rf"{_CLOSES}[:.]? ?(?i:(?:is |would be )?(?:wrong|incorrect)|is ?(?:not|n't)|can(?:not|'t))\b|{_CLOSES}\?"
)
_ANOTHER = re.compile(rf"{_CLOSES}(?:,? (?:and|or|&) |, ?| ?[/、或和] ?| ){_OPENS}{_OPTION}{_OPENS}(?=[A-Za-z](?!\w))")
_ENDS = re.compile(rf"[{_BOLD})\].!。\s]*\Z")
_LABELS = re.compile(rf"{_BOLD}?(?:[)\].:,]|\s*\n| [-–—(]| (?:because|since)\b)")
# "A" before any other word is the article, and "I" is the pronoun.
_NEXT_WORD = re.compile(rf" {_BOLD}?(?!(?:is|because|since|as|seems|was|and|or|but|which)\b)(?:[^\W_]|['‘])")


def given_letter(response: str, count: int, options: Sequence[str] = ()) -> str | None:
    """One of the first `count` capitals, or None. The `options`, if known, tell "C. elegans" from the letter C."""
    text = _plain(response)
    places = [place for place in _places(text, count) if not _begins_an_option(text, place, options)]
    chosen = next((place for place in reversed(places) if _is_stated(text, place)), None)
    if chosen is None:
        chosen = _unstated(text, places)
    if chosen is None or _is_hedged(text, chosen, count):
        return None
    letter = text[chosen].upper()
    return letter if letter in string.ascii_uppercase[:count] else None


def _plain(response: str) -> str:
    text = re.sub(r"\\(?:boxed|fbox) ?\{", rf"{_BOXED}{{", re.sub(f"[{_BOXED}{_BOLD}]", " ", response))
    text = re.sub(r"(?i)<answer>|<\|begin_of_box\|>", _BOXED, text)
    text = re.sub(r"<\|\w{1,30}\|>|\A\s*A: (?=[A-Z]\W*\Z)", " ", text)  # a control token, or the prompt's own "A:"
    text = narrowed(without_markup(text)).replace("，", ", ").replace("\r", "").replace("’", "'")
    text = re.sub(r"\*\*|__", _BOLD, text)
    text = re.sub(rf"[{GAP}*`\"“”$]|(?<!\w)[_']|[_'](?!\w)", "", text)
    return re.sub(r"\n\s+", "\n", re.sub(f"[ {THIN_SPACE}]+", " ", text)).strip()


def _places(text: str, count: int) -> Iterator[int]:
    """Where a letter stands alone, and is no article, pronoun or variable."""
    for found in _LETTER.finditer(text):
        letter, is_before_a_word = found[0], _NEXT_WORD.match(text, found.end())
        if letter.islower() and (
            letter not in string.ascii_lowercase[:count]
            or re.match(r" (?!or |and |because |since )", _after(text, found.start()))
        ):
            continue
        if (
            letter in "AI"
            and is_before_a_word
            and not re.search(r"(?i)(?:option|choice) \Z", _before(text, found.start()))
        ):
            continue
        yield found.start()


def _begins_an_option(text: str, place: int, options: Sequence[str]) -> bool:
    texts = (option.strip() for option in options)
    return any(len(each) > 3 and each[1] in ". " and text.startswith(each, place) for each in texts)


def _is_stated(text: str, place: int) -> bool:
    before, after = _before(text, place), _after(text, place)
    if _IS_REJECTED.match(after) or _is_listed(text, place):
        return False
    if found := _STATES.search(before):
        return not _DENIES.search(before[: found.start()])
    if _IS_CORRECT.match(after):
        return not _DENIES.search(re.sub(rf"{_OPENS}{_OPTION}{_OPENS}\Z", " ", before, count=1))
    if _ENDS.match(text, place + 1):
        return bool(_CONCLUDES.search(before) or _CORRECTS.search(before))
    return bool(_LABELS.match(after) and _CORRECTS.search(before))


def _unstated(text: str, places: Sequence[int]) -> int | None:
    places = [
        place
        for place in places
        if not (
            _IS_REJECTED.match(_after(text, place)) or _NEGATES.search(_before(text, place)) or _is_listed(text, place)
        )
    ]
    if not places:
        return None
    first, last = places[0], places[-1]
    if _BEGINS.fullmatch(text, 0, first) and (_ENDS.match(text, first + 1) or _LABELS.match(text, first + 1)):
        return first
    if text[last].isupper() and _ENDS.match(text, last + 1) and _SUGGESTS.search(_before(text, last)):
        return last
    set_off = [
        place
        for place in places
        if text[place].isupper() and re.search(rf"(?:{_BOLD}{_OPTION}|(?<!\w)[(\[])\Z", _before(text, place))
        if re.match(rf"[{_BOLD})\].:]", _after(text, place))
    ]
    return set_off[-1] if len({text[place] for place in set_off}) == 1 else None


def _is_listed(text: str, place: int) -> bool:
    """Whether the letter labels a line in a list of the options, as when a response goes through them all."""
    if not _LABELS.match(text, place + 1) or not re.search(
        rf"(?:\A|\n|: ?)[- ]{{0,2}}{_OPENS}{_OPTION}{_OPENS}\Z", _before(text, place)
    ):
        return False
    label = rf"(?:\A|\n)[- ]{{0,2}}{_OPENS}{_OPTION}{_OPENS}{{}}{_BOLD}?[)\].:]"
    earlier, later = (re.escape(chr(ord(text[place]) + step)) for step in (-1, 1))
    line_start, line_end = text.rfind("\n", 0, place), text.find("\n", place)
    if line_end >= 0 and re.match(label.replace("{}", later), text[line_end : line_end + _NEAR]):
        return text[place] in "Aa" or not _STATES.search(_before(text, place))
    previous_line = text[text.rfind("\n", 0, max(line_start, 0)) + 1 : max(line_start, 0)]
    return (
        bool(re.match(label.replace("{}", earlier), previous_line))
        and not _STATES.search(_before(text, place))
        and not _ENDS.match(text, place + 1)
    )


def _is_hedged(text: str, place: int, count: int) -> bool:
    """Whether the letter is one of several: "A or B"."""
    if _FOLLOWS_ANOTHER.search(_before(text, place)) and not _STATES.search(_before(text, place)):
        return True
    found = _ANOTHER.match(text, place + 1)
    if not found or text[found.end()].upper() not in string.ascii_uppercase[:count]:
        return False
    other = text[found.end()]
    is_a_word = other in "AaI" and _NEXT_WORD.match(text, found.end() + 1)
    return (
        other.isupper() == text[place].isupper() and not is_a_word and not _IS_REJECTED.match(_after(text, found.end()))
    )


def _before(text: str, place: int) -> str:
    """The start of a long text is cut off, and an ellipsis keeps the cut from looking like the start."""
    return text[:place] if place <= _NEAR else "…" + text[place - _NEAR : place]


def _after(text: str, place: int) -> str:
    return text[place + 1 : place + _NEAR]
