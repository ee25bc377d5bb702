"""Which of lm-eval's tasks `lmtrial init --task` takes, judged by their definitions alone. No data is read."""

import argparse
from collections import Counter, defaultdict

from lmtrial.harness.admission import Refused, admit
from lmtrial.harness.catalogue import Catalogue
from lmtrial.harness.library import installed_version, running_lm_eval, tasks_folder


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    folders = defaultdict(Counter)  # by outcome, the tasks in each of lm-eval's folders
    with running_lm_eval():
        catalogue = Catalogue()
        for name in catalogue.task_names:
            definition, outcome = catalogue.find(name), "taken"
            try:
                admit(definition)
            except Refused as refusal:
                outcome = f"refused ({refusal.cause})"
            folders[outcome][definition.sources[0].relative_to(tasks_folder()).parts[0]] += 1
    total, every = len(catalogue.task_names), set().union(*folders.values())
    print(f"lm-eval {installed_version()}: {total:,} tasks in {len(every)} folders")
    for outcome, counts in sorted(folders.items(), key=lambda pair: -pair[1].total()):
        largest = ", ".join(f"{folder} {count:,}" for folder, count in counts.most_common(4))
        print(f"{outcome:20}{counts.total():7,}{counts.total() / total:7.1%}  in {len(counts)} folders: {largest}")


if __name__ == "__main__":
    main()
