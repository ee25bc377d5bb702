"""Tokenizing in batches of shared parts, held to the rule that tokenizes whole texts."""

import functools
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Regex, decoders, models, normalizers, pre_tokenizers, trainers
from tokenizers import Tokenizer as Vocabulary
from toys import CHAT, vocabulary

from custody import BadInput
from lmscore.models import seams
from lmscore.models.tokenizer import Tokenizer

WORDS = ["the", " the", " cat", "cat", "s", "'s", " ", "  ", "\n", "\n\n", "Q:", " A", "12", "345", ".", '"', "é"]
ODD = ["e\u0301", "\u0301", "ﬁ", "İ", "猫", "\t", "▁", "<s>", "<|end|>", "<u>", "<|endoftext|>", "\ud800"]
CORPUS = [*(one + other + third for one in WORDS for other in WORDS for third in WORDS[:4]), string.ascii_letters]
BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)


def trained(model, *, normalizer=None, split=None, decoder=None, added=(), corpus=CORPUS):
    made = Vocabulary(model)
    made.normalizer, made.pre_tokenizer, made.decoder = normalizer, split, decoder
    options = {
        "vocab_size": 400,
        "special_tokens": ["<|endoftext|>", "<s>", "<|end|>", "[UNK]"],
        "show_progress": False,
    }
    trainer = {
        models.BPE: lambda: trainers.BpeTrainer(initial_alphabet=BYTES.alphabet(), **options),
        models.Unigram: lambda: trainers.UnigramTrainer(unk_token="[UNK]", **options),
        models.WordPiece: lambda: trainers.WordPieceTrainer(**options),
    }
    made.train_from_iterator(corpus, trainer[type(model)]())
    made.add_special_tokens([AddedToken("<u>", lstrip=True, rstrip=True)])
    made.add_tokens(list(added))
    return made


def byte_level(split, **more):
    return trained(models.BPE(), split=split, decoder=decoders.ByteLevel(), **more)


def by_pattern(pattern, **more):
    return byte_level(pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), BYTES]), **more)


def sentencepiece(*, across):
    """As Llama 2: byte pairs over unsplit text, with bytes for unknown characters."""
    marks = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    merges = [("▁", "t"), ("h", "e"), ("▁t", "he"), ("a", "t"), ("c", "at"), ("▁", "cat"), ("▁", "▁"), ("cat", "s")]
    merges += [("▁the", "▁cat")] * across
    tokens = ["<|endoftext|>", "<s>", "<|end|>", *(f"<0x{byte:02X}>" for byte in range(256)), *string.ascii_letters]
    tokens += ["▁", *map("".join, merges)]
    made = Vocabulary(models.BPE({token: at for at, token in enumerate(tokens)}, merges, byte_fallback=True))
    made.normalizer, made.decoder = marks, decoders.Sequence(steps)
    made.add_special_tokens(tokens[:3])
    return made


CUT = {
    "gpt2": lambda: byte_level(pre_tokenizers.ByteLevel(add_prefix_space=False)),
    "prefix space": lambda: byte_level(pre_tokenizers.Sequence([pre_tokenizers.Digits(), pre_tokenizers.ByteLevel()])),
    "llama3 in NFC": lambda: by_pattern(seams.WORD_PATTERNS[0], normalizer=normalizers.NFC()),
    "tekken": lambda: by_pattern(seams.WORD_PATTERNS[-1]),
    "llama2": lambda: sentencepiece(across=False),
    "unigram in NFKC": lambda: trained(
        models.Unigram(),
        normalizer=normalizers.Sequence([normalizers.NFKC(), normalizers.Replace(Regex(" {2,}"), " ")]),
        split=pre_tokenizers.Metaspace(prepend_scheme="first"),
        decoder=decoders.Metaspace(prepend_scheme="first"),
    ),
    "bert": lambda: trained(
        models.WordPiece(unk_token="[UNK]"),
        normalizer=normalizers.BertNormalizer(),
        split=pre_tokenizers.BertPreTokenizer(),
        decoder=decoders.WordPiece(),
    ),
}
WHOLE = {
    "merges across words": lambda: sentencepiece(across=True),
    "quotations as words": lambda: by_pattern(r'"[^"]*"| ?\p{L}+'),
    "an added phrase": lambda: byte_level(pre_tokenizers.ByteLevel(), added=["the cat"]),
    "a replaced phrase": lambda: byte_level(pre_tokenizers.ByteLevel(), normalizer=normalizers.Replace("e c", "E C")),
    "spaces kept behind": lambda: byte_level(
        pre_tokenizers.Sequence([pre_tokenizers.Split(" ", "merged_with_previous"), BYTES])
    ),
}


