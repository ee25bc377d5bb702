"""The last number of a text, read whole or not at all.

The last digit belongs to a figure. The figure is a number only if its digits are grouped in a known way, nothing before
it makes it a tail (3/4, 2^10, CO2), nothing after it makes it a head (2π, 5k), and its sign is certain.
"""

import functools
import re
from dataclasses import dataclass

from lmtrial.scorers.reading.markup import GAP, THIN_SPACE, narrowed, without_markup

_NEAR = 120  # characters on either side of a figure that can change what it means
_DASHES = r"\-–—"  # a hyphen or a minus sign, an en dash, and an em dash
_SIGNS = str.maketrans({**dict.fromkeys("−‐‑﹣➖˗", "-"), "‒": "–", "―": "—", "’": "'", "٫": ".", "٬": ","})
_CODES = "USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|NZD|HKD|SGD|KRW|BRL|MXN|RUB|SEK|NOK|DKK|PLN|ZAR|TRY|IDR|PHP|NGN"
_LENGTHS = r"[kcdm]?m|ft|in|yd|mi|s|sec|units?|inch(?:es)?|feet|(?:centi|kilo)?met(?:er|re)s?"
_UNIT = rf"[ {GAP}{THIN_SPACE}$~*_`)]{{1,9}}(?:[a-z]{{1,2}}/)?(?:{_LENGTHS})[{GAP}$]{{0,3}}"
_ZEROS = {"hundred": 2, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9, "trillion": 12}
_ZEROS |= {"百": 2, "千": 3, "万": 4, "萬": 4, "亿": 8, "億": 8}
_SCALE = rf"(?i:{'|'.join(_ZEROS)})(?:s?(?![A-Za-z]))"

_STEPS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        # The power of a unit is no number: 25 m^2.
        (rf"(?<=\d)({_UNIT})\^(?:[23](?!\d)|\{{[23]\}})", r"\1"),
        (r"\^ ?(?:\\circ|\{\\circ\}|\{?" + GAP + r"?(?:st|nd|rd|th)\b" + GAP + r"?\}?)", "°"),
        # A star between two operands is an operator. Any other is emphasis.
        (r"(?:(?<=[\d)])|(?<=\b[A-Za-z]))\*\*?(?=[\d(])|(?<=[\w)]) \*\*? |(?<=[\d)])\*\*?(?=-\d)", "×"),
        (rf"(?<![A-Za-z])(?:(?:{_CODES}|Rs\.?|Rp|kr) ?(?=[-–$\d])|(?:US|CA?|AU?|NZ|HK|R|S)\$)", "$"),
        (r"[*`\"“”$]|~~|(?<![A-Za-z0-9)}])_++|_(?![\d{(])", GAP),
        (rf"(?<=[{_DASHES}])(?:{GAP}[ {THIN_SPACE}]?|{THIN_SPACE})++", ""),
        (rf"(?<=\d){GAP}++(?=\d)", "×"),  # **1**200 is neither 1200 nor 200
        (rf"(?<=[A-Za-z]){GAP}++(?=[\d.{_DASHES}])", " "),
        (GAP, ""),
        (rf"[ {THIN_SPACE}]{{2,}}", " "),
        (rf"(?<!\d)(?<!\d,){THIN_SPACE}|{THIN_SPACE}(?!\d)", " "),
    ]
]
# A short answer in which nothing could change what the number means, so that the steps above can be skipped.
_PLAIN_ANSWER = re.compile(r" ?(?:[A-Za-z ]{0,40}\bis )?([1-9][0-9]{0,14}|0)\.?")
_FIGURE = re.compile(rf"(?:(?<![A-Za-z.])\.)?[0-9]++(?:(?:[.,，'_·{THIN_SPACE}]|,{THIN_SPACE})[0-9]++)*+")
_GROUPED = re.compile(
    rf"(?P<whole>\d*|[1-9]\d{{0,2}}(?P<mark>[,'_{THIN_SPACE}])\d{{3}}(?:(?P=mark)\d{{3}})*|[1-9]\d?(?:,\d\d)+,\d{{3}})"
    r"(?:\.(?P<fraction>\d+))?"
)

