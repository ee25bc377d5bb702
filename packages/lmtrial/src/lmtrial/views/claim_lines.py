"""A claim in the terminal: what it states, its power, and what was found. A claim comes as the commands return it."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import msgspec

from lmtrial.core.result import Decided
from lmtrial.core.scores import Scale
from lmtrial.core.terms import MINUS
from lmtrial.views import units, wording

Value: TypeAlias = Mapping[str, Any]

_ASSUMED = {
    "pilot": "scores vary as they did in run {pilot}",
    "disagree": "the two differ on {disagree:.0%} of questions",
    "at_bounds": "each score is the lowest or the highest there is (`question_sd` can say otherwise)",
    "half_is_noise": "half of a question's variance is noise that averages out",
    "replicate_sd": "replicates differ by a hundredth of the scale (`replicate_sd` can say otherwise)",
    "each_member": "the members are independent, and each has that difference",
    "cluster_correlation": "a correlation of {correlation:g} within a cluster",
    "cue_ignored": "the model ignores the cue",
    "few_clusters": "enough clusters, and these are few, so the figure is rough",
}


def stated(claim: Value) -> str:
    scale, measure = Scale(**claim["scale"]), claim["measure"]
    of, over = (f"({side})" if MINUS in str(side) else side for side in (claim["of"], claim["over"]))
    if not isinstance(over, str):
        over = f"{over:.1%}" if scale.is_share else f"{over:g}"
    relation = {"greater": "above ", "less": "below ", "equivalent": "within ±"}[claim["test"]]
    figure, asides = f"{of} minus {over}", []
    if measure == "flips":
        between = f"between {of} and {over}" if isinstance(claim["over"], str) else f"in {figure}"
        figure = f"the share of flips {between}"
    elif measure not in ("accuracy", "score"):
        asides.append("surface-controlled" if measure == "surface_controlled" else f"in {measure}")
    if claim["every"]:
        asides.append("for every member")
    if claim["scope"] == "these_questions":
        asides.append("on these questions alone")
    margin = f"{units.factor(scale) * claim['margin']:g}{units.unit_of(scale)}"
    return f"{', '.join([figure, *asides])}{',' if asides else ''} is {relation}{margin}"


def decided(claim: Value) -> Iterator[str]:
    found = msgspec.convert({name: claim[name] for name in Decided.__struct_fields__}, Decided)
    if found.verdict is None:
        yield " ".join([f"It claimed that {stated(claim)}.", *([wording.finding(found)] if found.lacks else [])])
        return
    estimate, interval = (text.replace("−", "-") for text in wording.difference(found))
    level = 100 * (1 - found.alpha / found.m)
    where = f" for the weakest, {found.weakest}" if found.weakest else ""
    limits = f"{level:.4g}% interval {interval}" if interval else "no interval, since no score differs from another"
    yield f"Claimed: {stated(claim)}. Found{where}: {estimate} ({limits}), p = {found.p:.2g}."
    yield from wording.of_the_judge(found)
    if found.drawn or found.scope == "these_questions" or found.independent_sets > 1:
        yield wording.coverage(found)


def power_lines(claim: Value) -> Iterator[str]:
    scale = Scale(**claim["scale"])

    def size(difference: float) -> str:
        text = units.signed(difference, scale, units.usual_digits(scale, difference)).replace("−", "-")
        is_width = claim["test"] == "equivalent" and difference != claim["expect"]
        return (text.removeprefix("+") if is_width else text) + units.unit_of(scale)

    yield f"n = {claim['n']:,}, as one of {claim['m']} claims." if claim["m"] > 1 else f"n = {claim['n']:,}."
    if "no_variances" in claim["assumptions"]:
        keys = "`question_sd` and `replicate_sd`" if claim["drawn"] else "`question_sd`"
        yield f"Its power depends on how much these scores vary: state {keys}, or run a pilot on other questions."
        return
    replicates = "seeds" if claim["drawn"] == "models" else "prompts"
    if claim["power"] is not None:
        ways = [f"n = {claim['needed_n']:,}"] if claim["needed_n"] else []
        ways += [f"{claim['needed_replicates']:,} {replicates} in each set"] if claim["needed_replicates"] else []
        needs = f" 80% needs {', or '.join(ways)}." if ways else ""
        yield f"Power is {claim['power']:.0%} if the difference is {size(claim['expect'])}.{needs}"
    least = "narrowest margin shown" if claim["test"] == "equivalent" else "least difference found"
    if claim["detectable"] is None:
        few = f"{replicates} and questions" if claim["drawn"] else "questions"
        yield f"These {few} are too few to reach 80% power, however large the effect."
    else:
        yield f"The {least} with 80% power is {size(claim['detectable'])}."
    if best := claim["helps_most"]:
        names = {"questions": "questions", "repeats": "repeats", "replicates": replicates}
        doubled = (
            f"{size(value)} with twice the {names[growth]}"
            for growth, value in claim["detectable_if_doubled"].items()
            if value is not None
        )
        yield f"More {names[best]} help most: it would be {', and '.join(doubled)}."
    if (other := claim["other_scope"]) and other["detectable"] is not None:
        power = "" if other["power"] is None else f", and power {other['power']:.0%}"
        reach = "say nothing of other questions" if other["scope"] == "these_questions" else "cover other questions too"
        scope = f'scope = "{other["scope"]}"'
        yield f"With {scope} it would be {size(other['detectable'])}{power}, and the claim would {reach}."
    if assumed := [_ASSUMED[code].format(**claim) for code in claim["assumptions"] if code in _ASSUMED]:
        yield f"This assumes {'; '.join(assumed)}."