@functools.cache
def made(name):
    return (CUT | WHOLE)[name]()


def outcome(work, *arguments):
    try:
        return work(*arguments, where="here")
    except BadInput as error:
        return str(error)


def shown(found):
    return [str(each) if isinstance(each, BadInput) else each for each in found]


def texts(most):
    return st.lists(st.sampled_from(WORDS * 8 + ODD), max_size=most).map("".join)


@pytest.mark.parametrize("name", CUT | WHOLE)
@settings(max_examples=40)
@given(
    texts(12), st.lists(texts(6), min_size=1, max_size=4), st.lists(texts(3), max_size=4), st.sampled_from([None, 1])
)
def test_batches_give_the_tokens_pieces_and_refusals_of_whole_texts(name, shots, questions, options, bos):
    tokenizer = Tokenizer(made(name), (0,), bos, None, 24, 390)
    asked = [shots + question for question in questions] + [f"the cat\nthe cat{question}" for question in questions]
    prompts = tokenizer.prompts(asked, where=["here"] * len(asked))
    assert shown(prompts) == [outcome(tokenizer.prompt, text) for text in asked]
    prompts = [prompt for prompt in prompts if not isinstance(prompt, BadInput)]
    found = tokenizer.candidates(prompts, [options] * len(prompts), where=lambda index, at: "here")
    assert list(map(shown, found)) == [[outcome(tokenizer.candidate, p, text) for text in options] for p in prompts]


def test_only_a_tokenizer_that_cannot_reach_across_a_seam_is_cut():
    assert [name for name in CUT | WHOLE if seams.has_seams(made(name))] == list(CUT)


def test_shots_and_prompts_are_tokenized_once_however_many_candidates_follow():
    class Counting:
        characters = 0

        def __getattr__(self, name):
            def counted(given, **options):
                self.characters += len("".join(given))
                return getattr(made("gpt2"), name)(given, **options)

            return counted if name.startswith("encode") else getattr(made("gpt2"), name)

    counting, shots = Counting(), "".join(f"Q: the cat {at} sat on the mat\nA: yes\n\n" for at in range(50))
    tokenizer = Tokenizer(counting, (0,), None, None, 4096, 1000)
    prompts = tokenizer.prompts([f"{shots}Q: is {at} a cat\nA:" for at in range(20)], where=["here"] * 20)
    found = tokenizer.continuations(prompts, [[f" {at}" for at in range(77)]] * 20, where=["here"] * 20)
    assert [len(each) for each in found] == [77] * 20
    assert counting.characters < 3 * len(shots)


def test_a_refusal_stays_with_its_own_prompt():
    chat = {"template": CHAT, "special_tokens": {"bos_token": "<s>"}}
    tokenizer = Tokenizer(vocabulary(), (0,), None, chat, 1024, 264)
    turns = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "hi"}]
    first, empty, last = tokenizer.prompts([turns, "", "ho"], where=["q1", "q2", "q3"])
    assert (first.text, str(empty)) == ("<s>[system]Be brief[user]hi[assistant]", "q2: the prompt is empty")
    refused, fine = tokenizer.continuations([first, last], [["a", ""], ["a", "bc"]], where=["q1", "q3"])
    assert (str(refused), fine) == ("q1: the candidate is empty", [vocabulary().encode(t).ids for t in ("a", "bc")])


def test_bos_is_the_context_of_an_empty_prompt():
    tokenizer = Tokenizer(vocabulary(), (0,), 1, None, 1024, 264)
    (prompt,) = tokenizer.prompts([""], where=["q"])
    fine, doubled = tokenizer.continuations([prompt] * 2, [["Dogs bark."], ["<s>Dogs"]], where=["q"] * 2)
    assert (prompt.token_ids, fine) == ([1], [vocabulary().encode("Dogs bark.").ids])
    assert "begins with the BOS token" in str(doubled)
