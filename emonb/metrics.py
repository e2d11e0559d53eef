"""Scores of a classifier or a regression, and the diversity of several. Classes are numbered from zero."""

from collections.abc import Callable

import numpy as np

from emonb.core import Array


def confusion(true: Array, predicted: Array, classes: int) -> Array:
    """Count ``(classes, classes)`` how often each row's class was taken for each column's, from two ``(n,)``."""
    return np.bincount(true * classes + predicted, minlength=classes**2).reshape(classes, classes)


def uar(true: Array, predicted: Array) -> float:
    """Return unweighted average recall, the paper's UA: the mean recall of the classes in ``true`` ``(n,)``.

    >>> uar(np.array([0] * 80 + [1] * 20), np.zeros(100, int))
    0.5
    """
    totals = np.bincount(true)
    return float((np.bincount(true, true == predicted)[totals > 0] / totals[totals > 0]).mean())


def uar_interval(true: Array, predicted: Array, groups: Array | None = None) -> tuple[float, float]:
    """Return a 95% bootstrap interval for :func:`uar`.

    Clips are resampled within their class, with half a hit and half a miss added so that a perfect score keeps
    a doubt. Given ``groups`` ``(n,)``, such as speakers, whole groups are resampled too, and the wider limits hold.
    """
    random = np.random.default_rng(0)
    label = np.unique(true, return_inverse=True)[1]
    totals, hits = np.bincount(label), np.bincount(label, true == predicted)
    draws = [random.beta(hits + 0.5, totals - hits + 0.5, (2000, len(hits))).mean(axis=1)]
    if groups is not None:
        names, group = np.unique(groups, return_inverse=True)
        table = np.zeros((2, len(names), len(totals)))
        np.add.at(table, ((true == predicted).astype(int), group, label), 1)
        wrong, right = random.multinomial(len(names), np.full(len(names), 1 / len(names)), 2000) @ table
        draws.append((right / np.maximum(wrong + right, 1)).sum(axis=1) / (wrong + right > 0).sum(axis=1))
    limits = np.append(np.percentile(draws, [2.5, 97.5], axis=1), uar(true, predicted))
    return float(limits.min()), float(limits.max())


def lead(true: Array, gains: Array, groups: Array | None = None) -> tuple[float, float]:
    """Measure by how much one classifier's :func:`uar` is above another's on the same clips.

    Parameters
    ----------
    true : ndarray of shape (n,)
    gains : ndarray of shape (runs, n)
        1 where only the first is right, -1 where only the second is, else 0. Each run has its own seed.
    groups : ndarray of shape (n,), optional
        Clips that share their luck, such as a speaker's.

    Returns
    -------
    lead : float
    margin : float
        Half the width of a 95% interval, which allows for the luck of the clips, the groups and the seeds.
    """
    from scipy.special import stdtrit

    label = np.unique(true, return_inverse=True)[1]
    totals, gain = np.bincount(label), gains.mean(axis=0)
    weights = 1 / totals[label] / len(totals)
    surprises = weights * (gain - (np.bincount(label, gain) / totals)[label])

    def margin(parts: Array) -> float:  # Of a sum of independent parts, by Student's t.
        count = len(parts)
        return float(stdtrit(count - 1, 0.975) * np.sqrt(count * parts.var(ddof=1))) if count > 1 else 0.0

    by_group = 0.0 if groups is None else margin(np.bincount(np.unique(groups, return_inverse=True)[1], surprises))
    by_run = gains @ weights
    # So few runs would give a huge t, and part of their spread is counted among the clips already.
    by_seed = 2 * by_run.std(ddof=1) / np.sqrt(len(gains)) if len(gains) > 1 else 0.0
    return float(by_run.mean()), float(np.hypot(max(margin(surprises), by_group), by_seed))


def sums(true: Array, predicted: Array) -> Array:
    """Return the terms ``(n, ..., 6)`` whose sums over clips give :func:`ccc` and :func:`pearson`.

    The two arrays are ``(n, ...)``. Where ``true`` is NaN, the terms are zero.
    """
    known = np.isfinite(true)
    x, y = np.where(known, true, 0.0), np.where(known, predicted, 0.0)
    return np.stack([known, x, y, x * x, y * y, x * y], axis=-1)


