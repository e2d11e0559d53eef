"""Ratings in place of classes: the representation of ``acoustic``, with a kernel ridge regression for each scale."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from emonb import metrics
from emonb.core import FEWEST_RATINGS, Array, EmonbError, Views, draw_rows, has_label, speaker_folds
from emonb.systems.acoustic import Acoustic, ridge, training
from emonb.systems.acoustic.head import BLOCK
from emonb.systems.acoustic.novelty import Novelty
from emonb.systems.acoustic.rating import RatingHead, Scale
from emonb.systems.acoustic.speakers import Points
from emonb.systems.acoustic.start import LIKENESS
from emonb.systems.acoustic.training import KernelPool
from emonb.systems.base import System
from emonb.systems.parts import adapt_groups

DECAY = 1.5
"""The kernel is narrower than for classes, as a rating need not rise in one direction. It was chosen on CREMA-D."""
_LIKE_CLASSES = 5  # The channel filter goes by labels a class, and a scale counts as so many classes.


def train(pool: KernelPool, ratings: Array) -> RatingHead:
    """Fit each scale of ``ratings`` ``(n, scales)`` to the clips of a ``pool`` that have one, and not NaN."""
    known = np.isfinite(ratings)
    if known.sum(axis=0).min() < FEWEST_RATINGS:
        raise EmonbError(f"Training needs {FEWEST_RATINGS} rated clips on every scale. Rate more.")
    # A scale with few ratings must keep them all in the support.
    rows = draw_rows((known / known.sum(axis=0)).max(axis=1), training.MOST_SUPPORT)
    rows = rows[has_label(known[rows])]
    support = pool.clips[rows]
    likeness = LIKENESS / max(support.hints.shape[1], 1)
    inner = support.x @ support.x.T if pool.inner is None else pool.inner[np.ix_(rows, rows)]
    width = ridge.kernel_width(ridge.squared_distances(inner, support.squares, support.squares), DECAY)

    def kernel(points: Points, inner: Array) -> Array:
        distances = ridge.squared_distances(inner, points.squares, support.squares)
        return ridge.kernel(distances, width) + likeness * points.hints @ support.hints.T

    gram, weights, scales = kernel(support, inner), np.zeros((len(rows), ratings.shape[1])), []
    for column, rated, own_weights in zip(ratings.T, known.T, weights.T):
        own = rated[rows]
        wanted, own_gram = (column - column[rows][own].mean())[:, None], gram[np.ix_(own, own)]
        folds = speaker_folds(support.speakers[own], training.INNER_FOLDS)
        fit = ridge.tune(own_gram, wanted[rows][own], folds if folds.max() >= 2 else None)
        one_by_one = ridge.solve(own_gram, wanted[rows][own], fit.penalty)
        scale = Scale.fit(column[rows][own], np.hstack([fit.held_out, one_by_one.held_out]).T)
        scales.append(replace(scale, ends=np.array([column[rated].min(), column[rated].max()])))
        if rated.sum() == own.sum():
            own_weights[own] = fit.weights[:, 0]
        else:
            landmarks = ridge.Landmarks(gram, fit.penalty)
            for part in np.array_split(np.flatnonzero(rated), 1 + rated.sum() // BLOCK):
                points = pool.clips[part]
                landmarks.add(kernel(points, points.x @ support.x.T), wanted[part])
            own_weights[:] = landmarks.weights()[:, 0]
    leaning = likeness * support.hints.T @ weights
    return RatingHead(pool.representation, support, width, weights, leaning, scales, Novelty.fit(support, inner))


class AcousticRatings(RegressorMixin, Acoustic):
    """``acoustic`` as a scikit-learn regressor. ``make(...).for_ratings()`` gives one.

    ``fit`` takes ratings ``(n,)`` or ``(n, scales)``, with NaN where there is none, and ``predict`` gives that shape.
    Unrated clips serve the representation only, so ``self_train`` and ``balanced`` do nothing.
    """

    head_: Any
    parts = "ratings"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags, tags.target_tags.multi_output = None, True
        return tags

    def for_corpus(self, corpus: Any) -> System:
        """Return a fresh copy for a ``corpus``, which must have been loaded with ratings."""
        if not corpus.scales:
            raise EmonbError(f"{corpus.name} has no ratings to learn. Name their columns with --ratings.")
        return super().for_corpus(corpus)

    def make_pool(self, views: Views, labels: Array) -> KernelPool:
        """Do as for classes, where only the number of labels counts."""
        rated = has_label(np.isfinite(labels))
        return super().make_pool(views, np.outer(rated, np.full(_LIKE_CLASSES, 1 / _LIKE_CLASSES)))

    def make_head(self, pool: KernelPool, labels: Array) -> Any:
        """Fit the regressions."""
        return train(pool, labels)

    def alone(self, clips: Points, labels: Array) -> dict[str, Array]:
        """Score no set alone."""
        return {}

    def decide(self, clips: Points) -> Array:
        """Return what :meth:`predict_interval` does, for represented ``clips``."""
        ratings = self.head_.ratings(clips)
        return adapt_groups(self.head_, clips, ratings, clips.speakers).outputs if self.adapt else ratings

    def opinions(self, views: Views) -> tuple[Array, Array]:
        """Return the scales' names, and the values of ``views`` about each scale's mean, as a head start."""
        values = self.predict_interval(Views(views.only(self.sets).sets))[:, :, 0]
        means, spreads = np.transpose([(scale.mean, scale.spread) for scale in self.head_.scales])
        return self.classes_, (values - means) / (spreads + 1e-12)

    def predict_interval(self, X: Any) -> Array:
        """Give each utterance its ratings, with intervals that should hold nine in ten true ones.

        Parameters
        ----------
        X : Views, or array-like of shape (n, dims)

        Returns
        -------
        ndarray of shape (n, scales, 3)
            The value, and the low and the high end. All lie within the range of the training ratings.
        """
        return self.decide(self.transform(X))

    def predict(self, X: Any) -> Array:
        """Return the values for the utterances ``X``: ``(n, scales)``, or ``(n,)`` if there is one scale."""
        values = self.predict_interval(X)[:, :, 0]
        return values[:, 0] if values.shape[1] == 1 else values

    def predict_proba(self, X: Any) -> Array:
        """Refuse, as there are no classes."""
        raise EmonbError("A system of ratings has no memberships. Use predict or predict_interval.")

    def score(self, X: Any, y: Any, sample_weight: Array | None = None) -> float:
        """Return the mean CCC over the scales, of the utterances ``X`` against the ratings ``y``, where known."""
        values, ratings = self.predict_interval(X)[:, :, 0], self._read_labels(y)[1]
        return float(metrics.ccc(metrics.sums(ratings, values).sum(axis=0)).mean())

    def _read_labels(self, y: Any) -> tuple[Array, Array]:
        ratings = np.asarray(y, dtype=float).reshape(len(y), -1)
        if np.isinf(ratings).any():
            raise EmonbError("Ratings must be finite numbers, or NaN where there is none.")
        return np.array(list(getattr(y, "columns", range(ratings.shape[1])))), ratings
