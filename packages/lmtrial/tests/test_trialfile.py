"""A mistake in `trial.toml` is refused by name, with all the others at once."""

import pytest

import lmtrial
from custody import BadInput
from custody.kit import PASS_CAPITALISED, Advice, Setting
from lmtrial.tasks import entries
from lmtrial.tasks.refusals import as_keys

from .trials import BIG_WINS, QUIZ, SUMS, write_trial


def claim(**keys):
    return {"claims": {"c": BIG_WINS | keys}}


def quiz(**keys):
    return {"tasks": {"quiz": QUIZ | keys}}


@pytest.mark.parametrize(
    ("trial", "words"),
    [
        ({"alhpa": 0.1}, "the key `alhpa` is unknown. The nearest known one is `alpha`."),
        (quiz(shot=5), "[tasks.quiz]: the key `shot` is unknown. The nearest known one is `shots`."),
        (quiz(metric="acc"), "It takes 'total', 'per_character', 'per_token'."),
        (quiz(shots="5"), "Expected `int`, got `str` - at `shots`"),
        (quiz(stop=["."]), "`stop` is for a generation task"),
        (quiz(sample=25), "set `sample` to 24 or less"),
        (quiz(shots=30), "only 0 questions are left"),
        (quiz(file="none.csv"), "there is no table at"),
        (quiz(choice=" yes"), "must all differ"),
        (quiz(cluster="{{ answer }}"), "clusters"),
        ({"tasks": {"sums": SUMS | {"controls": ["surface"]}}}, "`controls` is for a choice task"),
        ({"tasks": {"sums": SUMS | {"answer": {"regex": "a"}}}}, "needs one group"),
        ({"tasks": {"sums": SUMS | {"answer": {"regexp": "(a)"}}}}, "The nearest known one is `regex`."),
        ({"tasks": {"sums": SUMS | {"max_tokens": 1024}}}, "`max_tokens` is 1,024"),
        ({"tasks": {"sums": SUMS}, **claim(of="big/sums", over="chance")}, "no chance level"),
        ({"models": {"m": {"id": "a/b", "path": "c"}}}, "exactly one of"),
        ({"models": {"m": {"id": "../models"}}}, "write path = '../models'"),
        ({"models": {"m": {"path": "c", "revision": "d"}}}, "`revision` has no effect"),
        ({"models": {"a/b": {"id": "a/b"}}}, "a name has up to 120"),
        (claim(over="smal/quiz"), "the nearest is 'small/quiz'"),
        ({"tasks": {"sums": SUMS | {"answer": {"regex": "(a)", "match": "lst"}}}}, "It takes 'first', 'last'."),
        (claim(over="0.5"), "a number takes no quotes"),
        (claim(over=50), "five points are 0.05"),
        (claim(over="surface/quiz"), 'needs "surface" among the `controls` of [tasks.quiz]'),
        (claim(test="equivalent"), "needs a `margin` above 0"),
        (claim(expect=0.5), "set disagree to at least 0.5"),
        ({**quiz(controls=["surface"]), **claim(of="surface/quiz")}, "may only be a claim's `over`"),
        ({"tasks": {"quiz": QUIZ, "few": QUIZ | {"sample": 5}}, **claim(over="big/few")}, "not on the same questions"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_mistake_is_named(tmp_path, trial, words):
    with pytest.raises(BadInput) as refusal:
        lmtrial.plan(write_trial(tmp_path / "trial", **trial))
    assert words in str(refusal.value)


def test_plan_gives_every_refusal_at_once_and_writes_nothing(tmp_path, cli):
    tasks = {"quiz": QUIZ | {"prompt": "{{ query }}"}, "sums": SUMS | {"max_tokens": 2000}}
    folder = write_trial(tmp_path / "trial", tasks=tasks, alfa=1, **claim(of="bag/quiz"))
    (folder.parent / "models/big.pt").unlink()
    before = sorted(folder.iterdir())
    for command in ("plan", "lock", "run"):
        refusal = cli("lmtrial", command, folder)
        assert refusal.code == 2
        assert all(
            place in refusal.err
            for place in ("`alfa`", "[claims.c]: ", "[tasks.quiz]: ", "[models.big]: ", "small/sums: ")
        )
    assert sorted(folder.iterdir()) == before


def test_plan_gives_each_claims_power_and_warns_below_80_percent(tmp_path, cli):
    claims = {"weak": BIG_WINS | {"expect": 0.05}, "strong": {"of": "big/quiz", "over": "chance", "expect": 0.6}}
    shown = cli("lmtrial", "plan", write_trial(tmp_path / "trial", claims=claims))
    assert "n = 24, as one of 2 claims." in shown.out
    assert "Power is 100% if the difference is +60.0 points." in shown.out
    assert shown.err.startswith("warning: [claims.weak]: its power is ")
    assert "strong" not in shown.err


def test_a_file_saved_on_windows_gives_the_same_prompts(tmp_path):
    folder = write_trial(tmp_path / "trial")
    path = folder / "trial.toml"
    path.write_text(path.read_text().replace('"Q: {{ question }}\\nA:"', '"""\nQ: {{ question }}\nA:"""'))
    clean = lmtrial.plan(folder)["cells"]
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert lmtrial.lock(folder)["cells"] == clean
    assert lmtrial.run(folder)["sha256"] == lmtrial.verify(folder)["sha256"]


def test_past_the_limit_a_task_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(entries, "MAX_ROWS", 23)
    with pytest.raises(BadInput, match="more than 23 rows"):
        lmtrial.plan(write_trial(tmp_path / "trial"))


@pytest.mark.parametrize("keys", [{}, {"header": False}])
def test_the_limit_is_named_before_the_columns_are_looked_for(tmp_path, monkeypatch, keys):
    monkeypatch.setattr(entries, "MAX_ROWS", 23)
    folder = write_trial(tmp_path / "trial", tasks={"quiz": QUIZ | {"file": "long.csv", "key": "absent", **keys}})
    (folder / "long.csv").write_text("question,A,B,answer\n" + "Which?,this,that,A\n" * 24)
    with pytest.raises(BadInput, match="more than 23 rows, the limit for a task"):
        lmtrial.plan(folder)


@pytest.mark.parametrize(
    ("parts", "flags", "keys"),
    [
        ((PASS_CAPITALISED, " ", Setting("chat", False)), "Pass --no-chat", "Set `chat = false`"),
        ((Setting("options", ("2", "a,b")),), "--options 2,a,b", '`options = ["2", "a,b"]`'),
        ((Advice("or ", Setting("key", "the gold")),), "or --key 'the gold'", 'or `key = "the gold"`'),
        ((Setting("model", placeholder="DIR"),), "--model DIR", "`path`"),
        ((Setting("template-var", "think=false"),), "--template-var think=false", "`template_variables.think = false`"),
    ],
)
def test_settings_in_advice_are_flags_or_keys(parts, flags, keys):
    assert (Advice(*parts), as_keys(Advice(*parts))) == (flags, keys)


def test_a_users_own_text_in_a_refusal_is_not_taken_for_a_flag(tmp_path):
    folder = write_trial(tmp_path / "trial", tasks={"quiz": QUIZ | {"file": "odd.csv"}})
    (folder / "odd.csv").write_text("question,pass --key x\nWhich?,this\n")
    with pytest.raises(BadInput, match=r"'pass --key x'.* with `options`"):
        lmtrial.plan(folder)
