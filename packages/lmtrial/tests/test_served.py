"""Served models, against a stand-in on loopback."""

import importlib.metadata
import json
import sys
import threading
import time
import traceback

import pytest

import lmtrial
from custody import BadInput, CheckFailed, RunFailed

from .standin import Raw, completion, right, standing_in
from .trials import QUIZ, SUMS, rows_of, write_trial

KEY = "sk-a/made+up-key-0123456789"
CLAIMS = {"good": {"of": "far/sums", "over": 0.5}}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("TRIAL_KEY", KEY)
    with standing_in() as running:
        yield running


@pytest.fixture
def trial(tmp_path, server):
    def write(task=SUMS, **keys):
        model = {"url": server.url, "name": "adder", "retries": 0, "concurrency": 1, **keys}
        return write_trial(tmp_path / "trial", models={"far": model}, tasks={"sums": task}, claims=CLAIMS)

    return write


def failing_at(number, raw):
    return lambda request: raw if request.number == number else right(request)


def stored_text(folder):
    files = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    return files.decode(errors="replace")


def test_a_served_claim_is_registered_and_only_a_run_or_a_replay_reaches_the_server(trial, server):
    folder = trial()
    assert lmtrial.plan(folder)["cells"]["far/sums"]["first_prompt"] == "Q: What is 0 plus 1?\nA:"
    lmtrial.lock(folder)
    assert server.requests == []
    result = lmtrial.run(folder)
    first, cell, claim = server.requests[0], result["cells"]["far/sums"], result["claims"]["good"]
    assert first.path == "/v1/completions"
    settings = {"model": "adder", "temperature": 0, "max_tokens": 6, "stop": ["\n"]}
    assert first.body == {"prompt": "Q: What is 0 plus 1?\nA:", **settings}
    assert (cell["right"], cell["source"], claim["status"], claim["sources"]) == (
        12,
        "served",
        "registered",
        ["served"],
    )
    assert (cell["about"]["model"], cell["about"]["system_fingerprint"]) == (["served-1"], ["build-7"])
    assert (lmtrial.verify(folder)["notes"], server.asked) == ([], list(range(12)))
    with standing_in() as other:
        other.reply = lambda request: completion(request, "0") if request.number < 3 else right(request)
        again = lmtrial.verify(folder, replay=True, moved={server.url: other.url})["replay"]["far/sums"]
    assert (again["rows"], again["differing"], len(server.requests)) == (12, 3, 12)


def test_a_run_records_the_client_where_it_is_installed_and_a_local_trial_needs_none(trial, tmp_path, monkeypatch):
    def libraries(folder):
        lmtrial.run(folder)
        return json.loads((folder / "runs/0001.json").read_text())["libraries"]

    assert libraries(trial())["openai"] == importlib.metadata.version("openai")
    monkeypatch.setitem(sys.modules, "openai", None)
    assert "openai" not in libraries(write_trial(tmp_path / "local"))


def test_chat_sends_turns_and_each_kind_of_reply_is_counted_as_such(trial, server):
    odd = {
        1: {"text": None},
        2: {"text": None, "refusal": "I will not say 3"},
        3: {"text": "4", "reason": "content_filter"},
        4: {"text": "5", "reason": "length"},
        5: {"text": "6\nQ: 99", "reason": "length"},
        6: {"text": "7", "reason": "tool_calls"},
    }
    server.reply = lambda asked: completion(asked, **odd[asked.number]) if asked.number in odd else right(asked)
    folder = trial(SUMS | {"system": "Add."}, chat=True, template_variables={"enable_thinking": False})
    counts = lmtrial.run(folder)["cells"]["far/sums"]["counts"]
    assert counts == {"right": 8, "wrong": 0, "unparsed": 3, "cut_off": 1, "empty": 1, "refused": 1, "filtered": 1}
    first, rows = server.requests[0], rows_of(folder)["far/sums"]
    assert (first.path, first.body["chat_template_kwargs"]) == ("/v1/chat/completions", {"enable_thinking": False})
    assert [turn["role"] for turn in first.body["messages"]] == ["system", "user"]
    assert [(row.response, row.finish, row.reason) for row in rows[5:7]] == [
        ("6", "stop", "length"),
        ("7", "unknown", "tool_calls"),
    ]


