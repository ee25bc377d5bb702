"""Where a text can be cut so that its parts give the tokens of the whole: between an ASCII letter and a space.

What follows such a seam is tokenized behind `LEAD`, a stand-in for the text before it, so that nothing meant for the
start of a text is done to it. That is exact only if no step of the tokenizer reaches across a seam, so every step must
be one that is known not to. Any other tokenizer is given whole texts.
"""

import json
import re
import string
from collections.abc import Iterator
from typing import Any

import tokenizers

LEAD = "a"
_TO_A_LINES_FIRST_SEAM = re.compile(r"[^\n]*+\n.*?[A-Za-z](?= )|.+", re.DOTALL)
_SEAM = re.compile(r"[A-Za-z](?= )")
_TO_THE_LAST_SEAM = re.compile(r".*[A-Za-z](?= )", re.DOTALL)

# Steps that treat a character, or a run of one kind of character, without regard to the text around it.
_NORMALIZERS = {"NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "BertNormalizer", "Prepend", "Strip"}
_REPLACEMENTS = [({"String": " "}, "▁"), ({"Regex": " {2,}"}, " "), ({"Regex": " {2,}"}, "▁")]
_SPLITTERS = {"ByteLevel", "Metaspace", "Digits", "Punctuation", "Whitespace", "WhitespaceSplit", "BertPreTokenizer"}
_DECODERS = {"ByteLevel", "Metaspace", "ByteFallback", "Fuse", "Strip", "WordPiece"}

# The word patterns of Llama 3, Phi-4 and OLMo 2; Qwen; gpt-oss; and Mistral's Tekken.
_SHORTENED, _OPENER = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)", r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_WORDS = (
    rf"{_SHORTENED}|{_OPENER}\p{{L}}+",
    f"{_OPENER}{_UPPER}*{_LOWER}+{_SHORTENED}?|{_OPENER}{_UPPER}+{_LOWER}*{_SHORTENED}?",
    f"{_OPENER}{_UPPER}*{_LOWER}+|{_OPENER}{_UPPER}+{_LOWER}*",
)
WORD_PATTERNS = [
    rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+{breaks}|\s*[\r\n]+|\s+(?!\S)|\s+"
    for words in _WORDS
    for digits in (r"\p{N}{1,3}", r"\p{N}")
    for breaks in (r"[\r\n]*", r"[\r\n/]*")
]


def lines(text: str) -> list[str]:
    """Cut at the first seam of each line, so that texts with lines in common have parts in common."""
    return _TO_A_LINES_FIRST_SEAM.findall(text)


def stretches(text: str, length: int) -> Iterator[str]:
    """Cut at the first seam after every `length` characters."""
    start = 0
    while found := _SEAM.search(text, start + length):
        yield text[start : found.end()]
        start = found.end()
    yield text[start:]


def ending(text: str) -> str:
    """A short text that ends in the same tokens as this one, whatever is added to both."""
    found = _TO_THE_LAST_SEAM.match(text)
    return LEAD + text[found.end() :] if found else text


def has_seams(vocabulary: tokenizers.Tokenizer) -> bool:
    return (
        all(step["type"] in _NORMALIZERS or _replaces_spaces(step) for step in _steps(vocabulary.normalizer))
        and all(step["type"] in _SPLITTERS or _splits_words(step) for step in _steps(vocabulary.pre_tokenizer))
        and all(step["type"] in _DECODERS or _restores_spaces(step) for step in _steps(vocabulary.decoder))
        and not any(
            _meets_a_seam(vocabulary, token.content) for token in vocabulary.get_added_tokens_decoder().values()
        )
        and (_words(vocabulary, "a a")[:1] == _words(vocabulary, "a") or _never_merges_across(vocabulary))
    )


def _steps(component: Any) -> Iterator[dict[str, Any]]:
    waiting = [] if component is None else [json.loads(component.__getstate__())]
    while waiting:
        step = waiting.pop()
        if step["type"] == "Sequence":
            waiting += step.get("normalizers") or step.get("pretokenizers") or step.get("decoders") or []
        else:
            yield step


def _replaces_spaces(step: dict[str, Any]) -> bool:
    return step["type"] == "Replace" and (step["pattern"], step["content"]) in _REPLACEMENTS


def _restores_spaces(step: dict[str, Any]) -> bool:
    return step["type"] == "Replace" and (step["pattern"], step["content"]) == ({"String": "▁"}, " ")


def _splits_words(step: dict[str, Any]) -> bool:
    if step["type"] != "Split":
        return False
    keeps_matches = (step["behavior"], step["invert"]) in (("Isolated", False), ("Removed", True))
    return step["pattern"] == {"String": " "} or (keeps_matches and step["pattern"].get("Regex") in WORD_PATTERNS)


def _meets_a_seam(vocabulary: tokenizers.Tokenizer, added: str) -> bool:
    """An added token is found before the text is split, and the text after it starts afresh."""
    return any(re.search(r"[A-Za-z]([ ▁]|\Z)", form) for form in (added, _normalized(vocabulary, added)))


def _normalized(vocabulary: tokenizers.Tokenizer, text: str) -> str:
    return str(vocabulary.normalizer.normalize_str(text)) if vocabulary.normalizer else text


def _words(vocabulary: tokenizers.Tokenizer, text: str) -> list[str]:
    """What the model is given, one at a time."""
    text = _normalized(vocabulary, text)
    return [word for word, _ in vocabulary.pre_tokenizer.pre_tokenize_str(text)] if vocabulary.pre_tokenizer else [text]


def _never_merges_across(vocabulary: tokenizers.Tokenizer) -> bool:
    """Byte pairs over unsplit text, as in Llama 2, Mistral and Gemma: no token may hold a seam."""
    model = vocabulary.model
    if not isinstance(model, tokenizers.models.BPE):
        return False
    if model.continuing_subword_prefix or model.end_of_word_suffix or model.ignore_merges:
        return False
    space, tokens = "".join(_words(vocabulary, "a a"))[-2:-1], vocabulary.get_vocab(with_added_tokens=False)
    seam = re.compile(f"[A-Za-z]{re.escape(space)}")
    return {space, *string.ascii_letters} <= tokens.keys() and not any(map(seam.search, tokens))
