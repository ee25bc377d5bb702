"""What particular servers do, against mocks of the replies that their makers document."""

import json
import math
import re
import time
import tomllib

import pytest

import lmtrial
from custody import BadInput, CheckFailed, RunFailed
from lmtrial.views.cautions import cautions
from lmtrial.views.methods import methods

from .standin import Raw, Request, completion, right, standing_in
from .trials import LETTERED, QUIZ, SUMS, findings_of, quiz_rows, rows_of, sum_rows, write_rows, write_trial


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with standing_in() as running:
        yield running


@pytest.fixture
def trial(tmp_path, server):
    def write(task=SUMS, **keys):
        model = {"url": server.url, "name": "adder", "retries": 0, "concurrency": 1, **keys}
        return write_trial(tmp_path / "trial", models={"far": model}, tasks={"task": task})

    return write


def error(status, **fields):
    return Raw(status, json.dumps({"error": fields}))


def with_fields(raw, **fields):
    return Raw(raw.status, json.dumps(json.loads(raw.body) | fields))


def at(replies, usual=right):
    return lambda request: replies[request.number] if request.number in replies else usual(request)


def said(folder):
    return " ".join(cautions(findings_of(folder)))


def reasoning_model(request):
    for field, message in {
        "max_tokens": "Unsupported parameter: 'max_tokens' is not supported with this model. Use "
        "'max_completion_tokens' instead.",
        "temperature": "Unsupported value: 'temperature' does not support 0 with this model.",
        "stop": "Unsupported parameter: 'stop' is not supported with this model.",
    }.items():
        if field in request.body:
            return error(400, message=message, type="invalid_request_error", param=field)
    return completion(request, f"{request.number + 1}\nQ: 99")


def test_a_reasoning_model_runs_with_the_request_that_the_refusal_advises_and_the_lock_pins_it(trial, server):
    server.reply = reasoning_model
    with pytest.raises(RunFailed, match="For a reasoning model") as refusal:
        lmtrial.run(trial(chat=True))
    request = tomllib.loads(re.search(r"request = \{.*\}", str(refusal.value))[0])["request"]
    with pytest.raises(RunFailed, match='Add "temperature" to'):
        lmtrial.run(trial(chat=True, request={"rename": request["rename"]}))
    lmtrial.lock(folder := trial(chat=True, request=request | {"add": {"reasoning_effort": "low"}}))
    warnings = []
    assert lmtrial.run(folder, notify=warnings.append)["cells"]["far/task"]["right"] == 12
    sent = {name: value for name, value in server.requests[-1].body.items() if name != "messages"}
    assert sent == {"model": "adder", "max_completion_tokens": 6, "reasoning_effort": "low"}
    assert "samples at a temperature of its own" in warnings[0]
    assert "left temperature and top_p to the server" in methods(findings_of(folder))

    trial(chat=True, request=request | {"add": {"reasoning_effort": "high"}})
    with pytest.raises(CheckFailed):
        lmtrial.run(folder)
    lmtrial.amend(folder, why="More effort.")
    lmtrial.run(folder)
    assert [each.body.get("reasoning_effort") for each in server.requests].count("high") == 12


@pytest.mark.parametrize(
    ("request_table", "message"),
    [
        ({"reasoning_effort": "low"}, "takes `add`, `rename` and `omit`"),
        ({"add": {"temperature": 1}}, "Set the task's `temperature`"),
        ({"add": {"messages": []}}, "may not set messages"),
        ({"add": {"min_p": math.nan}}, "JSON cannot"),
        ({"omit": ["prompt"]}, "takes only these fields"),
        ({"rename": {"max_tokens": "temperature"}}, "name of another field"),
        ({"rename": {"stop": "halt"}, "omit": ["stop"]}, "both renames"),
        ({"rename": {"stop": "halt"}, "add": {"halt": []}}, "which this task sets too"),
    ],
)
def test_a_request_table_cannot_change_what_the_trial_says_is_asked(trial, request_table, message):
    with pytest.raises(BadInput, match=message):
        lmtrial.plan(trial(request=request_table))


def test_each_repeat_is_sent_the_sampling_keys_and_a_seed_that_more_repeats_keep(trial, server):
    sampled = SUMS | {"temperature": 0.6, "top_k": 20, "sample": 3}
    lmtrial.run(trial(sampled | {"repeats": 2}))
    lmtrial.run(trial(sampled | {"repeats": 3}))
    sent = {(each.body["temperature"], each.body["top_k"], each.body["top_p"]) for each in server.requests}
    seeds = [(each.number, each.body["seed"]) for each in server.requests]
    assert (sent, len({seed for _, seed in seeds[6:]})) == ({(0.6, 20, 1)}, 9)
    assert set(seeds[:6]) < set(seeds[6:])
    assert max(seed for _, seed in seeds) < 2**31


