"""A stand-in for the pinned tool, which we cannot ship: its command line, report and exit codes, with its own pin."""

import hashlib
from pathlib import Path

OUR_ENGINE = """
def evaluate(texts, labels, strata, groups, test, n_perm, alpha):
    from nullrunner.formats.settings_v1 import AuditSettings
    from nullrunner.stats import engine
    from nullrunner.items import labelled
    chosen = AuditSettings(pair_key="id" if test == "paired" else None, n_perm=n_perm, alpha=alpha)
    return engine.evaluate(labelled.Items(texts, labels, strata, groups), chosen)
"""

SCRIPTED = """
def evaluate(texts, labels, strata, groups, test, n_perm, alpha):
    planted = any(text.endswith("x") for text in texts)
    verdict = VERDICT
    cell = {"n": len(texts), "astar": 0.7, "adj_p": 0.01 if verdict == "DISQUALIFIED" else 0.5}
    if verdict == "NOT_SCORABLE":
        return {"verdict": verdict, "n": len(texts), "worst_cell": dict.fromkeys(cell)}
    worst, nulls = {"null": "length", "stratum": strata[0], **cell}, {"length": {"per_stratum": {strata[0]: cell}}}
    return {"verdict": verdict, "borderline": False, "n": len(texts), "worst_cell": worst, "nulls": nulls}
"""

MAIN = """
import argparse, hashlib, json, pathlib, sys

def amend(report):
    return report

{before}

def main(program):
    if sys.argv[1:] == ["--selftest"]:
        print("INDISTINGUISHABLE")
        sys.exit(2)
    parser = argparse.ArgumentParser()
    parser.add_argument("file")
    for key in ("text", "label", "stratum"):
        parser.add_argument(f"--{{key}}-key", required=True)
    parser.add_argument("--pair-key")
    parser.add_argument("--json", action="store_true", required=True)
    parser.add_argument("--explain", action="store_true")
    parser.add_argument("--n-perm", type=int, default=600)
    parser.add_argument("--alpha", type=float, default=0.05)
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    data = pathlib.Path(given.file).read_bytes()
    rows = [json.loads(line) for line in data.decode().splitlines()]
    columns = [[row[key] for row in rows] for key in (given.text_key, given.label_key, given.stratum_key)]
    groups = [row[given.pair_key] for row in rows] if given.pair_key else None
    report = evaluate(*columns, groups, test="paired" if groups else "pooled", n_perm=given.n_perm, alpha=given.alpha)
    report.update(
        tool="stand-in",
        battery_sha256=hashlib.sha256(data).hexdigest(),
        tool_sha256=hashlib.sha256(pathlib.Path(program).read_bytes()).hexdigest(),
        explain=columns[0][:3] if given.explain else None,
    )
    print(json.dumps(amend(report)))
    sys.exit(report["verdict"] != "PASS")

if __name__ == "__main__":
    main(__file__)
"""


def write_standin(folder, *, fast=True, before=""):
    """Returns the keywords that run it. `before` is source that runs first, and may define `amend(report)`.

    It answers with our own engine if `fast`, and otherwise with the plain twin.
    """
    engine = OUR_ENGINE if fast else Path(__file__).with_name("twin.py").read_text()
    programs = {
        "nulltest.py": (engine + MAIN.format(before=before)).encode(),
        "nulltest_paired.py": b"import nulltest\nnulltest.main(__file__)\n",
    }
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, source in programs.items():
        Path(folder, name).write_bytes(source)
    pins = [hashlib.sha256(source).hexdigest() for source in programs.values()]
    return {"tool": Path(folder, "nulltest.py"), "tool_sha256": pins[0], "paired_tool_sha256": pins[1]}


def write_scripted(folder, verdict="'DISQUALIFIED' if planted else 'PASS'", *, before=""):
    """A stand-in that answers at once. `verdict` is an expression, which may use `planted`, `texts` and `labels`."""
    return write_standin(folder, before=SCRIPTED.replace("VERDICT", verdict) + before)
