"""Kernel ridge regression on memberships, whose held-out predictions come in closed form.

scikit-learn's ``KernelRidge`` gives no held-out predictions, and the tests use it as their reference.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from emonb.core import Array, EmonbError

PENALTIES = (0.03, 0.15, 0.5, 1.5)
"""The candidates, from clean labels to noisy ones. The score changes slowly with the penalty, so four are enough."""
DECAY = 0.7
"""The kernel of two clips at the mean distance is exp(-DECAY), about a half. Such a wide kernel is nearly linear,
which suits thousands of features and few labels."""
INTERCEPT = 0.5
"""A constant added to the kernel, which lets the regression learn an intercept."""


def squared_distances(inner: Array, squares_a: Array, squares_b: Array) -> Array:
    """Return ``(a, b)`` squared distances from ``inner`` products ``(a, b)`` and each side's squared lengths."""
    return squares_a[:, None] + squares_b - 2 * inner


def kernel_width(distances: Array, decay: float = DECAY) -> float:
    """Return the width of the kernel for clips with these squared ``distances`` ``(a, b)`` among themselves."""
    return float(distances.mean() / decay + 1e-6)


def kernel(distances: Array, width: float) -> Array:
    """Return the RBF kernel ``(a, b)`` of this ``width``, with its intercept, for squared ``distances`` ``(a, b)``."""
    return np.exp(distances / -width) + INTERCEPT


def shares(labels: Array) -> Array:
    """Return each class's share ``(k,)`` of the memberships ``labels`` ``(n, k)``, never quite zero."""
    return (labels.sum(axis=0) + 0.5) / (labels.sum() + 0.5 * labels.shape[1])


def targets(labels: Array, prior: Array | None = None) -> Array:
    """Turn memberships into the scores that the regression aims at.

    Parameters
    ----------
    labels : ndarray of shape (n, k)
    prior : ndarray of shape (k,), optional
        The classes' shares; by default those of ``labels``.

    Returns
    -------
    ndarray of shape (n, k)
        Centred on the shares, with the columns of rare classes stretched so that they can win too.
    """
    prior = shares(labels) if prior is None else prior
    return (labels - prior) / np.sqrt(prior * len(prior))


def inverse(gram: Array, penalty: Array | float) -> Array:
    """Invert a kernel matrix with a penalty on its diagonal.

    Parameters
    ----------
    gram : ndarray of shape (n, n)
    penalty : float, or ndarray of shape (n,)

    Returns
    -------
    ndarray of shape (n, n)

    Raises
    ------
    EmonbError
        If the sum is not finite and positive definite.
    """
    matrix = gram.astype(float)
    matrix.flat[:: len(gram) + 1] += penalty
    try:
        factor = linalg.cholesky(matrix.T, overwrite_a=True)  # The transpose is in LAPACK's order, so is not copied.
    except ValueError as error:
        raise EmonbError(
            "The kernel matrix cannot be inverted. Look for NaN or huge values in the features."
        ) from error
    # This takes a third of the time of solving for the identity. It can fail only if the factorisation did.
    upper, _ = linalg.lapack.dpotri(factor, overwrite_c=True)
    full = upper + upper.T
    full.flat[:: len(gram) + 1] /= 2
    return full


def held_out(inverted: Array, wanted: Array, groups: Array | None = None) -> Array:
    """Find the scores that rows would get if they were left out, without refitting.

    Parameters
    ----------
    inverted : ndarray of shape (n, n)
        From :func:`inverse`.
    wanted : ndarray of shape (n, k)
        From :func:`targets`.
    groups : ndarray of shape (n,), optional
        Rows of one group are left out together. By default each row is left out alone.

    Returns
    -------
    ndarray of shape (n, k)
    """
    weights = inverted @ wanted
    if groups is None:
        return wanted - weights / np.diag(inverted)[:, None]
    out = wanted.copy()
    for rows in (np.flatnonzero(groups == group) for group in np.unique(groups)):
        out[rows] -= np.linalg.solve(inverted[np.ix_(rows, rows)], weights[rows])
    return out


@dataclass(frozen=True)
class Fit:
    """A solution at one ``penalty``: ``weights`` ``(n, k)`` on the rows' kernels, and their ``held_out`` scores."""

    penalty: float
    weights: Array
    held_out: Array


def solve(gram: Array, wanted: Array, penalty: float, groups: Array | None = None, guess: Array | float = 0.0) -> Fit:
    """Fit the scores ``wanted`` ``(n, k)`` with a kernel matrix ``gram``; ``groups`` is as in :func:`held_out`.

    If there is a first ``guess`` ``(n, k)``, the weights make up only what it lacks.
    """
    inverted = inverse(gram, penalty)
    return Fit(penalty, inverted @ (wanted - guess), held_out(inverted, wanted - guess, groups) + guess)


def tune(gram: Array, wanted: Array, groups: Array | None = None, guess: Array | float = 0.0) -> Fit:
    """Call :func:`solve` with rising penalties, for as long as the held-out scores point more nearly the right way."""

    def agreement(fit: Fit) -> float:
        return (fit.held_out * wanted).sum() / (np.linalg.norm(fit.held_out) + 1e-12)

    best = solve(gram, wanted, PENALTIES[0], groups, guess)
    for penalty in PENALTIES[1:]:
        fit = solve(gram, wanted, penalty, groups, guess)
        if agreement(fit) <= agreement(best):
            break
        best = fit
    return best


class Landmarks:
    """Fits more rows than a kernel matrix could hold, by weights on some landmarks only (Nyström's method).

    Parameters
    ----------
    gram : ndarray of shape (m, m)
        The landmarks' own kernel.
    penalty : float
    """

    def __init__(self, gram: Array, penalty: float) -> None:
        jitter = 1e-3 * np.eye(len(gram))  # Two landmarks may be the same clip.
        self._left, self._right = penalty * (gram + jitter), np.zeros(1)

    def add(self, block: Array, wanted: Array) -> None:
        """Take in a ``block`` of rows' kernel with the landmarks ``(rows, m)``, and their ``wanted`` scores."""
        block = block.astype(float)
        self._left += block.T @ block
        self._right = self._right + block.T @ wanted

    def weights(self) -> Array:
        """Return the weights ``(m, k)`` that fit all rows so far."""
        return linalg.solve(self._left, self._right, assume_a="sym")