def test_the_client_waits_as_a_429_asks_and_tries_a_500_again(trial, server):
    times, faults = [], [Raw(500, headers={"Retry-After": "0.01"}), Raw(429, headers={"Retry-After": "0.7"})]
    server.reply = lambda request: times.append(time.monotonic()) or (faults.pop() if faults else right(request))
    assert lmtrial.run(trial(retries=2))["cells"]["far/sums"]["right"] == 12
    assert server.asked[:4] == [0, 0, 0, 1]
    assert times[1] - times[0] >= 0.7  # unasked, it would wait at most 0.5 s


FAULTS = {
    "429": (Raw(429, "slow down"), "lower `concurrency`"),
    "500": (Raw(500, f"bad header: Bearer {KEY}"), r"500: bad header: Bearer \[key\]"),
    "escaped key": (Raw(400, json.dumps(KEY).replace("/", "\\/")), r'400: "\[key\]"'),
    "401": (Raw(401, f"wrong key {KEY[:20]}***"), "does not accept the key in TRIAL_KEY"),
    "redirect": (Raw(307, headers={"Location": "/elsewhere"}), "never followed"),
    "cut-off body": (Raw(200, '{"choices": [{"text": " 6', missing=40), "broke off"),
    "cut-off JSON": (Raw(200, '{"choices": [{"text": " 6'), "no whole completion"),
    "no choices": (Raw(200, json.dumps({"error": KEY})), "no whole completion"),
    "no text": (Raw(200, '{"choices": [{"finish_reason": "stop"}]}'), "no `text`"),
    "nothing said": (Raw(200, '{"choices": [{"text": null}]}'), "neither a text nor"),
    "aborted": (Raw(200, '{"choices": [{"text": " 6", "finish_reason": "abort"}]}'), "'abort'"),
}


@pytest.mark.parametrize(("raw", "message"), FAULTS.values(), ids=FAULTS)
def test_a_failed_request_stops_the_run_and_shows_no_key(trial, server, raw, message):
    folder, server.reply = trial(key_env="TRIAL_KEY"), failing_at(1, raw)
    with pytest.raises(RunFailed, match=message) as failure:
        lmtrial.run(folder)
    assert KEY[:20] not in "".join(traceback.format_exception(failure.value)) + stored_text(folder)
    assert (server.asked, (folder / "parts").exists()) == ([0, 1], False)


def test_a_time_out_is_no_answer(trial, server):
    server.reply = lambda request: server.ended.wait() and right(request)
    with pytest.raises(RunFailed, match=r"no reply in 0\.1 s"):
        lmtrial.run(trial(timeout=0.1))


@pytest.mark.parametrize("private", [False, True])
def test_a_run_goes_on_from_its_journal_even_past_a_torn_line(trial, server, private):
    folder = trial(SUMS | {"private": private}, part_size=4)
    for stops_at in (6, 7):
        server.reply = failing_at(stops_at, Raw(500))
        with pytest.raises(RunFailed):
            lmtrial.run(folder)
        (journal,) = folder.glob("**/journal/*")
        assert journal.parent.parent == (folder / "private" if private else folder)
        if stops_at == 6:
            journal.write_bytes(journal.read_bytes()[:-9])
    server.reply = right
    assert lmtrial.run(folder)["cells"]["far/sums"]["right"] == 12
    assert server.asked == [*range(7), 5, 6, 7, *range(7, 12)]
    assert (list(folder.glob("**/journal")), lmtrial.verify(folder)["notes"]) == ([], [])
    assert lmtrial.verify(folder, replay=True)["replay"]["far/sums"]["differing"] == 0


