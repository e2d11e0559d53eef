"""Active learning as ask and tell. One loop serves simulated annotators, ``suggest`` and the widget."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from emonb.core import FEWEST_RATINGS, Array, EmonbError, has_label
from emonb.semisupervised import confidence

if TYPE_CHECKING:
    from emonb.systems import System

STRATEGIES = ("diverse", "highest", "margin", "entropy", "random")
FEW_LABELS = 20
"""Below about three labels a class, doubt says little, and a class may not have turned up at all."""
BREADTH, EARLY_BREADTH = 3, 12
"""``diverse`` spreads a batch over this many times as many doubtful clips. Three leaves room to skip near twins; with
few labels, it looks four times as widely."""
# Spreading compares every candidate with every other, once for each pick. These keep that to about a second.
_MOST_CANDIDATES, _MOST_SPREAD, _MOST_COVERED = 3000, 300, 200
_MOST_WEIGHED = 1500  # Likewise for ratings: both the candidates and the rated clips.
RATING_NOISE = 0.5
"""The variance of a rating that the clip does not explain, for vectors whose squared length is about one."""


class Oracle:
    """Stands in for a person: it holds ``labels`` ``(n, k)``, and counts every row that it gives away."""

    def __init__(self, labels: Array) -> None:
        self._labels = labels
        self.bought = np.zeros_like(labels)

    def __call__(self, rows: Array) -> Array:
        """Return the labels ``(rows, k)`` of some ``rows``."""
        self.bought[rows] = self._labels[rows]
        return self._labels[rows]

    @property
    def spent(self) -> int:
        """How many labels have been bought."""
        return int(has_label(self.bought).sum())


class Learner:
    """Picks rows of a pool to be labelled, and gives the system a new head when it is told their labels.

    Parameters
    ----------
    system : System
        It has a pool, from :meth:`~emonb.systems.base.System.prepare` or ``fit``.
    labels : ndarray of shape (n, k)
        The labels so far; zero where there is none.
    strategy : {"diverse", "highest", "margin", "entropy", "random"}
        The three measures of :func:`~emonb.semisupervised.confidence` take the least confident rows; ``highest``
        is the thesis's. ``diverse`` spreads a batch over the rows of smallest margin, and starts from no labels.
    seed : int
        Breaks ties, and draws the random rows.
    """

    def __init__(self, system: System, labels: Array, strategy: str = "diverse", seed: int = 0) -> None:
        if strategy not in STRATEGIES:
            raise EmonbError(f"The strategy is one of {', '.join(STRATEGIES)}, not {strategy!r}.")
        self.system, self.strategy = system, strategy
        self._order = np.random.default_rng(seed).permutation(len(labels))
        self.restart(labels)

    @property
    def trained(self) -> bool:
        """Whether two classes have been seen, so that the system can tell any apart."""
        return bool(self.labels.any(axis=0).sum() > 1)

    def tell(self, rows: Array, labels: Array) -> None:
        """Take some new labels, and retrain.

        Parameters
        ----------
        rows : ndarray of shape (m,)
            Rows of the pool.
        labels : ndarray of shape (m, k)
            Their memberships.
        """
        everything = self.labels.copy()
        everything[rows] = labels
        self.restart(everything)

    def restart(self, labels: Array) -> None:
        """Replace all ``labels`` ``(n, k)``, whose classes may have changed, and retrain."""
        self.labels = labels.copy()
        if self.trained:
            self.system.relabel(self.labels)

    def ask(self, count: int, exclude: Sequence[int] = ()) -> Array:
        """Choose what to label next.

        Parameters
        ----------
        count : int
            The most rows to choose.
        exclude : sequence of int
            Rows not to choose, besides those with a label.

        Returns
        -------
        ndarray
            Rows of the pool, best first.
        """
        rows = self._order[~has_label(self.labels)[self._order] & ~np.isin(self._order, exclude)]
        if self.strategy == "random" or not len(rows):
            return rows[:count]
        doubt = self._doubt()
        rows = rows[np.argsort(-doubt[rows], kind="stable")]
        if self.strategy == "diverse":
            picked = self._spread_batch(rows, doubt, count)
            rows = np.concatenate([picked, rows[~np.isin(rows, picked)]])
        return rows[:count]

    def _doubt(self) -> Array:
        """Return how unsure the system is of each row, from 0 to 1."""
        if not self.trained:
            return np.ones(len(self.labels))
        measure = "margin" if self.strategy == "diverse" else self.strategy
        return 1 - confidence(self.system.pool_memberships(), measure)

    def _spread_batch(self, rows: Array, doubt: Array, count: int) -> Array:
        """Pick rows that are unlike each other, from the front of ``rows``, which are in order of doubt."""
        labelled = np.flatnonzero(has_label(self.labels))
        if not self.trained:
            candidates, covered = rows, labelled
        elif len(labelled) < FEW_LABELS:
            candidates, covered = rows[: EARLY_BREADTH * count], labelled
        else:  # By now, doubt alone keeps us away from what is labelled.
            candidates, covered = rows[: BREADTH * count], labelled[:0]
        candidates = candidates[:_MOST_CANDIDATES]
        vectors = self.system.pool_.vectors(np.concatenate([candidates, covered[:_MOST_COVERED]]))
        return candidates[spread(vectors, doubt[candidates], min(count, len(candidates), _MOST_SPREAD))]


class RatingLearner(Learner):
    """A learner whose labels are ratings ``(n, scales)``, with NaN where there is none.

    A regression has no border to doubt, so it asks for the clips that are :func:`most_telling` about the others.
    """

    @property
    def trained(self) -> bool:
        """Whether every scale has enough ratings."""
        return bool(np.isfinite(self.labels).sum(axis=0).min() >= FEWEST_RATINGS)

    def ask(self, count: int, exclude: Sequence[int] = ()) -> Array:
        """Return up to ``count`` rows that lack some rating, best first, and none of those to ``exclude``."""
        rated = ~has_label(np.isnan(self.labels))[self._order]
        rows, known = self._order[~rated & ~np.isin(self._order, exclude)], self._order[rated][:_MOST_WEIGHED]
        if self.strategy == "random" or not len(rows):
            return rows[:count]
        vectors = self.system.pool_.vectors(np.concatenate([known, rows[:_MOST_WEIGHED]]))
        picked = rows[most_telling(vectors, len(known), min(count, len(rows), _MOST_SPREAD))]
        return np.concatenate([picked, rows[~np.isin(rows, picked)]])[:count]


def most_telling(vectors: Array, known: int, count: int) -> Array:
    """Pick candidates one by one, each the one whose rating would most reduce a regression's variance on all of them.

    Parameters
    ----------
    vectors : ndarray of shape (known + m, dims)
        The clips that are rated already, and then the m candidates.
    known, count : int
        How many are rated, and how many to pick.

    Returns
    -------
    ndarray of shape (count,)
        The candidates' numbers, best first.

    Examples
    --------
    >>> most_telling(np.array([[1.0, 0], [1, 0], [1, 0], [0, 1], [0, 0.9]]), 1, 1).tolist()
    [2]
    """
    inner = vectors @ vectors.T
    rated = inner[:known, :known] + RATING_NOISE * np.eye(known, dtype=inner.dtype)
    covariance = inner[known:, known:] - inner[known:, :known] @ np.linalg.solve(rated, inner[:known, known:])
    picked: list[int] = []
    for _ in range(count):
        variance = np.diag(covariance) + RATING_NOISE
        gain = np.einsum("ij,ij->i", covariance, covariance) / variance
        gain[picked] = -1
        picked.append(best := int(gain.argmax()))
        covariance -= np.outer(covariance[best], covariance[best] / variance[best])
    return np.array(picked, dtype=int)


def spread(vectors: Array, weights: Array, count: int) -> Array:
    """Pick candidates one by one, each the one that best stands for those that are not yet stood for.

    Parameters
    ----------
    vectors : ndarray of shape (m + labelled, dims)
        The m candidates, and then any clips that are labelled already.
    weights : ndarray of shape (m,)
        How much each candidate matters.
    count : int
        How many to pick.

    Returns
    -------
    ndarray of shape (count,)
        Their numbers, best first.

    Examples
    --------
    >>> clusters = np.array([[1.0, 0.1], [1.0, 0.0], [1.0, -0.1], [-1.0, 0.1], [-1.0, -0.1]])
    >>> spread(clusters, np.ones(5), 2).tolist()
    [1, 3]
    """
    unit = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)
    similarity = np.maximum(unit @ unit[: len(weights)].T, 0) * weights.astype(np.float32)
    served = similarity[len(weights) :].max(axis=0, initial=0)
    similarity = similarity[: len(weights)]
    picked: list[int] = []
    for _ in range(count):
        gain = np.maximum(similarity - served, 0).sum(axis=1)
        gain[picked] = -1
        picked.append(int(gain.argmax()))
        served = np.maximum(served, similarity[picked[-1]])
    return np.array(picked, dtype=int)
