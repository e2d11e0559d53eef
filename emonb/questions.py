"""What a rater is asked about each clip: to pick from classes, or to rate it on scales."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binomtest

from emonb import corpora, metrics
from emonb.active import Learner
from emonb.core import Array, EmonbError
from emonb.corpora import Corpus, matching, ratings
from emonb.corpora.answers import Answer
from emonb.corpora.cells import Target, number, word

MOVED = 0.1
"""A predicted rating counts as changed if it moves by this share of the scale."""


@dataclass(frozen=True)
class Choice:
    """Which of the ``classes`` is it?"""

    classes: list[str]

    def labels(self, answer: Sequence[Any]) -> list[list[str]]:
        """Check an ``answer`` of one class or two, and return it as the labels of the one target."""
        if unknown := set(answer) - set(self.classes):
            raise EmonbError(f"{unknown.pop()!r} is not among the classes: {', '.join(self.classes)}.")
        return [sorted(set(answer))]

    def guesses(self, learner: Learner, corpus: Corpus) -> Array:
        """Return the class ``(n, 1)`` that a ``learner`` gives each clip, named as in the ``corpus``."""
        return np.array(corpus.classes)[learner.system.pool_memberships().argmax(axis=1), None]

    def accuracy(self, checks: Sequence[Sequence[Answer]]) -> str:
        """Say how well the guesses matched the answers in some ``checks``."""
        hits = [answer.guess in (answer.labels or ()) for (answer,) in checks]
        low, high = binomtest(sum(hits), len(hits)).proportion_ci(method="wilson")
        return f"{np.mean(hits):.0%} (95% interval {low:.0%} to {high:.0%})"

    def changed(self, old: Array, new: Array) -> float:
        """Return the share of :meth:`guesses` that differ."""
        return float(np.mean(old != new))


@dataclass(frozen=True)
class Rating:
    """How high is it on each of the ``scales``, which run from ``low`` to ``high``?"""

    scales: tuple[str, ...]
    low: float
    high: float

    def labels(self, answer: Sequence[Any]) -> list[list[str]]:
        """Check an ``answer`` of a number for each scale, and return it as each one's label. None at all is a skip."""
        if not len(answer):
            return [[] for _ in self.scales]
        values = [number(str(each)) for each in answer]
        if len(values) != len(self.scales) or not all(self.low <= value <= self.high for value in values):
            raise EmonbError(f"Give a number from {self.low:g} to {self.high:g} for each of: {', '.join(self.scales)}.")
        return [[ratings.spell(value)] for value in values]

    def guesses(self, learner: Learner, corpus: Corpus) -> Array:
        """Return the values ``(n, scales)`` that a ``learner`` gives each clip, as text."""
        return np.char.mod("%.4g", learner.system.decide(learner.system.pool_.clips)[:, :, 0])

    def accuracy(self, checks: Sequence[Sequence[Answer]]) -> str:
        """Say how near the guesses came to the answers in some ``checks``."""
        pairs = [[(number("".join(each.labels or ())), number(each.guess or "")) for each in check] for check in checks]
        true, guessed = np.moveaxis(np.array(pairs), -1, 0)
        errors, agreements = np.abs(true - guessed).mean(axis=0), metrics.ccc(metrics.sums(true, guessed).sum(axis=0))
        return ", ".join(f"{s} is off by {e:.2g} (CCC {c:.2f})" for s, e, c in zip(self.scales, errors, agreements))

    def changed(self, old: Array, new: Array) -> float:
        """Return the share of :meth:`guesses` that have moved by a tenth of the scale."""
        return float(np.mean(np.abs(old.astype(float) - new.astype(float)) > MOVED * (self.high - self.low)))


def pose(path: Path, target: Target, classes: Sequence[str], scale: Sequence[float] | None) -> Choice | Rating:
    """Return the question about the ``target`` of the manifest at a ``path``, given any ``classes`` or ``scale``."""
    corpus, classes = matching.merge(corpora.read(path, target, answered=True), path), list(filter(str.strip, classes))
    if classes if corpus.scales else scale:
        raise EmonbError("--scale goes with --ratings, and --classes without. Give one kind.")
    return _rating(corpus, scale) if corpus.scales else _choice(corpus, classes)


def _choice(corpus: Corpus, classes: Sequence[str]) -> Choice:
    given: dict[str, str] = {}
    for name in classes:
        if not word(name):
            raise EmonbError(f"The class {name!r} would be read back as no label. Call it something else, like `none`.")
        if given.setdefault(word(name), name) != name:
            raise EmonbError(f"{given[word(name)]!r} and {name!r} would be one class. Make them differ by more.")
    offered = list(dict.fromkeys([*given, *corpus.classes]))
    if len(offered) < 2:
        raise EmonbError(f"{corpus.name} does not yet name two classes. Give them, as in --classes calm,angry,sad.")
    return Choice(offered)


def _rating(corpus: Corpus, scale: Sequence[float] | None) -> Rating:
    known = [value for clip in corpus.clips for ballot in clip.votes.values() for value in ballot.values()]
    low, high = scale or (math.floor(min(known, default=0)), math.ceil(max(known, default=0)))
    if not -math.inf < low < high < math.inf:
        raise EmonbError("Give the lowest rating and then the highest, as in --scale 1 5.")
    if not all(low <= value <= high for value in known):
        raise EmonbError(
            f"{corpus.name} has ratings from {min(known):g} to {max(known):g}, which --scale {low:g} {high:g} does not "
            "hold. Use the same scale as before."
        )
    return Rating(corpus.scales, low, high)