def _second_moments(totals: Array) -> tuple[Array, Array, Array, Array]:
    x, y, xx, yy, xy = np.moveaxis(totals[..., 1:] / np.maximum(totals[..., :1], 1), -1, 0)
    return np.maximum(xx - x * x, 0), np.maximum(yy - y * y, 0), xy - x * y, x - y


def ccc(totals: Array) -> Array:
    """Return Lin's concordance correlation from ``totals`` ``(..., 6)`` of :func:`sums`.

    Unlike Pearson's r, it falls when the predictions have another mean or spread than the ratings.

    >>> totals = sums(np.array([1.0, 2, 3]), np.array([2.0, 3, 4])).sum(axis=0)
    >>> round(float(ccc(totals)), 3), round(float(pearson(totals)), 3)
    (0.571, 1.0)
    """
    of_true, of_predicted, covariance, offset = _second_moments(totals)
    return 2 * covariance / (of_true + of_predicted + offset**2 + 1e-12)


def pearson(totals: Array) -> Array:
    """Return Pearson's r from ``totals`` ``(..., 6)`` of :func:`sums`; zero if either side is constant."""
    of_true, of_predicted, covariance, _ = _second_moments(totals)
    return covariance / (np.sqrt(of_true * of_predicted) + 1e-9)


def jackknife(statistic: Callable[[Array], Array], terms: Array, groups: Array | None = None) -> tuple[Array, Array]:
    """Find how far a statistic moves as each group of clips is left out.

    Parameters
    ----------
    statistic : callable
        Takes the sum of ``terms`` over clips, or several such sums along a first axis.
    terms : ndarray of shape (n, ...)
    groups : ndarray of shape (n,), optional
        Clips that share their luck. By default, and if there is one group only, each clip has its own.

    Returns
    -------
    value, margin : ndarray
        The statistic, and half the width of its 95% interval.
    """
    from scipy.special import stdtrit

    if groups is not None and len(names := np.unique(groups)) > 1:
        terms, each = np.zeros((len(names), *terms.shape[1:])), terms
        np.add.at(terms, np.searchsorted(names, groups), each)
    total, freedom = terms.sum(axis=0), max(len(terms) - 1, 1)
    return statistic(total), stdtrit(freedom, 0.975) * np.sqrt(freedom * statistic(total - terms).var(axis=0))


def top_n(true: Array, memberships: Array, n: int) -> Array:
    """Say ``(rows,)`` whether the true class has a membership above zero that is among the n highest."""
    best = np.argsort(-memberships, axis=1, kind="stable")[:, :n]
    return (best == true[:, None]).any(axis=1) & (memberships[np.arange(len(true)), true] > 0)


def squared_distance(memberships: Array, votes: Array) -> float:
    """Return the mean squared Euclidean distance, 0 to 2, between the rows of two ``(n, k)`` matrices."""
    return float(np.square(memberships - votes).sum(axis=1).mean())


def majority(votes: Array) -> Array:
    """Keep only the winner in each row of ``(n, k)``. Tied winners share the label."""
    winners = np.isclose(votes, votes.max(axis=1, keepdims=True)) & (votes > 0)
    return winners / np.maximum(winners.sum(axis=1, keepdims=True), 1)


def diversity(correct: Array) -> dict[str, float]:
    """Return entropy, Kohavi-Wolpert variance and κ, from which classifiers were right ``(classifiers, n)``.

    >>> every_pattern = np.arange(32) >> np.arange(5)[:, None] & 1
    >>> {name: round(value, 5) for name, value in diversity(every_pattern).items()}
    {'entropy': 0.78125, 'kw': 0.2, 'kappa': 0.0}
    """
    size, right, mean = len(correct), correct.sum(axis=0), correct.mean()
    kw = np.mean(right * (size - right)) / size**2
    kappa = 1 - size * kw / ((size - 1) * mean * (1 - mean)) if 0 < mean < 1 else 1.0
    entropy = np.minimum(right, size - right).mean() / (size // 2)
    return {"entropy": float(entropy), "kw": float(kw), "kappa": float(kappa)}


def at_least_correct(correct: Array) -> Array:
    """Return the share of rows that at least 1, 2, … classifiers got right, from ``(classifiers, n)``."""
    return (correct.sum(axis=0) >= np.arange(1, len(correct) + 1)[:, None]).mean(axis=1)
