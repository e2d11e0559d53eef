"""From scores to memberships that are as sure as held-out clips allow."""

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import log_softmax

from emonb.core import Array, softmax
from emonb.systems.acoustic import ridge

FACTORS = (0.5, 200.0)
"""The bounds on the factor that turns scores into memberships: from nearly flat to nearly all or nothing."""
CLASS_PENALTY = 10.0
"""On a class's departure from the common factor and offset."""
CLASS_LABELS = (20, 50)
"""The labels a class at which those departures start to count, and count in full. With fewer they cost a point."""


def common_factor(scores: Array, labels: Array, balanced: bool) -> tuple[float, Array]:
    """Find how to turn scores into honest memberships, ``softmax(factor * scores + offsets)``.

    Parameters
    ----------
    scores : ndarray of shape (n, k)
        Held-out scores.
    labels : ndarray of shape (n, k)
    balanced : bool
        Count every class equally, and leave the offsets at zero.

    Returns
    -------
    factor : float
    offsets : ndarray of shape (k,)
    """
    weight, soft = _aims(labels, balanced)
    offsets = np.zeros(labels.shape[1]) if balanced else np.log(ridge.shares(labels))

    def slope(factor: float) -> float:  # Of the log loss, which is convex, so this has at most one zero.
        return (weight * (softmax(factor * scores + offsets) - soft) * scores).sum()

    low, high = FACTORS
    if slope(low) >= 0:
        return low, offsets
    if slope(high) <= 0:
        return high, offsets
    return brentq(slope, low, high, rtol=1e-4), offsets


def class_factors(scores: Array, labels: Array, balanced: bool) -> tuple[Array, Array]:
    """Refine :func:`common_factor` into factors ``(k,)`` and offsets ``(k,)`` for each class.

    A regression shrinks the scores of a hard class most, which then loses to the easy ones too often.
    If ``balanced``, the offsets also move the origin of the scores from the mean of all clips to the mean of the class
    means. Otherwise a dominant class, whose scores surround the origin, would lose about half of its clips.
    """
    origin = compute_class_means(scores, labels).mean(axis=0) if balanced else np.zeros(labels.shape[1])
    scores = scores - origin
    factor, offsets = common_factor(scores, labels, balanced)
    weight, soft = _aims(labels, balanced)
    spread = scores.std() + 1e-12

    def loss(changes: Array) -> tuple[float, Array]:
        stretches, shifts = changes.reshape(2, -1)
        logs = log_softmax((factor + stretches / spread) * scores + offsets + shifts, axis=1)
        errors = weight * (np.exp(logs) - soft)
        gradient = np.concatenate([(errors * scores).sum(axis=0) / spread, errors.sum(axis=0)])
        return CLASS_PENALTY * changes @ changes / 2 - (weight * soft * logs).sum(), CLASS_PENALTY * changes + gradient

    changes = np.zeros(2 * len(offsets))
    if share := np.interp(len(labels) / len(offsets), CLASS_LABELS, (0, 1)):
        changes = share * minimize(loss, changes, jac=True, method="L-BFGS-B").x
    stretches, shifts = changes.reshape(2, -1)
    factors = (factor + stretches / spread).clip(*FACTORS)
    return factors, offsets + shifts - factors * origin


def compute_class_means(scores: Array, labels: Array) -> Array:
    """Return each class's mean ``(k, k)`` of ``scores`` ``(n, k)``, less the mean of all rows."""
    return labels.T @ (scores - scores.mean(axis=0)) / np.maximum(labels.sum(axis=0), 1e-12)[:, None]


def _aims(labels: Array, balanced: bool) -> tuple[Array, Array]:
    """Return each row's weight ``(n, 1)``, and the labels softened as by Platt, lest a few easy rows seem certain."""
    count, classes = labels.shape
    weighted = labels / (ridge.shares(labels) * classes) if balanced else labels  # Also within a fuzzy label.
    weight = weighted.sum(axis=1, keepdims=True)
    return weight, (count * weighted / weight + 1 / classes) / (count + 1)