@pytest.mark.parametrize("are_copies", [True, False])
def test_repeats_that_a_server_does_not_draw_afresh_are_told(trial, server, are_copies):
    if not are_copies:
        server.reply = at({1: completion(Request("", {}, {}), " 2")}, lambda it: completion(it, str(it.body["seed"])))
    warnings = []
    lmtrial.run(folder := trial(SUMS | {"temperature": 0.6, "repeats": 2}), notify=warnings.append)
    assert ["the same text in all 2 repeats" in text for text in (said(folder), " ".join(warnings))] == [are_copies] * 2


@pytest.mark.parametrize(
    ("task", "added", "words"),
    [
        ({"temperature": 1}, {}, "put top_k = 0, min_p = 0 in"),
        ({"temperature": 1, "top_k": 20}, {}, "put min_p = 0 in"),
        ({"temperature": 1}, {"top_k": 0, "min_p": 0}, None),
        ({}, {}, None),
    ],
)
def test_the_cuts_that_llama_cpp_adds_to_a_sampled_task_are_told(trial, server, task, added, words):
    server.reply = lambda request: Raw(200, right(request).body, {"Server": "llama.cpp"})
    lmtrial.run(folder := trial(SUMS | task | {"sample": 2}, request={"add": added}))
    assert words in said(folder) if words else "llama.cpp" not in said(folder)


def test_a_cap_that_the_server_ignores_under_its_new_name_is_told(trial, server):
    server.reply = lambda request: with_fields(right(request), usage={"prompt_tokens": 11, "completion_tokens": 7})
    lmtrial.run(folder := trial(request={"rename": {"max_tokens": "max_tokenz"}}))
    assert "that cap did not hold" in said(folder)
    assert {(row.prompt_tokens, row.tokens) for row in rows_of(folder)["far/task"]} == {(11, 7)}


@pytest.mark.parametrize("part_size", [1, 12])
def test_a_moderated_prompt_or_half_a_character_is_filtered_and_the_run_goes_on(trial, server, part_size):
    azure = error(400, code="content_filter", param="prompt", innererror={"code": "ResponsibleAIPolicyViolation"})
    openrouter = error(403, code=403, message="Flagged", metadata={"reasons": ["violence"], "flagged_input": "What"})
    openai = error(400, code="invalid_prompt", message="flagged as potentially violating our usage policy")
    llama = error(500, code=500, message="Failed to parse input at pos 0: It is \ufffd", type="server_error")
    half = Raw(
        200, '{"model": "served-1", "choices": [{"message": {"content": "\\ud83d 8"}, "finish_reason": "stop"}]}'
    )
    server.reply = at({0: azure, 3: openrouter, 5: openai, 7: half, 9: llama})
    cell = lmtrial.run(folder := trial(chat=True, part_size=part_size, retries=2))["cells"]["far/task"]
    assert (cell["right"], cell["counts"]["filtered"], server.asked) == (7, 5, list(range(12)))
    assert [(row.response, row.reason) for row in rows_of(folder)["far/task"] if row.finish == "filtered"] == [
        ("", "content_filter"),
        ("", "moderation"),
        ("", "invalid_prompt"),
        ("\N{REPLACEMENT CHARACTER} 8", "lone_surrogate"),
        ("", "broken_character"),
    ]
    assert "stopped by a content filter on 5 of 12" in said(folder)
    assert lmtrial.verify(folder)["ok"]


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (error(403, code=403, message="Key limit exceeded"), "wants a key"),
        (error(400, code="context_length_exceeded", param="messages", message="Too long"), "Too long"),
        (error(400, code="invalid_prompt", message="Invalid prompt: repetitive patterns"), "repetitive"),
    ],
)
def test_no_other_error_is_taken_for_a_filter(trial, server, raw, message):
    server.reply = at({2: raw})
    with pytest.raises(RunFailed, match=message):
        lmtrial.run(trial())


