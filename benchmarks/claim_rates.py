"""How often false claims are supported, how often controlled intervals hold the truth, and stated power.

    uv run python benchmarks/claim_rates.py [--draws 2000]

Every figure is from seeded imaginary trials (draws.py and designs.py in packages/lmtrial/tests), at alpha 0.05. In the
first three tables, questions in a cluster correlate by 0.2, and two models differ on 20% of the questions.
"""

import argparse
import runpy
from pathlib import Path
from types import SimpleNamespace

TESTS = Path(__file__).parents[1] / "packages/lmtrial/tests"
TRIALS, DESIGNS = (SimpleNamespace(**runpy.run_path(str(TESTS / name))) for name in ("draws.py", "designs.py"))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(title, *columns):
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--draws", type=int, default=TRIALS.DRAWS, help="trials for each figure")
    draws = parser.parse_args().draws

    heading("False claims supported (the rule aims at 2.5%)", "Design", "greater", "less", "equivalent", "Any of five")
    for world in TRIALS.PLAIN + TRIALS.CLUSTERED:
        row(world, *(f"{rate:.1%}" for rate in TRIALS.false_support(world, draws).values()))

    heading("Surface-controlled 95% intervals", "Design", "Hold the truth", "Mean estimate", "Truth")
    for world in TRIALS.CONTROLLED + TRIALS.FOLLOWING:
        row(world, *(f"{figure:.1%}" for figure in TRIALS.coverage(world, draws)))

    heading("Power, stated / simulated", "Design", "greater", "less, of five claims", "equivalent")
    for world in TRIALS.PLAIN + TRIALS.CLUSTERED + TRIALS.CONTROLLED:
        claims = TRIALS.claims_of_middling_power(world)
        pairs = [TRIALS.stated_and_simulated_power(world, *claim, draws) for claim in claims]
        row(world, *(f"{stated:.1%} / {simulated:.1%}" for stated, simulated in pairs))

    for title, scenarios in [
        ("The general interval", DESIGNS.SOUND),
        ("A judge that labels correct", DESIGNS.JUDGED),
        ("Where it is known to fail", DESIGNS.FAILING),
    ]:
        columns = ["Worst one-sided error", "With plain t", "Simulated power where 80% is stated: greater", "less"]
        heading(f"{title} (it aims at 2.5%)", "Design", *columns)
        for scenario in scenarios:
            general, plain = scenario.limits(draws)
            errors = map(DESIGNS.worst_error, (general, plain))
            row(scenario, *(f"{figure:.1%}" for figure in (*errors, *scenario.simulated_power(general))))


if __name__ == "__main__":
    main()
