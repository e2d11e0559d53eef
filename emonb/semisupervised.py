"""Labelling unlabelled utterances by their neighbours: the thesis's fuzzy k-NN (section 3.6.1), and co-training."""

from collections.abc import Callable

import numpy as np

from emonb.core import Array, EmonbError, has_label
from emonb.fusion import product_rule

BENEFIT_OF_DOUBT = 0.1
"""Added to the neighbours' opinion in co-training. Otherwise they would veto every class that none of them has."""
_ROUNDING = 1e-9  # Three fifths, summed in floating point, must not count as above p = 0.6.


def knn_labels(points: Array, labels: Array, k: int, seed: int = 0) -> Array:
    """Give each unlabelled row the mean label of its k nearest labelled rows (thesis equation 3.60).

    Parameters
    ----------
    points : ndarray of shape (n, dims)
    labels : ndarray of shape (n, classes)
        Memberships; zero where there is no label.
    k : int
        Neighbours, from 1 to the number of labelled rows.
    seed : int
        Fixes the order of visits. It matters, since each new label joins the reference set.

    Returns
    -------
    ndarray of shape (n, classes)
        The given labels and the new ones.

    Examples
    --------
    >>> knn_labels(np.array([[0.0], [1.0], [5.0], [0.4]]), np.array([[1, 0], [0, 1], [0, 1], [0, 0.0]]), 2)[3]
    array([0.5, 0.5])
    """
    known = has_label(labels)
    if not 1 <= k <= known.sum():
        raise EmonbError(f"k must lie between 1 and the number of labelled clips, {known.sum()}; it is {k}.")
    labels, squares = labels.copy(), np.square(points).sum(axis=1)
    for row in np.random.default_rng(seed).permutation(np.flatnonzero(~known)):
        distances = squares + squares[row] - 2 * (points @ points[row])
        nearest = np.argpartition(np.where(known, distances, np.inf), k - 1)[:k]
        labels[row] = labels[nearest].mean(axis=0)
        known[row] = True
    return labels


def co_train(points: Array, labels: Array, k: int, classify: Callable[[Array], Array], rounds: int = 2) -> Array:
    """Let a classifier and k-NN correct each other's guesses, as the thesis proposes in its section 5.2.

    In each round the classifier labels the unlabelled rows. Then k-NN says what each row's neighbours were labelled,
    and the product of the two opinions is what the classifier learns from next.

    Parameters
    ----------
    points : ndarray of shape (n, dims)
    labels : ndarray of shape (n, classes)
        Memberships; zero where there is no label.
    k : int
        Neighbours, fewer than n.
    classify : callable
        Trains on labels ``(n, classes)``, and returns its memberships for all n rows.
    rounds : int

    Returns
    -------
    ndarray of shape (n, classes)
        The given labels and the new ones.
    """
    from sklearn.neighbors import NearestNeighbors

    nearest = NearestNeighbors(n_neighbors=k).fit(points).kneighbors(return_distance=False)
    known, taught = has_label(labels)[:, None], labels
    for _ in range(rounds):
        by_classifier = np.where(known, labels, classify(taught))
        by_neighbours = by_classifier[nearest].mean(axis=1) + BENEFIT_OF_DOUBT
        taught = np.where(known, labels, product_rule(np.array([by_classifier, by_neighbours])))
    return taught


def confidence(memberships: Array, measure: str = "highest") -> Array:
    """Measure how sure each fuzzy label is.

    Parameters
    ----------
    memberships : ndarray of shape (n, k)
    measure : {"highest", "margin", "entropy"}
        The largest membership (thesis equation 3.61), its lead over the second, or one less the entropy in units
        of its maximum.

    Returns
    -------
    ndarray of shape (n,)
        From 0 to 1.

    Examples
    --------
    >>> [confidence(np.array([[0.5, 0.5, 0.0]]), m).round(2).item() for m in ("highest", "margin", "entropy")]
    [0.5, 0.0, 0.37]
    """
    ordered = np.sort(memberships, axis=1)
    if measure == "highest":
        return ordered[:, -1]
    if measure == "margin":
        return ordered[:, -1] - ordered[:, -2]
    if measure == "entropy":
        return 1 + (ordered * np.log(ordered + 1e-300)).sum(axis=1) / np.log(ordered.shape[1])
    raise EmonbError(f"Confidence is measured by highest, margin or entropy, not {measure!r}.")


def keep_confident(labels: Array, p: float, measure: str = "highest") -> Array:
    """Drop the labels that are not sure enough.

    Parameters
    ----------
    labels : ndarray of shape (n, k)
    p : float
        The :func:`confidence` must be above this. With p = 1, none is.
    measure : {"highest", "margin", "entropy"}

    Returns
    -------
    ndarray of shape (n, k)
        The labels, with zeros in place of those that were dropped.
    """
    if not 0 <= p <= 1:
        raise EmonbError(f"p must lie between 0 and 1; it is {p}.")
    return labels * (confidence(labels, measure) > p + _ROUNDING)[:, None]