# Each of these is matched against the end of what stands before a figure, or before its sign.
_TAIL = re.compile(
    r"(?:[/⁄∕÷^×⋅√∛±∓≤≥≠_]|[\w)}] ?[+·]|\d ?x|\w [<>]=?|[A-Za-z\d][<]=?|!=|\d :"
    r"|[\d)] ?(?:plus|times|over|divided by|point)"
    r"|\\(?!approx|to\b|[Rr]ightarrow|implies|therefore|sim\b|item\b|hline|checkmark)[A-Za-z]+(?:\[\d+\]|_\d+)?"
    r"|\b(?:sqrt|cbrt|log_?\d*|[dt]?frac ?\w|ln|exp|sin|cos|tan|root of|power of)|分之) ?\(? ?\Z"
    r"|(?:\d[:;]|\d[eE]|[A-Za-zα-ωΑ-Ω}]|\d[点點])\Z"
    rf"|\d ?{_SCALE},? ?(?:and )?\Z"
    r"|[(\[][^()\[\]\n]*[\d}] ?[,;] ?\Z"  # the last of a pair or a list: (2, 5)
    r"|(?:[/^]|sqrt|√) ?\([^()\n]*\Z"
)
_HEAD = re.compile(
    r"[⁰¹²³⁴-⁻₀-₉]|(?:[kKMB]|bn|mn|[abeinxyz])(?![A-Za-z])|\(\d|\.?\\(?:overline|bar|dot)|\.\(\d|[\u0305\u0307]"
    r"|\)? ?(?:[\^×⋅÷√π¼-¾⅐-⅞]|\\(?:pi|sqrt|[dt]?frac|times|cdot|div|over|pm|ln|log|sin|cos|tan)(?![A-Za-z])"
    r"|[/+] ?(?:[\\(π√]|[abeinxyz](?![A-Za-z])))| (?:pi|squared|cubed|and a (?:half|quarter|third))\b| ?k\b"
    r"| (?:halves|(?:third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|hundredth|thousandth)s)\b|-\s*\Z"
)
_SIGN = re.compile(
    rf"(?P<dash>[{_DASHES}]+)(?P<space> ?)\(?\Z|(?P<word>(?<![A-Za-z])(?i:negative|minus) |[负負]|零下)\Z|\+\Z"
)
_DISTANT_SIGN = re.compile(rf"(?<![A-Za-z\d{_DASHES}])[-–][^\s\d>{_DASHES}]{{1,4}} ?\Z")  # -zł5, -~5
# One quantity in two units: 5 hours and 30 minutes.
_LARGER_UNIT = re.compile(r"\d ?(?:ft|feet|foot|h|hrs?|hours?|min|minutes?|dollars?|lbs?|pounds?|years?),? (?:and )?\Z")
_SMALLER_UNIT = re.compile(
    r" ?(?:inch(?:es)?|min|minutes?|seconds?|cents?|pence|oz|ounces?|months?)\b|(?: in)?\.?\s*\Z"
)
_SCALED = re.compile(rf"[ -]?(?P<scale>{_SCALE})(?P<more> ?{_SCALE})?")

_TARGET_LEAD = re.compile(
    r"(?:.*(?:\b(?:is|are|was|were|equals)|[=:]))?[\s#≈~]*(?:[-–+] ?|negative |minus )?", re.DOTALL
)
_TARGET_UNIT = re.compile(r"(?:[^\W\d]|[\s%°./²³'-]){0,40}")
_NO_UNIT = re.compile(
    r"(?i)\b(?:or|and|to|[ap]\.?m|bce?|(?:jan|febr)uary|march|april|may|june|july|august|(?:septem|octo|novem|decem)ber"
    r"|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\b"
)


@dataclass(frozen=True)
class _Figure:
    before: str
    digits: str
    after: str


def last_number(text: str) -> str | None:
    """The text's last number in plain digits, such as -1200.5. None if there is none, or it cannot be read for sure."""
    if plain := _PLAIN_ANSWER.fullmatch(text):
        return plain[1]
    figure = _last_figure(text)
    return _read(figure) if figure else None


@functools.lru_cache(maxsize=1 << 17)  # a target is read again for each model and repeat
def only_number(text: str) -> str | None:
    """The number that a target is, with at most a unit after it. A worked solution ends in "#### N" or "is N"."""
    figure = _last_figure(text.rpartition("####")[2])
    if not figure or not _TARGET_LEAD.fullmatch(figure.before):
        return None
    if re.search(r"= ?\S+ ?(?:,|or|and) ?\w+ ?= ?-?\Z", figure.before[-_NEAR:]):  # x = 2 or x = 5
        return None
    if not _TARGET_UNIT.fullmatch(figure.after.rstrip()) or _NO_UNIT.search(figure.after):
        return None
    return _read(figure)