def test_as_many_requests_are_in_flight_as_allowed_and_a_failure_keeps_the_others(trial, server):
    together, failed = threading.Barrier(3, timeout=20), threading.Event()

    def reply(request):
        together.wait()
        if request.number == 0:
            threading.Timer(0.5, failed.set).start()
            return Raw(500)
        return failed.wait() and right(request)

    folder, server.reply = trial(concurrency=3), reply
    with pytest.raises(RunFailed):
        lmtrial.run(folder)
    assert sorted(server.asked) == [0, 1, 2]
    server.reply = right
    lmtrial.run(folder)
    assert sorted(server.asked) == [0, *range(12)]
    assert [row.response for row in rows_of(folder)["far/sums"]] == [f" {n + 1}" for n in range(12)]


@pytest.mark.parametrize("changes_at", [2, 4], ids=["within a part", "after a sealed part"])
def test_a_change_of_the_models_name_is_refused_also_across_a_resume(trial, server, changes_at):
    folder = trial(part_size=4)
    server.reply = lambda request: right(request, model="served-1" if request.number < changes_at else "served-2")
    for _ in range(2):
        with pytest.raises(CheckFailed, match="'served-1', and now calls it 'served-2'"):
            lmtrial.run(folder)
    server.reply = right
    assert lmtrial.run(folder)["cells"]["far/sums"]["about"]["model"] == ["served-1"]


def test_the_key_comes_only_from_key_env_and_is_kept_out_of_replies(trial, server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: ambient")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/ambient")
    with pytest.raises(BadInput, match="UNSET_KEY, which is not set"):
        lmtrial.run(folder := trial(key_env="UNSET_KEY"))
    assert not (folder / "runs").exists()
    lmtrial.run(trial())
    server.reply = lambda request: completion(request, f"You sent {KEY}", model=KEY)
    result = lmtrial.run(trial(key_env="TRIAL_KEY", name="echo"))
    assert [server.requests[at].headers.get("authorization") for at in (0, -1)] == [None, f"Bearer {KEY}"]
    assert "ambient" not in str(server.requests)
    assert KEY not in f"{result} {rows_of(folder)} {stored_text(folder)}"


def test_how_a_server_is_asked_changes_no_cell_and_no_status(trial, server):
    lmtrial.lock(folder := trial())
    lmtrial.run(folder)
    lmtrial.amend(trial(concurrency=8, key_env="TRIAL_KEY", timeout=5, retries=1), why="Faster.")
    assert (lmtrial.run(folder)["claims"]["good"]["status"], len(server.requests)) == ("registered", 12)


def test_a_pilot_under_another_url_counts(trial, server):
    lmtrial.run(trial(url=f"{server.url}/pilot"))
    assert lmtrial.plan(trial(name="another"))["claims"]["good"]["seen_in"] == []
    assert lmtrial.plan(trial())["claims"]["good"]["seen_in"] == [1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"url": "http://me:secret@127.0.0.1/v1"}, "no user, password or query"),
        ({"url": "http://127.0.0.1/v1?key=secret"}, "no user, password or query"),
        ({"url": "127.0.0.1:8000/v1"}, "a whole address"),
        ({"url": "http://127.0.0.1:port/v1"}, "a whole address"),
        ({"url": "http://127.0.0.1/v1/chat/completions"}, "should end before"),
        ({"key_env": "sk-secret"}, "never the key itself"),
        ({"dtype": "float16"}, "no effect on a model with `url`"),
        ({"task": QUIZ, "chat": True}, 'only for plain text.*answer = "letter"'),
    ],
)
def test_plan_refuses(trial, keys, message):
    with pytest.raises(BadInput, match=message) as refusal:
        lmtrial.plan(trial(**keys))
    assert "secret" not in str(refusal.value)
