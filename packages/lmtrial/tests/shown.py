"""A finished trial with all that a report can show, whose every text is one that some output could mistake for code."""

import base64
import html
import json
import re
import zlib

import lmtrial

from .trials import LETTERED, SUMS, Scripted, quiz_rows, write_rows, write_trial

HTML = '</script><img src=x onerror="alert(1)">&amp;'
TEX = r"[50%] $x_1^2$ #&~ {a}\input{b} | *c* -- 中é"
BIDI = "abc\u202edef"
TITLE, WHY = f"Title {HTML} {TEX} {BIDI}", f"Why {HTML} {TEX} {BIDI}"
CATEGORIES = [HTML, TEX, BIDI, "=1+1"]
SECRET = "hushhush"
COUNT = 48
QUIZ = {
    "file": "quiz.jsonl",
    "prompt": LETTERED,
    "choice": " {{ letter }}",
    "controls": ["surface", "choices_only", "rotated"],
}


def rows():
    """The right answer is the longest in every second one. The last has no key, and is dropped."""
    made = quiz_rows(COUNT + 1)
    for number, row in enumerate(made):
        row |= {"id": f"q{number}", "category": CATEGORIES[number % 4]}
        row["choices"][(row["answer"] + number % 2 * (1 + number % 3)) % 4] += " and so on"
    made[0]["question"] = f"=1+1 number 0 {HTML} {BIDI}"
    made[1]["choices"][3] = "both A and B"
    made[-1]["answer"] = None
    return made


def knows(number):
    return number % 6 != 0


def engine():
    """`big` knows five questions in six, and `small` always says A."""
    quiz = rows()

    def score(model, prompt, choice):
        asked = re.search(r"number (\d+)", prompt)
        if model == "small" or not asked:
            return -1 if choice == " A" else -9
        row = quiz[int(asked[1])]
        wanted = row["choices"][(row["answer"] + (not knows(int(asked[1])))) % 4]
        return -1 if f"\n{choice.strip()}. {wanted}\n" in prompt else -9

    def reply(model, prompt):
        number = int(re.search(r"is (\d+)", prompt)[1])
        if SECRET in prompt:
            return f"{SECRET} {number + 1}"
        return "on and " * 40 if model == "small" else "=1+1" if number == 0 else f"<b>{number + 1}"

    return Scripted(score, reply)


def finished_trial(folder):
    """A pilot, a lock, a run, and then an amendment that changes one claim and withdraws another."""
    write_rows(folder / "quiz.jsonl", rows())
    write_rows(folder / "secret.jsonl", [{"question": f"{SECRET} is {n}", "answer": f"{n + 1}"} for n in range(10)])
    sums = SUMS | {"max_tokens": 24}
    tasks = {"quiz": QUIZ, "sums": sums, "secret": sums | {"file": "secret.jsonl", "private": True}}
    claims = {
        "wins": {"of": "big/quiz", "over": "small/quiz"},
        "alike": {"of": "small/quiz", "over": "chance", "test": "equivalent", "margin": 0.02},
        "moved": {"of": "big/quiz", "over": 0.99},
    }
    write_trial(folder, models=["small"], tasks={"sums": sums | {"max_tokens": 5}})
    engine().run(folder)
    write_trial(folder, title=TITLE, tasks=tasks, claims=claims | {"gone": {"of": "small/quiz", "over": 0.9}})
    lmtrial.lock(folder, seen="We ran a pilot.")
    engine().run(folder)
    write_trial(folder, title=TITLE, tasks=tasks, claims=claims | {"moved": {"of": "big/quiz", "over": 0.5}})
    lmtrial.amend(folder, why=WHY)
    engine().run(folder)
    return folder


def text_of(markup):
    bare = re.sub(r"(?s)<(script|style)\b.*?</\1>|<[^>]*>", " ", markup.decode().replace("<wbr>", ""))
    return " ".join(html.unescape(bare).split())


def tasks_on(markup):
    """What a page holds for its script: each task, with the rows of each of its layers."""
    tasks = [
        json.loads(each) for each in re.findall(rb'<script type="application/json" class="task">(.*?)</script>', markup)
    ]
    for task in tasks:
        for name, blocks in task.pop("layers").items():
            task[name] = [row for _, block in blocks for row in json.loads(zlib.decompress(base64.b64decode(block)))]
    return tasks
