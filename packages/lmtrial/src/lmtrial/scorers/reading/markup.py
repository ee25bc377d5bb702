"""Markdown, HTML and LaTeX that only decorate a text, taken away so that they cannot part a number from its sign."""

import html
import re
import unicodedata

THIN_SPACE = "\u2009"  # stands for every space that typesetters put between groups of digits
GAP = "\0"  # where markup stood, until its neighbours say what is left of it

_WRAPPERS = (
    "boxed|fbox|framebox|mbox|text(?:bf|it|rm|tt|sf|normal)?|math(?:bf|it|rm|tt|sf)|bm|boldsymbol|emph|underline|"
    "num|SI|qty|ensuremath|operatorname"
)
_BRACES = re.compile(
    rf"\\[{{}}]|(?P<wrapper>\\(?:{_WRAPPERS}) ?\{{)|"
    rf"(?P<argument>(?:\\[A-Za-z]+(?:\[[^\]]{{0,20}}\])?|[\^_√]) ?\{{)|[{{}}]"
)
_STEPS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\u061c\ufeff\ufe0f]", ""),
        (r"<sup>", "^"),
        (r"<sub>", "_"),
        (r"</?[A-Za-z][\w-]{0,30}(?: [\w-]{1,30}=[^<>\n]{0,100})?/?>", GAP),
        (r"\\\\", "\n"),
        (r"\\(?:text)?color ?\{\w{0,20}\}|\\(?:begin|end)\{(?:align|equation|gather|displaymath)\w{0,3}\*?\}", GAP),
        (r"\\(?:left|right|displaystyle|[bB]igg?[lr]?|bf|rm|it|large|Large)(?![A-Za-z])|\\[()\[\]]", GAP),
        (r"\\! ?", ""),
        (r"\\[,:; ]|\\thinspace ?|[\u00a0\u2007-\u200a\u202f]", THIN_SPACE),
        (r"\\q?quad(?![A-Za-z])|[\t\u2000-\u2006\u3000]", " "),
        (r"\\(?:textdollar|dollar|pounds|euro|yen)(?![A-Za-z]) ?", "$"),
        (r"\\textminus(?![A-Za-z]) ?", "−"),
        (r"\\(?=[$%#&*_.+-])", ""),
    ]
]


def without_markup(text: str) -> str:
    """The text with a `GAP` for each tag, wrapper and bare brace. Other commands keep theirs, as in \\sqrt{2}."""
    text = html.unescape(re.sub(r"&#(?=\w{9})", "&", text.replace(GAP, " ")))  # Python refuses a very long code
    for pattern, replacement in _STEPS:
        text = pattern.sub(replacement, text)
    return _without_wrappers(text)


def narrowed(text: str) -> str:
    """Full-width forms and the digits of every script as ASCII, and every currency sign as $."""
    return text if text.isascii() else text.translate({ord(each): _narrow(each) for each in set(text)})


def _narrow(character: str) -> str:
    if character.isdecimal():
        return str(unicodedata.decimal(character))
    if unicodedata.category(character) == "Sc":
        return "$"
    if "！" <= character <= "～" and character != "，":  # that comma may part two numbers, or two groups of one
        return unicodedata.normalize("NFKC", character)
    return character


def _without_wrappers(text: str) -> str:
    open_braces: list[bool] = []  # whether each one stays
    last_kept_end = -2

    def replaced(found: re.Match[str]) -> str:
        nonlocal last_kept_end
        if found[0] in ("\\{", "\\}"):
            return "(" if found[0] == "\\{" else ")"
        if found[0] == "}":
            if open_braces and open_braces.pop():
                last_kept_end = found.end()
                return "}"
            return GAP
        is_next_argument = not found["wrapper"] and found.start() - last_kept_end <= 1
        open_braces.append(bool(found["argument"]) or is_next_argument)
        return found[0] if open_braces[-1] else GAP

    return _BRACES.sub(replaced, text)
