import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import write_llama

import lmscore
from lmscore.engine.calls import Sampled
from lmscore.models.stopping import stop_finder, stop_finders, stop_place
from lmscore.models.tokenizer import Tokenizer

from .helpers import EXECUTIONS
from .test_seams import made

PARTS = st.sampled_from([" the", " cat", "s", " ", "\n", "Q:", "é", "猫", "😀", "<|end|>"])
STOPS = st.lists(
    st.sampled_from(["\nQ:", "e c", " ", "猫", "😀猫", "é\n", "ats", " cat", "<|end"]), min_size=1, max_size=2
)


@pytest.mark.parametrize("name", ["gpt2", "llama2"])
@given(st.lists(PARTS, min_size=1, max_size=16).map("".join), STOPS)
def test_the_finder_stops_at_the_first_token_after_which_the_text_holds_a_stop(name, text, stop):
    tokenizer, tokens = Tokenizer(made(name), (0,), None, None, 99, 999), made(name).encode(text).ids
    holds_stop, starts = stop_finder(tokenizer, stop), [tokens[: at + 1] for at in range(len(tokens))]
    expected = next((start for start in starts if any(each in tokenizer.text(start) for each in stop)), None)
    assert next(filter(holds_stop, starts), None) == expected


def test_a_response_ends_before_the_earliest_stop():
    tokenizer, tokens = Tokenizer(made("gpt2"), (0,), None, None, 99, 999), made("gpt2").encode("the cat.\nQ:").ids
    assert tokenizer.response(Sampled(tuple(tokens), (), "stop"), ["Q:", ".\n", "dog"]) == "the cat"


@pytest.mark.parametrize("execution", EXECUTIONS)
def test_decoding_really_stops_at_a_string_of_several_tokens(tmp_path, execution):
    model = lmscore.load(write_llama(tmp_path), execution=execution)
    (free,) = model.decode(["Once"], max_new=40)
    stop = next(free.text[at : at + 2] for at in range(3, 30) if free.text[at : at + 2].isascii())
    (cut,) = model.decode(["Once"], max_new=40, stop=stop)
    assert (cut.text, cut.stop_reason) == (free.text[: free.text.index(stop)], "stop")
    assert cut.token_ids == free.token_ids[: len(cut.token_ids)] != free.token_ids


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("one\n\ntwo\nQ:", None),
        ("one\n\n</t>\n\n", None),
        ("one\n\n</t>\n\ntwo\n\nthree", "one\n\n</t>\n\ntwo"),
        ("one</t>\nQ: next", "one</t>"),
    ],
)
def test_stop_strings_wait_for_the_end_of_the_thinking_and_the_blank_line_after_it(text, kept):
    stop, tokens = ["\n\n", "\nQ:"], made("gpt2").encode(text).ids
    assert stop_place(text, stop, "</t>") == (None if kept is None else len(kept))
    holds_stop = stop_finder(Tokenizer(made("gpt2"), (0,), None, None, 99, 999), stop, "</t>")
    assert any(holds_stop(tokens[: at + 1]) for at in range(len(tokens))) == (kept is not None)


@given(st.lists(PARTS, min_size=1, max_size=16).map("".join), STOPS, st.sampled_from(["<|end|>", "Q:", "s ", "猫"]))
def test_with_think_end_only_a_stop_after_that_text_counts(text, stop, end):
    tokenizer, tokens = Tokenizer(made("gpt2"), (0,), None, None, 99, 999), made("gpt2").encode(text).ids
    holds_stop, starts = stop_finders(tokenizer, stop, end)(), [tokens[: at + 1] for at in range(len(tokens))]
    stopped = (start for start in starts if stop_place(tokenizer.text(start), stop, end) is not None)
    assert next(filter(holds_stop, starts), None) == next(stopped, None)