def _last_figure(text: str) -> _Figure | None:
    text = narrowed(without_markup(text)).translate(_SIGNS)
    for pattern, replacement in _STEPS:
        text = pattern.sub(replacement, text)
    figures = list(_FIGURE.finditer(text))
    return _Figure(text[: figures[-1].start()], figures[-1][0], text[figures[-1].end() :]) if figures else None


def _read(figure: _Figure) -> str | None:
    grouped = _GROUPED.fullmatch(figure.digits)
    if not grouped or _is_an_argument(figure) or _HEAD.match(figure.after):
        return None
    if _may_be_a_last_group(figure) or (grouped["fraction"] and re.match(r"\.\.\.|…|\\l?dots", figure.after)):
        return None
    sign, scaled = _sign(figure), _SCALED.match(figure.after)
    if sign is None or (scaled and scaled["more"]):
        return None
    zeros = _ZEROS[scaled["scale"].lower().removesuffix("s")] if scaled else 0
    fraction = (grouped["fraction"] or "").ljust(zeros, "0")
    whole = (re.sub(r"\D", "", grouped["whole"]) + fraction[:zeros]).lstrip("0") or "0"
    plain = f"{whole}.{fraction[zeros:]}".rstrip("0").rstrip(".")
    return plain if plain == "0" else sign + plain


def _is_an_argument(figure: _Figure) -> bool:
    """Whether it stands in the braces of a command, such as \\frac. No formula spans a blank line."""
    paragraph = figure.before.rpartition("\n\n")[2]
    return paragraph.count("{") > paragraph.count("}")


def _may_be_a_last_group(figure: _Figure) -> bool:
    """With a plain space, 1 200 may be one number or two. So may 1, 000 and 3.141 59."""
    before, is_group = figure.before[-_NEAR:], re.match(r"\d{3}(?!\d)", figure.digits)
    if is_group and re.search(r"(?<!\d)\d{1,3}(?:[ ~]| , ?| \. ?)\Z", before):
        return True
    is_no_count = figure.digits[0] == "0" or not re.search(r"\w", figure.after)  # as in "on day 1, 200 came"
    if is_group and is_no_count and re.search(r"(?<![\d.])\d{1,3}, \Z", before):
        return True
    return bool(re.search(r"\.\d{3}(?: \d{3})* \Z", before))


def _sign(figure: _Figure) -> str | None:
    """Either "-" or "". None if the sign is uncertain, or the figure is only the tail of something."""
    before = figure.before[-_NEAR:]
    found = _SIGN.search(before)
    lead = re.sub(r"\n *- \Z", "\n", before[: found.start()]) if found else before  # less a bullet before the sign
    if found and found["dash"] and re.search(r"\d[%°]? ?\Z", lead):
        return "" if _ends_a_range(lead, found, figure.digits) else None
    if found and found["dash"] == "-" and found["space"] and _is_bullet(figure):
        return ""
    if _TAIL.search(lead) or (_LARGER_UNIT.search(lead) and _SMALLER_UNIT.match(figure.after)):
        return None
    if not found:
        return None if _DISTANT_SIGN.search(before) else ""
    if found["word"]:
        is_operator = found["word"].lower() == "minus " and not re.search(r"(?:\A|\b(?:is|was|be)|[=:])\s*\Z", lead)
        return None if is_operator else "-"
    if re.search(rf"(?:[\d²³)\]}}+{_DASHES}]|(?<![\w'])[A-Za-z]|[A-Za-z](?=\Z)) ?\Z", lead):  # it adds or subtracts
        return None
    if not found["dash"]:
        return ""
    if found["space"]:  # "Total - 5" may be punctuation
        return "-" if found["dash"] == "-" and re.search(r"[=(] ?\Z", lead) else None
    return "-" if found["dash"] in ("-", "–") else None


def _ends_a_range(lead: str, found: re.Match[str], digits: str) -> bool:
    """Pages 5–7 end in 7. A date has a third part or a leading zero, and "5 -7" may be two numbers."""
    is_even = lead.endswith(" ") == bool(found["space"])
    is_date = re.search(rf"\d[{_DASHES}/]\d+ ?\Z", lead) or re.match(r"0\d", digits)
    may_be_negative = len(found["dash"]) > 1 and re.search(rf"[{_DASHES}][\d.,]+ ?\Z", lead)  # -5--3
    return is_even and not is_date and not may_be_negative


def _is_bullet(figure: _Figure) -> bool:
    """A dash that opens a line is a bullet if it opens another line too."""
    earlier, _, line = figure.before.rpartition("\n")
    return line.strip() == "-" and any(each.lstrip().startswith("- ") for each in (earlier + figure.after).splitlines())
