"""Whole documents in windows, and first choices."""

import contextlib
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import write_llama

from custody import BadInput
from lmscore.engine.calls import Meter, Pair
from lmscore.models import tokenizer as tokenizer_module
from lmscore.models.loaded import load_engine
from lmscore.models.opened import open_model
from lmscore.models.spec import ModelSpec, RunSpec
from lmscore.models.tokenizer import Tokenizer
from lmscore.texts.documents import document_tokens, from_the_start, score_documents, windows
from lmscore.texts.first_choices import first_choices

from .helpers import EXECUTIONS
from .test_seams import WORDS, made


@contextlib.contextmanager
def loaded(folder, **run):
    with contextlib.ExitStack() as stack:
        model = open_model(ModelSpec(), RunSpec(**run), {"model": folder}, stack)
        yield model, load_engine(model, ["cpu"])


@given(st.integers(1, 60), st.integers(1, 12))
def test_each_token_is_scored_once_after_all_that_its_window_can_hold(length, window):
    pairs = list(windows(range(length + 1), window))
    assert [token for pair in pairs for token in pair.candidate] == list(range(1, length + 1))
    for pair in pairs:
        assert [*pair.prompt, *pair.candidate] == list(range(pair.prompt[0], pair.candidate[-1] + 1))
        assert len(pair.prompt) + len(pair.candidate) - 1 == min(window, length)


@pytest.mark.parametrize("name", ["gpt2", "llama2"])
@given(st.lists(st.sampled_from(WORDS), max_size=40).map(lambda words: "A" + "".join(words)))
def test_a_document_read_in_stretches_has_the_tokens_of_the_whole(name, text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tokenizer_module, "_STRETCH_CHARACTERS", 3)
        tokens = document_tokens(Tokenizer(made(name), (0,), 1, None, 4, 999), text, where="here")
    assert list(tokens) == [1, *made(name).encode(text).ids]


def test_a_document_that_the_tokenizer_cannot_take_is_refused():
    with pytest.raises(BadInput, match=r"here: .*lone surrogate"):
        document_tokens(Tokenizer(made("gpt2"), (0,), 1, None, 4, 999), "the \ud800", where="here")


@pytest.mark.parametrize(
    ("settings", "start"), [({}, 1), ({"bos_token": None, "eos_token": "<|end|>"}, 2), ({"bos_token": None}, 0)]
)
def test_a_text_starts_from_the_tokenizers_bos_or_else_its_eos(tmp_path, settings, start):
    with loaded(write_llama(tmp_path, settings=settings, config={"bos_token_id": 7})) as (model, _):
        assert from_the_start(model).prompt("", where="").token_ids == [start]


def test_a_document_is_the_sum_of_its_windows_however_they_are_batched(tmp_path, monkeypatch):
    monkeypatch.setattr("lmscore.texts.documents._BATCH_TOKENS", 40)
    with loaded(write_llama(tmp_path)) as (model, engine):
        documents = [document_tokens(from_the_start(model), text, where="") for text in ("é", "Once upon a time" * 5)]
        done = []
        found = score_documents(engine, documents, 16, done.append)
        alone = [[engine.score([pair], Meter())[0].total for pair in windows(each, 16)] for each in documents]
    assert [each.tokens for each in found] == [2, 80]
    assert [each.log_likelihood for each in found] == pytest.approx(list(map(math.fsum, alone)), abs=1e-3)
    assert sum(done) == pytest.approx(2)


@pytest.mark.parametrize("execution", EXECUTIONS)
def test_a_candidate_is_likeliest_just_when_greedy_decoding_writes_it(tmp_path, execution):
    with loaded(write_llama(tmp_path), execution=execution) as (_, engine):
        (greedy,) = engine.decode([[40, 50]], 3, None, Meter())
        one, two, three = greedy.token_ids
        pairs = [Pair([40, 50], each) for each in ([one], [one, two, three], [one, two, three + 1], [one + 1, two])]
        found = first_choices(engine, pairs, Meter())
        totals = list(map(math.fsum, engine.likelihoods(pairs, Meter())))
    assert [each.is_likeliest for each in found] == [True, True, False, False]
    assert [each.log_likelihood for each in found] == pytest.approx(totals, abs=1e-4)
    assert found[1].margin == pytest.approx(min(greedy.margins), abs=1e-4)