def cutting(context):
    """A server that cuts as Ollama does, but does not give its name. A token is two characters."""

    def reply(request):
        turns = [turn["content"] for turn in request.body.get("messages", ())] or [request.body["prompt"]]
        while turns[1:] and sum(map(len, turns)) // 2 > context:
            turns.pop(0)
        usage = {"prompt_tokens": min(sum(map(len, turns)) // 2, context), "completion_tokens": 1}
        return with_fields(right(request), usage=usage)

    return reply


@pytest.mark.parametrize("chat", [False, True])
def test_a_prompt_that_loses_a_tenth_stops_the_run_and_none_of_its_replies_is_kept(trial, server, tmp_path, chat):
    rows = [row | {"question": "So. " * 120 + row["question"]} for row in sum_rows(16)]
    write_rows(tmp_path / "trial/sums.jsonl", rows)
    folder, server.reply = trial(SUMS | {"shots": 4}, chat=chat), cutting(1200)
    with pytest.raises(RunFailed, match=r"cut its prompt short.*OLLAMA_CONTEXT_LENGTH"):
        lmtrial.run(folder)
    assert list(folder.glob("journal/*")) == []
    server.reply, server.requests = cutting(1400), []
    assert lmtrial.run(folder)["cells"]["far/task"]["right"] == 12
    assert len(server.requests) == 12 + 2
    assert min(row.prompt_tokens for row in rows_of(folder)["far/task"]) > 1200


def test_a_short_prompt_is_checked_where_its_count_is_odd_and_a_count_of_uncached_tokens_is_no_cut(trial, server):
    folder, server.reply = trial(SUMS | {"preamble": "a " * 200}), cutting(64)
    with pytest.raises(RunFailed, match="cut its prompt short"):
        lmtrial.run(folder)

    def cached(request):
        return with_fields(right(request), usage={"prompt_tokens": 9 if request.body["prompt"][0] == "a" else 220})

    server.reply = cached
    assert lmtrial.run(folder)["cells"]["far/task"]["right"] == 12


def test_two_providers_in_one_part_are_recorded_and_warned_of(trial, server):
    server.reply = lambda request: with_fields(right(request), provider="Near" if request.number % 5 else "Far, Inc.")
    cell = lmtrial.run(folder := trial())["cells"]["far/task"]
    assert cell["about"]["provider"] == ["Far, Inc.", "Near"]
    assert "did not report one provider throughout" in said(folder)


BROKEN_OFF = {
    "error under 200": (error(200, code=502, message="Provider is down"), "with an error.*Provider is down"),
    "error in the choice": (
        Raw(200, json.dumps({"choices": [{"text": " 3", "error": {"code": 502, "message": "Lost it"}}]})),
        "Lost it",
    ),
    "interrupted": (
        Raw(200, json.dumps({"choices": [{"text": " 3", "finish_reason": "server_interrupted"}]})),
        "server_interrupted",
    ),
}


@pytest.mark.parametrize(("raw", "message"), BROKEN_OFF.values(), ids=BROKEN_OFF)
def test_a_reply_that_was_broken_off_is_tried_again_and_its_message_is_kept(trial, server, monkeypatch, raw, message):
    monkeypatch.setattr("lmtrial.sources.server._FIRST_WAIT", 0.001)
    server.reply = at({2: raw})
    with pytest.raises(RunFailed, match=message):
        lmtrial.run(folder := trial(retries=2))
    assert server.asked == [0, 1, 2, 2, 2]
    faults = [raw]
    server.reply = lambda request: faults.pop() if faults else right(request)
    assert lmtrial.run(folder)["cells"]["far/task"]["right"] == 12


def test_a_list_of_chunks_is_read_without_its_thinking_and_a_repetition_is_cut_off(trial, server):
    def reply(request):
        thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Maybe 99"}]}
        chunks = [{"type": "text", "text": "It is "}, {"type": "text", "text": str(request.number + 1)}, thinking]
        return completion(request, chunks, "repetition" if request.number == 4 else "stop")

    server.reply = reply
    counts = lmtrial.run(folder := trial(chat=True))["cells"]["far/task"]["counts"]
    row = rows_of(folder)["far/task"][4]
    assert (counts["right"], counts["cut_off"], row.response, row.reason) == (11, 1, "It is 5", "repetition")


def test_four_stop_strings_are_sent_and_the_fifth_cuts_too(trial, server):
    server.reply = lambda request: completion(request, f"{request.number + 1} END 99", "length")
    cell = lmtrial.run(trial(SUMS | {"stop": ["a", "b", "c", "d", "END"]}))["cells"]["far/task"]
    assert (cell["right"], server.requests[0].body["stop"]) == (12, ["a", "b", "c", "d"])


def test_a_spent_quota_is_not_tried_again_and_waiting_is_not_advised(trial, server):
    server.reply = lambda request: error(429, code="insufficient_quota", message="You exceeded your current quota")
    with pytest.raises(RunFailed, match="waiting will not help") as failure:
        lmtrial.run(trial(retries=4))
    assert (server.asked, "Wait," in str(failure.value)) == ([0], False)


def test_timeout_bounds_a_reply_that_drips(trial, server):
    """Each byte comes in time, and the last would come after two minutes."""
    server.reply = lambda request: Raw(200, " " * 6000 + right(request).body, drip=0.02)
    start = time.monotonic()
    with pytest.raises(RunFailed, match=r"no reply in 0\.3 s, or no whole one"):
        lmtrial.run(trial(timeout=0.3))
    assert time.monotonic() - start < 60


def words_of(text):
    """A token is a word with the spaces before it, or one other character."""
    return re.findall(r" *[a-zA-Z]+|.", text, re.DOTALL)


def value_of(before, token):
    return -1 - sum(map(ord, "".join(before[-3:]) + token)) % 97 / 10


def likelihood(prompt, option):
    tokens = words_of(prompt + option)
    return sum(value_of(tokens[:at], tokens[at]) for at in range(len(words_of(prompt)), len(tokens)))


def echoing(*, shown=str, names_ids=False, value=value_of):
    """As SGLang replies, or with `names_ids` as vLLM does. `shown` gives the text of a token."""

    def number(token):
        return int.from_bytes(token.encode())

    def reply(request):
        tokens = words_of(request.body["prompt"])
        values = [None, *(value(tokens[:at], tokens[at]) for at in range(1, len(tokens)))]
        logprobs = {"tokens": [*map(shown, tokens), " so"], "token_logprobs": [*values, -0.5]}
        choice = {"text": "", "logprobs": logprobs | {"text_offset": [-1] * (len(tokens) + 1)}}
        if names_ids and request.body.get("echo"):
            choice["prompt_logprobs"] = [
                each and {str(number(token)): {"logprob": each, "decoded_token": token}}
                for token, each in zip(tokens, values, strict=True)
            ]
        elif names_ids:
            top = {f"token_id:{number(f' {each}')}": value(tokens, f" {each}") for each in "ABCD"}
            choice["logprobs"] = {"tokens": [" so"], "token_logprobs": [-0.5], "top_logprobs": [top]}
        usage = {"prompt_tokens": len(tokens), "completion_tokens": 1}
        return Raw(200, json.dumps({"model": "served-1", "choices": [choice], "usage": usage}))

    return reply


def assert_scored_as_the_server_would(folder):
    lmtrial.plan(folder, prompts=(table := folder.parent / "prompts.jsonl"))
    for asked, row in zip(map(json.loads, table.read_text().splitlines()), rows_of(folder)["far/task"], strict=True):
        assert row.log_likelihoods == pytest.approx([likelihood(asked["prompt"], each) for each in asked["choices"]])
        assert row.tokens == [len(words_of(each)) for each in asked["choices"]]


@pytest.mark.parametrize(("shown", "requests"), [(str, 4), (str.strip, 5)], ids=["whole tokens", "no spaces shown"])
def test_a_choice_task_is_scored_by_echo_and_goes_on_from_its_journal(trial, server, tmp_path, shown, requests):
    write_rows(tmp_path / "trial/quiz.jsonl", quiz_rows(6))
    folder, usual = trial(QUIZ), echoing(shown=shown)
    server.reply = lambda request: Raw(500) if "number 3" in request.body["prompt"] else usual(request)
    with pytest.raises(RunFailed):
        lmtrial.run(folder)
    server.reply = usual
    lmtrial.run(folder)
    assert len(server.requests) == 6 * requests + 1
    assert_scored_as_the_server_would(folder)
    assert lmtrial.verify(folder, replay=True)["replay"]["far/task"]["differing"] == 0


@pytest.mark.parametrize(("names_ids", "requests"), [(True, 1), (False, 4)], ids=["vLLM", "SGLang"])
def test_letters_take_one_request_a_question_where_the_server_names_its_tokens(trial, server, names_ids, requests):
    server.reply = echoing(names_ids=names_ids)
    lmtrial.run(folder := trial(QUIZ | {"prompt": LETTERED, "choice": " {{ letter }}"}))
    assert len(server.requests) == 4 + 24 * requests
    assert_scored_as_the_server_would(folder)


def cut_short(request):
    request.body["prompt"] = request.body["prompt"][-8:]
    return with_fields(echoing()(request), usage={"prompt_tokens": 30, "completion_tokens": 1})


UNSCORABLE = {
    "no echo": (QUIZ, lambda request: completion(request, " so"), BadInput, 'set answer = "letter"'),
    "a part of the prompt": (QUIZ, cut_short, BadInput, "does not give the log-probabilities"),
    "the clamp": (QUIZ, echoing(value=lambda *_: -9999.0), RunFailed, "stands for minus infinity"),
    "logits": (QUIZ, echoing(value=lambda *_: 3.5), RunFailed, "no log-likelihood"),
    "across the boundary": (
        QUIZ | {"prompt": "{{ question }} A: ", "choice": "{{ text }}"},
        echoing(),
        BadInput,
        "spans the boundary.*ends in a space",
    ),
}


@pytest.mark.parametrize(("task", "reply", "kind", "message"), UNSCORABLE.values(), ids=UNSCORABLE)
def test_what_is_no_likelihood_of_the_option_is_refused(trial, server, task, reply, kind, message):
    server.reply = reply
    with pytest.raises(kind, match=message):
        lmtrial.run(folder := trial(task))
    assert not (folder / "parts").exists()
