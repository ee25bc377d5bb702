"""Seeded imaginary contrasts whose truth is known, for the tests and for benchmarks/claim_rates.py."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from lmtrial.stats import measures
from lmtrial.stats.contrast import Contrast, PairedTerms, Term
from lmtrial.stats.corrected import corrected_parts
from lmtrial.stats.decision import Region
from lmtrial.stats.general import SumOfParts
from lmtrial.stats.planned import Design, Prospect
from lmtrial.stats.variation import measured_between_replicates, measured_set, with_labels

ALPHA = 0.05
UNIT = (0.0, 1.0)
PILOTS = 200


@dataclass(frozen=True)
class Scenario:
    name: str
    truth: float
    draw: Callable[[np.random.Generator], Contrast]
    these_questions: bool = False

    def __str__(self):
        return self.name

    def evidence(self, rng):
        contrast = self.draw(rng)
        return contrast.evidence_on_these_questions() if self.these_questions else contrast.sum_of_parts()

    def uncertain_parts(self, evidence):
        """Those that a plain t interval counts: the questions, and not the replicates."""
        return [part for part in evidence.parts if part.up or part.down]

    def limits(self, draws):
        """For each draw, the general interval and a plain t interval, as distances from the truth."""
        rng, found = np.random.default_rng(1), []
        for _ in range(draws):
            evidence = self.evidence(rng)
            questions = self.uncertain_parts(evidence)
            plain = math.sqrt(sum(part.variance for part in questions)), sum(part.degrees for part in questions)
            found.append((*evidence.interval(ALPHA), evidence.estimate, *plain))
        low, high, estimate, error, degrees = np.array(found).T
        half = stats.t.isf(ALPHA / 2, degrees) * error
        return np.array([low, high]) - self.truth, np.array([estimate - half, estimate + half]) - self.truth

    def planned(self):
        """The design as `plan` would take it from a pilot, averaged over many pilots so that it is the true one."""
        rng = np.random.default_rng(2)
        pilots = [self.draw(rng) for _ in range(PILOTS)]
        sets = []
        for drawn in zip(*(pilot.sets for pilot in pilots), strict=True):
            measured = [measured_set(each, pilots[0].bounds, len(each.terms[0].values)) for each in drawn]
            numbers = vars(measured[0]).keys() - {"labels"}
            means = {field: np.mean([vars(each)[field] for each in measured]) for field in numbers}
            sets.append(replace(measured[0], **means))
        replicated = {name: len(each.values) for own in pilots[0].sets for name, each in own.replicated().items()}
        return Design(
            sets,
            repeats=pilots[0].sets[0].terms[0].values.shape[1],
            replicates=min(replicated.values(), default=1),
            replicate_sets=len(replicated),
            between_replicates=np.mean([measured_between_replicates(pilot) for pilot in pilots]),
            these_questions=self.these_questions,
            bounded=pilots[0].bounds is not None,
        )

    def simulated_power(self, limits):
        """Of `greater` and of `less`, each with the margin at which the stated power is 80%."""
        prospect = Prospect.of([self.planned()], ALPHA)
        above = prospect.detectable(0.0, Region(0.0, math.inf), None)
        below = prospect.detectable(0.0, Region(-math.inf, 0.0), None)
        return np.mean(limits[0] > -above), np.mean(limits[1] < -below)


@dataclass(frozen=True, kw_only=True)
class Judged(Scenario):
    """`draw` gives what people would say. They label the first questions, and a judge marks all."""

    labels: int
    lenient: float  # how often the judge takes a wrong response for right
    harsh: float  # and a right one for wrong

    def evidence(self, rng):
        (people,) = self.draw(rng).sets
        errs = (
            rng.random(term.values.shape) < np.where(term.values, self.harsh, self.lenient) for term in people.terms
        )
        judge = PairedTerms(
            [Term(term.weight, abs(term.values - own)) for term, own in zip(people.terms, errs, strict=True)]
        )
        labels = people.values()
        labels[self.labels :] = np.nan
        return SumOfParts(corrected_parts(judge.values(), labels, 1.0))

    def planned(self):
        design, terms = super().planned(), self.draw(np.random.default_rng(0)).sets[0].terms
        (only,) = design.sets
        return replace(design, sets=[with_labels(only, self.labels / only.n, [term.weight for term in terms], 1, 1)])

    def uncertain_parts(self, evidence):
        return evidence.parts


def worst_error(limits):
    """How often the truth lies beyond the limit that misses it more often. The aim is 2.5%."""
    return max(np.mean(limits[0] > 0), np.mean(limits[1] < 0))


def column(values):
    return np.asarray(values, float)[:, None]


def answers(rng, chances, repeats=1):
    return (rng.random((len(chances), repeats)) < chances[:, None]).astype(float)


def pair(rng, n, gained, lost, weight=1.0):
    """Two cells, of which only the first is right with the chance `gained`, and only the second with `lost`."""
    kind, both = rng.random(n), rng.random(n) < 0.6
    first = np.where(kind < gained + lost, kind < gained, both)
    second = np.where(kind < gained + lost, kind >= gained, both)
    return [Term(weight, column(first)), Term(-weight, column(second))]


def repeats(shape, *, paired=False, k=None):
    """30 questions whose chances follow a beta distribution. A second model has 0.8 times each chance."""

    def draw(rng):
        chances = rng.beta(*shape, 30)
        cells = [answers(rng, chances, 16), *([answers(rng, 0.8 * chances, 16)] if paired else [])]
        cells = [column(measures.pass_at(k, cell)) for cell in cells] if k else cells
        return Contrast([PairedTerms([Term(sign, cell) for sign, cell in zip((1, -1), cells, strict=False)])], UNIT)

    mean = stats.beta(*shape).expect(lambda chance: 1 - (1 - chance) ** (k or 1))
    return mean * (0.2 if paired else 1), draw


def fixed_questions():
    chances = np.random.default_rng(0).beta(0.4, 0.8, 30)

    def draw(rng):
        terms = [Term(1, answers(rng, chances, 8)), Term(-1, answers(rng, 0.8 * chances, 8))]
        return Contrast([PairedTerms(terms)], UNIT)

    return 0.2 * chances.mean(), draw


def paired_differences(n, gained, lost):
    def draw(rng):
        return Contrast([PairedTerms(pair(rng, n, gained, lost) + pair(rng, n, lost, lost, -1.0))], UNIT)

    return gained - lost, draw


def clustered(sizes, accuracy):
    """Two questions in a cluster correlate by 0.2."""
    labels = np.repeat(np.arange(len(sizes)), sizes)

    def draw(rng):
        chances = rng.beta(4 * accuracy, 4 * (1 - accuracy), len(sizes))[labels]
        return Contrast([PairedTerms([Term(1, answers(rng, chances))], labels)], UNIT)

    return accuracy, draw


def flipping_clusters(share, noise):
    """Of 20 clusters of 50, a share is wholly right for the first model and wholly wrong for the second."""
    labels = np.repeat(np.arange(20), 50)

    def draw(rng):
        flipped = column(rng.random(20) < share)[labels]
        first, second = (term.values for term in pair(rng, 1000, noise / 2, noise / 2))
        terms = [Term(1, np.maximum(first, flipped)), Term(-1, second * (1 - flipped))]
        return Contrast([PairedTerms(terms, labels)], UNIT)

    return share, draw


def suite(sizes, gained, lost):
    def draw(rng):
        return Contrast([PairedTerms(pair(rng, n, gained, lost, 1 / len(sizes))) for n in sizes], UNIT)

    return gained - lost, draw


def weighted_accuracies(*cells):
    """Each is a weight, a number of questions and an accuracy, on questions of its own."""

    def draw(rng):
        terms = (Term(weight, answers(rng, np.full(n, accuracy))) for weight, n, accuracy in cells)
        return Contrast([PairedTerms([term]) for term in terms], UNIT)

    return sum(weight * accuracy for weight, _, accuracy in cells), draw


def subsets(rng):
    return Contrast([PairedTerms(pair(rng, 60, 0.2, 0.05)), PairedTerms(pair(rng, 300, 0.06, 0.04, -1.0))], UNIT)


def replicates(count, spread, sizes=(500,), *, signs=(1, -1), shared=False, fixed=False, k=1, cluster=1, collapse=0.0):
    """Each replicate moves every question's chance by its own level. The first side is 5 points better.

    `shared` has one set of prompts on both sides, and `fixed` a single model on the second.
    """

    def draw(rng):
        levels = np.clip(rng.normal(0, spread, (len(signs), count)), -0.2, 0.2)
        levels[0] += 0.05 - 0.25 * (rng.random(count) < collapse)
        sets = []
        for n in sizes:
            chances, terms = np.repeat(rng.uniform(0.3, 0.7, n // cluster), cluster), []
            for side, sign in enumerate(signs):
                weight, name = sign / len(sizes), "prompts" if shared else f"seeds {side}"
                own = chances + np.repeat(rng.uniform(-0.05, 0.05, n // cluster), cluster)
                if fixed and side:
                    terms.append(Term(weight, answers(rng, own, k)))
                    continue
                for number, level in enumerate(levels[side]):
                    terms.append(Term(weight / count, answers(rng, own + level, k), (name, number)))
            sets.append(PairedTerms(terms, np.arange(n) // cluster if cluster > 1 else None))
        return Contrast(sets, UNIT)

    return 0.05 - 0.25 * collapse, draw


def unbounded(n, sigma, spikes=0.0):
    """A log-normal score. A spike adds 50."""

    def draw(rng):
        values = rng.lognormal(0, sigma, n) + 50 * (rng.random(n) < spikes)
        return Contrast([PairedTerms([Term(1, column(values))])], None)

    return math.exp(sigma**2 / 2) + 50 * spikes, draw


def lengths(rng):
    """Four responses to each of 100 questions, a tenth of which reach the cap of 2,048 tokens."""
    values = np.where(rng.random((100, 1)) < 0.1, 2048, rng.uniform(50, 450, (100, 4)))
    return Contrast([PairedTerms([Term(1, values)])], (0, 2048))


def bits_per_byte(n, sigma, *, paired=False, seeds=0):
    """Documents of log-normal sizes, of which the longer take fewer bits a byte."""

    def draw(rng):
        z = rng.normal(size=n)
        sizes, rates = 2000 * np.exp(sigma * z), rng.gamma(25, 1 / 25, n) - 0.05 * z

        def cell(gain):
            return column(sizes * (rates + gain + rng.normal(0, 0.02, n)))

        if seeds:
            terms = [
                Term(sign / seeds, cell(rng.normal(gain, 0.005)), (f"seeds {sign}", number))
                for sign, gain in ((1, -0.01), (-1, 0.0))
                for number in range(seeds)
            ]
        else:
            terms = [Term(1, cell(-0.01)), Term(-1, cell(0.0))] if paired else [Term(1, cell(0.0))]
        return Contrast([PairedTerms(terms, sizes=sizes)], None)

    return -0.01 if paired or seeds else 1 - 0.05 * sigma, draw


SOUND = [
    Scenario("30 questions, 16 repeats", *repeats((0.5, 0.5))),
    Scenario("30 hard questions, 16 repeats", *repeats((0.1, 2))),
    Scenario("30 questions, 16 repeats, two models", *repeats((0.3, 1), paired=True)),
    Scenario("pass@8 of 16, on 30 questions", *repeats((1, 1), k=8)),
    Scenario("These 30 questions, 8 repeats, two models", *fixed_questions(), these_questions=True),
    Scenario("Tokens, 100 questions", 0.1 * 2048 + 0.9 * 250, lengths),
    Scenario("A paired difference of differences, n = 300", *paired_differences(300, 0.15, 0.1)),
    Scenario("A paired difference of differences, rare discordance", *paired_differences(300, 0.015, 0.001)),
    Scenario("20 equal clusters", *clustered([25] * 20, 0.6)),
    Scenario("30 unequal clusters, accuracy 70%", *clustered([40, 10, 10, 10, 10] * 6, 0.7)),
    Scenario("20 clusters of 50, of which 5% flip", *flipping_clusters(0.05, 0.0)),
    Scenario("A suite of 30, 200 and 1,000 questions, two models", *suite((30, 200, 1000), 0.12, 0.08)),
    Scenario("That suite, with rare discordance", *suite((30, 200, 1000), 0.03, 0.002)),
    Scenario("A suite of 20 tasks of 15 questions, accuracy 90%", *weighted_accuracies(*[(1 / 20, 15, 0.9)] * 20)),
    Scenario("Flips on a suite of three, 1% of 300 each", *weighted_accuracies(*[(1 / 3, 300, 0.01)] * 3)),
    Scenario("Independent questions, 100 against 1,000", *weighted_accuracies((1, 100, 0.9), (-1, 1000, 0.8))),
    Scenario("A difference of differences over two subsets", 0.13, subsets),
    Scenario("3 seeds a side", *replicates(3, 0.03)),
    Scenario("3 seeds a side that do not differ", *replicates(3, 0.0)),
    Scenario("5 seeds against one model", *replicates(5, 0.03, fixed=True)),
    Scenario("5 prompts, on both sides", *replicates(5, 0.03, shared=True)),
    Scenario("3 seeds a side, on a suite", *replicates(3, 0.02, (50, 200, 400))),
    Scenario("5 seeds a side, 30 questions, 8 repeats", *replicates(5, 0.03, (30,), k=8)),
    Scenario("4 seeds a side, 25 clusters", *replicates(4, 0.03, cluster=20)),
    Scenario("Four sets of 3 seeds", *replicates(3, 0.03, signs=(1, -1, -1, 1))),
    Scenario("No bounds, n = 200", *unbounded(200, 1.0)),
    Scenario("Bits per byte, 200 documents", *bits_per_byte(200, 1.0)),
    Scenario("Bits per byte, 200 documents, two models", *bits_per_byte(200, 1.0, paired=True)),
    Scenario("Bits per byte, 200 documents, 3 seeds a side", *bits_per_byte(200, 1.0, seeds=3)),
]
JUDGED = [
    Judged(
        "A judge that errs on 15%, 100 labels of 1,000",
        *weighted_accuracies((1, 1000, 0.6)),
        labels=100,
        lenient=0.15,
        harsh=0.15,
    ),
    Judged("That judge, 300 labels, two models", *suite((1000,), 0.12, 0.08), labels=300, lenient=0.15, harsh=0.15),
    Judged(
        "A judge that errs on 2%, 50 labels, accuracy 90%",
        *weighted_accuracies((1, 1000, 0.9)),
        labels=50,
        lenient=0.2,
        harsh=0.0,
    ),
    Judged(
        "A judge that errs on 30%, 100 labels",
        *weighted_accuracies((1, 1000, 0.6)),
        labels=100,
        lenient=0.45,
        harsh=0.2,
    ),
]
FAILING = [
    Scenario("One prompt in ten collapses, 5 prompts", *replicates(5, 0.003, (2000,), shared=True, collapse=0.1)),
    Scenario("30 unequal clusters, accuracy 90%", *clustered([40, 10, 10, 10, 10] * 6, 0.9)),
    Scenario("5% of 20 clusters flip, amid other discordance", *flipping_clusters(0.05, 0.1)),
    Scenario("No bounds, n = 200, one score in 200 a spike", *unbounded(200, 0.5, 0.005)),
    Scenario("Bits per byte, 20 very unequal documents", *bits_per_byte(20, 2.5)),
]
