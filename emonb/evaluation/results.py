"""Held-out predictions, and the scores that follow from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from emonb import fusion, metrics
from emonb.core import Array, Tabular
from emonb.corpora import Clip, Corpus
from emonb.corpora.corpus import class_columns, places
from emonb.evaluation import folds as folding
from emonb.evaluation.scores import Scores

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Tested(Tabular):
    """The tested clips of a ``corpus``, the protocol that made the ``folds``, and each clip's ``fold`` from 1."""

    corpus: Corpus
    folds: str
    fold: Array | None = field(default=None, repr=False, kw_only=True)

    @property
    def draws(self) -> dict[str, Array | None]:
        """By what they are called, the ways in which clips share their luck, as a name ``(n,)`` for each clip.

        Segments of one recording do, and whatever was held out together. So do the clips of one speaker, except with
        random folds or blocks, whose score holds only for these speakers anyway. None stands for each clip alone.
        """
        if self.folds == "blocks":
            return {"block": self.fold}
        by_speaker = self.folds not in ("random", "recordings") and any(self.corpus.speakers)
        names = np.array([clip.speaker * by_speaker or str(clip.path) for clip in self.corpus.clips])
        found = {"speaker" if by_speaker else "recording": names} if len(set(names)) < len(names) else {"clip": None}
        if self.folds.startswith(folding.GROUP):
            column = self.folds.removeprefix(folding.GROUP)
            return {column: folding.values(self.corpus, column), **found}
        return dict(found)

    @property
    def pairings(self) -> dict[str, Array | None]:
        """The :attr:`draws` for a difference between two systems, which goes by speaker even in random folds."""
        by_speaker = self.folds in ("random", "recordings") and folding.has_speakers(self.corpus)
        return {"speaker": self.corpus.speakers} if by_speaker else self.draws

    def columns(self) -> dict[str, Array]:
        """Return what was predicted for each clip, as columns ``(n,)`` by name."""
        raise NotImplementedError

    def summary(self) -> Scores:
        """Return the scores as a dictionary of plain values, ready for JSON."""
        corpus = self.corpus
        facts = {"corpus": corpus.name, "synthetic": corpus.synthetic, "folds": self.folds, "clips": len(corpus)}
        return Scores(facts, left_out=list(corpus.left_out))

    def to_frame(self) -> pandas.DataFrame:
        """Return a row for each clip: its place and speaker, and what was true and what predicted."""
        import pandas

        return pandas.DataFrame(places(self.corpus.clips) | {"speaker": self.corpus.speakers} | self.columns())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


@dataclass(frozen=True)
class Result(Tested):
    """Memberships ``(n, k)`` for the tested clips of a corpus, pooled over folds."""

    memberships: Array = field(repr=False)
    alone: dict[str, Array] = field(default_factory=dict, repr=False)
    """The same for each feature set on its own."""

    @property
    def predicted(self) -> Array:
        """The number of each clip's predicted class, ``(n,)``."""
        return self.memberships.argmax(axis=1)

    @property
    def uar(self) -> float:
        """Unweighted average recall, 0 to 1."""
        return metrics.uar(self.corpus.crisp, self.predicted)

    @property
    def accuracy(self) -> float:
        """The share of clips that are right, which is the paper's weighted accuracy, WA."""
        return float(np.mean(self.corpus.crisp == self.predicted))

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% interval for the UAR, in which whole speakers or recordings are drawn, and not only clips."""
        ends = [metrics.uar_interval(self.corpus.crisp, self.predicted, groups) for groups in self.draws.values()]
        return float(np.min(ends)), float(np.max(ends))

    @property
    def noise(self) -> float:
        """Half the width of the :attr:`interval`."""
        return float(np.ptp(self.interval) / 2)

    @property
    def groups(self) -> Array | None:
        """A name ``(n,)`` for the clips that share their luck, such as a speaker's; None if each has its own."""
        return next(iter(self.draws.values()))

    @property
    def confusion(self) -> Array:
        """Counts ``(k, k)``, with true classes as rows and predicted ones as columns."""
        return metrics.confusion(self.corpus.crisp, self.predicted, len(self.corpus.classes))

    def of_set(self, name: str) -> Result:
        """Single out one feature set.

        Parameters
        ----------
        name : str
            One of ``alone``.

        Returns
        -------
        Result
            Of that set on its own.
        """
        return replace(self, memberships=self.alone[name], alone={})

    def smoothed(self, width: int = 7) -> Result:
        """Apply the paper's median filter, which only segments of one recording feel.

        Parameters
        ----------
        width : int
            An odd number of segments.

        Returns
        -------
        Result
        """
        alone = {name: smooth(self.corpus.clips, values, width) for name, values in self.alone.items()}
        return replace(self, memberships=smooth(self.corpus.clips, self.memberships, width), alone=alone)

    def summary(self) -> Scores:
        """Return the scores as a dictionary of plain values, ready for JSON."""
        true, genders = self.corpus.crisp, self.corpus.genders
        return Scores(
            super().summary(),
            uar=self.uar,
            accuracy=self.accuracy,
            interval=list(self.interval),
            classes=list(self.corpus.classes),
            confusion=self.confusion.tolist(),
            sets={name: self.of_set(name).uar for name in self.alone},
            genders={
                g: metrics.uar(true[genders == g], self.predicted[genders == g]) for g in sorted(set(genders)) if g
            },
        )

    def columns(self) -> dict[str, Array]:
        """Return each clip's ``true`` and ``predicted`` class, and its membership of each."""
        classes = np.array(self.corpus.classes)
        table = {"true": classes[self.corpus.crisp], "predicted": classes[self.predicted]}
        taken = [*table, "file", "start", "end", "channel", "speaker"]
        return table | dict(zip(class_columns(self.corpus.classes, taken), self.memberships.T))

    @property
    def score(self) -> float:
        """The one figure to go by, which for classes is the :attr:`uar`."""
        return self.uar

    def leads(self, other: Result, groups: Array | None) -> dict[str, tuple[float, float]]:
        """Return, under ``uar``, the lead over an ``other`` result on the same clips, and its margin by ``groups``."""
        return {"uar": _lead([self], [other], groups)}


Runs = Result | Sequence[Result]
"""One result, or one for each seed."""


def lead(first: Runs, second: Runs) -> tuple[float, float]:
    """Return how far the UAR of ``first`` is above that of ``second`` on the same clips, and the 95% margin of that."""
    ours, theirs = ([runs] if isinstance(runs, Result) else runs for runs in (first, second))
    return _lead(ours, theirs, ours[0].groups)


def _lead(ours: Sequence[Result], theirs: Sequence[Result], groups: Array | None) -> tuple[float, float]:
    true = ours[0].corpus.crisp
    hits = [np.array([each.predicted == true for each in runs], dtype=float) for runs in (ours, theirs)]
    return metrics.lead(true, hits[0] - hits[1], groups)


def smooth(clips: Sequence[Clip], found: Array, width: int) -> Array:
    """Median-filter memberships ``(n, k)``, or ratings ``(n, scales, 3)``, over ``width`` segments of a recording."""
    recordings, starts, _ = map(np.array, zip(*(clip.key for clip in clips)))
    return (fusion.median_filter if found.ndim == 2 else fusion.running_median)(found, recordings, starts, width)
