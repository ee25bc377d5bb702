"""How long the report of a whole paper takes to open and to search, in Chromium and in Firefox.

The trial has 6 models on 8 tasks. One task has 30 questions with 16 repeats of 30,000 characters, and the others have
1,000 questions each. The answers are invented and imported, and their words are drawn at random, which packs worse
than prose. The trial is made in FOLDER unless it is there already.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[1]
sys.path += [str(ROOT / "tests" / "support"), str(ROOT)]

from packages.lmtrial.tests.browsers import Chromium, firefox  # noqa: E402
from packages.lmtrial.tests.papers import NEEDLE, paper_trial  # noqa: E402

ROUNDS = 5


def seconds_of(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def one_round(reader, page):
    """A page is open once its first questions are listed. Its own clock began when the browser asked for it."""
    return {
        "opens": reader.open(page).run("() => performance.now()") / 1000,
        "lists the repeats": seconds_of(reader.choose, "#task", "aime"),
        "searches them": seconds_of(reader.choose, "#search", NEEDLE),
    }


def print_times(name, reader, page):
    rounds = [one_round(reader, page) for _ in range(ROUNDS)]
    for step in rounds[0]:
        times = [each[step] for each in rounds]
        print(f"{name:9}{step:18}{statistics.median(times):5.2f} s, at most {max(times):.2f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    folder = parser.parse_args().folder.resolve()
    page = folder / "report.html"
    if not page.exists():
        title = "Six models on eight tasks, with invented answers"
        paper_trial(folder, title=title, count=1000, problems=30, repeats=16, length=30_000)
    print(f"The page has {page.stat().st_size / 1e6:.1f} MB. Times are medians of {ROUNDS}.")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):

        def open_page(path):
            for context in browser.contexts:
                context.close()
            tab = browser.new_page(viewport={"width": 1280, "height": 900})
            tab.goto(path.as_uri())
            return tab

        print_times("Chromium", Chromium(open_page), page)
    with tempfile.TemporaryDirectory() as profile, firefox(shutil.which("firefox-esr"), Path(profile)) as reader:
        print_times("Firefox", reader, page)
    print(f"The load average is {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores.")


if __name__ == "__main__":
    main()
