"""The cue test in plain Python, one permutation at a time: slow, obvious, and sharing no code with the package."""

import math
import random
import re
from bisect import bisect_left
from collections import Counter
from fractions import Fraction

SEED = 20260724


def lexicality(text):
    padded = " " + text.lower() + " "
    return {padded[i : i + n] for n in (3, 4, 5) for i in range(len(padded) - n + 1)}


def words(text):
    found = re.findall(r"\w+", text.lower())
    return set(found) | {found[i] + " " + found[i + 1] for i in range(len(found) - 1)}


def shape(text):
    features = {min(len(text) // 4, 12)}
    for run in re.findall(r"[A-Z]{2,}|\d+|[^\w\s]", text):
        features.add(("digit" if run.isdigit() else "upper" if run.isupper() else "other", min(len(run), 4)))
    return features


def initial(text, which):
    found = re.findall(r"\w+", text)
    return ALPHABET.get(found[which][0].lower(), 0) if found else 0


ALPHABET = {letter: number for number, letter in enumerate("abcdefghijklmnopqrstuvwxyz", 1)}
FITTED = ("lexicality", "words", "shape")
PROBES = {
    "lexicality": lexicality,
    "words": words,
    "length": lambda text: len(text) + 0.001 * len(text.split()),
    "shape": shape,
    "alpha_first": lambda text: initial(text, 0),
    "alpha_last": lambda text: initial(text, -1),
}


def grouped_by(keys):
    found = {}
    for index, key in enumerate(keys):
        found.setdefault(key, []).append(index)
    return found


def held_out_scores(features, labels, folds):
    scores = [0.0] * len(labels)
    for fold in range(5):
        sizes, counts = [0, 0], [Counter(), Counter()]
        for own, label, home in zip(features, labels, folds, strict=True):
            if home != fold:
                sizes[label] += 1
                counts[label].update(own)
        for index, own in enumerate(features):
            if folds[index] == fold and 0 not in sizes:
                score = 0.0
                for feature in own:
                    c0, c1 = counts[0].get(feature, 0), counts[1].get(feature, 0)
                    if c0 + c1 >= 2:
                        score += math.log((c1 + 0.5) / (sizes[1] + 1)) - math.log((c0 + 0.5) / (sizes[0] + 1))
                scores[index] = math.floor(score * 1e9 + 0.5) / 1e9
    return scores


def astar(inside, scores, labels, folds):
    n1 = sum(labels[i] for i in inside)
    n0, spanned = len(inside) - n1, {folds[i] for i in inside}
    if not n1 or not n0 or len(spanned) < 2 or len({(folds[i], scores[i]) for i in inside}) == len(spanned):
        return None
    places = grouped_by(sorted(scores[i] for i in inside))
    rank_sum = sum((places[scores[i]][0] + places[scores[i]][-1]) / 2 + 1 for i in inside if labels[i])
    a = (rank_sum - n1 * (n1 + 1) / 2) / (n1 * n0)
    return max(a, 1.0 - a)


def astar_pair(pairs, scores, labels):
    ordered = [(scores[b], scores[a]) if labels[a] else (scores[a], scores[b]) for a, b in pairs]
    if all(zero == one for zero, one in ordered):
        return None
    w = sum(1.0 if one > zero else 0.5 if one == zero else 0.0 for zero, one in ordered) / len(pairs)
    return max(w, 1.0 - w)


def accuracy(groups, labels, pick):
    earned = Fraction(0)
    for group in groups:
        picked = pick(group)
        earned += sum(Fraction(1, len(picked)) for i in picked if labels[i] == 0)
    return earned / len(groups)


def lowest(values):
    return lambda group: [i for i in group if values[i] == min(values[j] for j in group)]


class Twin:
    """Features are prepared once; each permutation refits everything."""

    def __init__(self, texts, labels, strata, groups=None, positions=None, test="pooled"):
        if test == "paired":
            kept = [i for g in grouped_by(groups).values() if sorted(labels[j] for j in g) == [0, 1] for i in g]
            texts, labels, strata, groups = ([column[i] for i in kept] for column in (texts, labels, strata, groups))
        self.texts, self.labels, self.positions, self.test = texts, labels, positions, test
        self.strata = dict(sorted(grouped_by(strata).items()))
        self.units = list(grouped_by(range(len(texts)) if test == "pooled" else groups).values())
        order = list(range(len(self.units)))
        random.Random(SEED).shuffle(order)
        self.folds = [0] * len(texts)
        for position, unit in enumerate(order):
            for index in self.units[unit]:
                self.folds[index] = position % 5
        self.values = {name: [probe(text) for text in texts] for name, probe in PROBES.items()}
        self.members = self.strata
        if test == "paired":
            self.members = {name: [p for p in self.units if strata[p[0]] == name] for name in self.strata}
            if len(self.members) > 1:
                self.members = dict(sorted({**self.members, "_all": self.units}.items()))
        self.has_rules = test == "grouped" and all([labels[i] for i in g].count(0) == 1 for g in self.units)

    def permute(self, rng):
        labels = list(self.labels)
        for inside in self.strata.values() if self.test == "pooled" else self.units:
            own = [self.labels[i] for i in inside]
            if self.test != "paired":
                rng.shuffle(own)
            elif rng.random() < 0.5:
                own.reverse()
            for index, label in zip(inside, own, strict=True):
                labels[index] = label
        return labels

    def statistics(self, labels):
        """Each cell's A*, and each choice rule's accuracy."""
        scores = {
            name: held_out_scores(values, labels, self.folds) if name in FITTED else values
            for name, values in self.values.items()
        }
        cells = {
            (name, stratum): astar_pair(inside, scores[name], labels)
            if self.test == "paired"
            else astar(inside, scores[name], labels, self.folds)
            for name in PROBES
            for stratum, inside in self.members.items()
        }
        rules = self.rules(scores) if self.has_rules else {}
        return cells, {name: accuracy(self.units, labels, pick) for name, pick in rules.items()}

    def rules(self, scores):
        vocabulary, shared = [set(re.findall(r"\w+", text.lower())) for text in self.texts], {}
        for group in self.units:
            for i in group:
                shared[i] = -sum(any(word in vocabulary[j] for j in group if j != i) for word in vocabulary[i])
        rules = {
            "longest": lowest([-len(text) for text in self.texts]),
            "shortest": lowest([len(text) for text in self.texts]),
            "most shared words": lowest(shared),
        }
        for position in set(self.positions or ()):
            rules[f"position {position}"] = lambda group, at=position: [i for i in group if self.positions[i] == at]
        return rules | {f"lowest {name} score": lowest(scores[name]) for name in FITTED}


def min_p(observed, permuted):
    """{name: (raw p, adjusted p, threshold)}, from one dict of statistics for each permutation."""
    columns = {name: sorted(row[name] for row in permuted if row[name] is not None) for name in observed}

    def p(name, value, extra):
        column = columns[name]
        return (len(column) - bisect_left(column, value) + extra) / (len(column) + 1)

    least = [
        min((p(name, row[name], observed[name] >= row[name]) for name in observed if row[name] is not None), default=1)
        for row in permuted
    ]
    found = {}
    for name, column in columns.items():
        raw = p(name, observed[name], 1)
        threshold = column[round(0.95 * (len(column) - 1))] if column else None
        found[name] = raw, (sum(q <= raw for q in least) + 1) / (len(permuted) + 1), threshold
    return found


def evaluate(texts, labels, strata, groups=None, positions=None, test="pooled", n_perm=600, alpha=0.05):
    twin = Twin(texts, labels, strata, groups, positions, test)
    cells, rules = twin.statistics(twin.labels)
    family = {name: value for name, value in cells.items() if value is not None}
    if test == "grouped" and not any(len({labels[i] for i in group}) == 2 for group in twin.units):
        family, rules = {}, {}
    b, b_rules = (max(n_perm, 100 * math.ceil(2.0 * (len(each) + 1) / alpha / 100.0)) for each in (family, rules))
    b = b if family else 0
    rng = random.Random(SEED)
    permuted = [twin.statistics(twin.permute(rng)) for _ in range(max(b, b_rules) if rules else b)]
    found = min_p(family, [row[0] for row in permuted[:b]])
    n, a = ("n_pairs", "astar_pair") if test == "paired" else ("n", "astar")
    report = {"n": len(twin.texts), "family_size": len(family), "n_perm": b, "alpha": alpha}
    report["nulls"] = {name: {"per_stratum": {}} for name in PROBES}
    for (name, stratum), (raw, adjusted, threshold) in found.items():
        report["nulls"][name]["per_stratum"][stratum] = {
            n: len(twin.members[stratum]),
            a: round(family[name, stratum], 3),
            "threshold": threshold and round(threshold, 3),
            "raw_p": round(raw, 4),
            "adj_p": round(adjusted, 4),
            "separates": adjusted < alpha,
            "underpowered": len(twin.members[stratum]) < 12,
        }
    report["n_separating_cells"] = sum(adjusted < alpha for _, adjusted, _ in found.values())
    if rules:
        report["rules"] = {
            name: (float(rules[name]), round(raw, 4), round(adjusted, 4))
            for name, (raw, adjusted, _) in min_p(rules, [row[1] for row in permuted]).items()
        }
    if not family:
        nothing = dict.fromkeys(["null", "stratum", n, a, "raw_p", "adj_p", "threshold", "underpowered"])
        return report | {"verdict": "NOT_SCORABLE", "worst_cell": nothing}
    name, stratum = min(
        family, key=lambda c: (found[c][1], -(family[c] - 0.5) * math.sqrt(len(twin.members[c[1]])), -family[c])
    )
    if test == "paired":
        name, stratum = min(sorted(family), key=lambda c: found[c][1])
    worst = {"null": name, "stratum": stratum, **report["nulls"][name]["per_stratum"][stratum]}
    del worst["separates"]
    verdict = "DISQUALIFIED" if worst["adj_p"] < alpha else "PASS"
    return report | {"verdict": verdict, "borderline": alpha / 2 <= worst["adj_p"] < 2 * alpha, "worst_cell": worst}
