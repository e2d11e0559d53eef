"""Hidden Markov models with Gaussian mixtures, trained so that they never yield NaN (thesis section 3.2.1)."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from hmmlearn.hmm import GMMHMM

from emonb import gaussians
from emonb._runtime.archive import Stored, Tree
from emonb._runtime.jit import kernel
from emonb.core import Array, EmonbError

VARIANCE_FLOOR = 0.02
"""No Gaussian is narrower than this share of the training frames' variance."""
_BATCH = 2048  # Frames scored at once; they stay in the processor's cache.


class HMM(GMMHMM):
    """An hmmlearn ``GMMHMM`` with diagonal covariances, our own Baum-Welch, and scoring in batches.

    hmmlearn's training floors variances only at the start, and ends in NaN on digital silence or little data.
    Ours floors them at every step and starts without random numbers. ``decode``, ``sample`` and ``score`` are
    hmmlearn's own.

    Parameters
    ----------
    n_components, n_mix : int
        States, and Gaussians in each.
    n_iter : int
        The most iterations. Training stops sooner once a frame's log likelihood gains less than 0.001.
    left_to_right : bool
        Start in the first state and only ever stay or step to the next. A sequence may end in any state, so
        one that is shorter than the chain still has a score.

    Attributes
    ----------
    history_ : ndarray of shape (iterations,)
        Log likelihood per training frame before each update.

    Examples
    --------
    >>> steps = np.repeat([[0.0], [5.0]], 20, axis=0)
    >>> HMM(2, 1, left_to_right=True).fit(steps).means_.ravel().round(1).tolist()
    [0.0, 5.0]
    """

    startprob_: Array
    transmat_: Array
    weights_: Array
    means_: Array
    covars_: Array

    def __init__(self, n_components: int = 2, n_mix: int = 2, n_iter: int = 30, left_to_right: bool = False):
        super().__init__(n_components=n_components, n_mix=n_mix, n_iter=n_iter, covariance_type="diag")
        self.left_to_right = left_to_right

    def fit(self, X: Array, lengths: Any = None, weights: Array | None = None) -> Self:
        """Train by Baum-Welch.

        Parameters
        ----------
        X : ndarray of shape (frames, dims)
            The frames of all sequences, end to end.
        lengths : array-like of shape (n,), optional
            The frames in each sequence. By default there is one sequence.
        weights : ndarray of shape (n,), optional
            How much each sequence counts.

        Returns
        -------
        HMM
            This one.
        """
        X = np.ascontiguousarray(X, dtype=float)
        if not len(X) or not np.isfinite(X).all():
            raise EmonbError("An HMM needs at least one frame, and frames without NaN or infinity.")
        lengths = np.array([len(X)] if lengths is None else lengths, dtype=np.int64)
        weights = np.ones(len(lengths)) if weights is None else np.asarray(weights, dtype=float)
        centre = X.mean(axis=0)  # Sums of squares are only accurate around zero.
        powers, dims = gaussians.powers(X, centre), X.shape[1]
        X = powers[:, :dims]
        floor = VARIANCE_FLOOR * X.var(axis=0) + 1e-6
        self._start(X, lengths, floor)
        history: list[float] = []
        for _ in range(self.n_iter):
            emission, shares = self._emission(powers, np.zeros(dims))
            score, occupancy, first, moves = _expect(self.startprob_, self.transmat_, emission, lengths, weights)
            history.append(score / (weights @ lengths))
            shares *= occupancy
            sums = (shares.reshape(-1, len(X)) @ powers).reshape(self.n_mix, self.n_components, -1).swapaxes(0, 1)
            mass = sums[:, :, -1:]
            # A Gaussian or state that no frame visits keeps what it had.
            averages = sums / np.maximum(mass, 1e-8)
            self.means_ = np.where(mass > 1e-8, averages[:, :, :dims], self.means_)
            spread = np.maximum(averages[:, :, dims:-1] - self.means_**2, floor)
            self.covars_ = np.where(mass > 1e-8, spread, self.covars_)
            self.weights_ = _shares(mass[:, :, 0] + 1e-8)
            self.startprob_ = _shares(first + 1e-8 * (self.startprob_ > 0))
            self.transmat_ = _shares(moves + 1e-8 * (self.transmat_ > 0))
            if len(history) > 1 and history[-1] - history[-2] < 1e-3:
                break
        self.means_ = self.means_ + centre
        self.history_ = np.array(history)
        return self

    def score_each(self, sequences: Sequence[Array]) -> Array:
        """Score many sequences at once, which is much faster than calling ``score`` on each.

        Parameters
        ----------
        sequences : sequence of n ndarrays of shape (frames, dims)

        Returns
        -------
        ndarray of shape (n,)
            Their log likelihoods.
        """
        return log_likelihoods([self], sequences)[:, 0]

    def _start(self, X: Array, lengths: Array, floor: Array) -> None:
        states = self.n_components
        if self.left_to_right:
            state = np.concatenate([np.arange(n) * states // n for n in lengths])
            groups = [X[state == s] if (state == s).any() else X for s in range(states)]
            self.startprob_ = np.eye(states)[0]
            self.transmat_ = _shares(9 * np.eye(states) + np.eye(states, k=1))
        else:
            groups = _split(X, states)
            self.startprob_ = np.full(states, 1 / states)
            self.transmat_ = _shares(4 * states * np.eye(states) + 1)
        cells = [_split(group, self.n_mix) for group in groups]
        self.weights_ = _shares(np.array([[len(cell) for cell in row] for row in cells]))
        self.means_ = np.array([[cell.mean(axis=0) for cell in row] for row in cells])
        self.covars_ = np.maximum([[cell.var(axis=0) for cell in row] for row in cells], floor)

    def _emission(self, powers: Array, origin: Array) -> tuple[Array, Array]:
        """Return log densities (states, frames) and each Gaussian's share of them (mixtures, states, frames)."""
        terms = gaussians.coefficients(self.weights_, self.means_ - origin, self.covars_).swapaxes(0, 1)
        return gaussians.mix((terms.reshape(-1, powers.shape[1]) @ powers.T).reshape(*terms.shape[:2], -1))


def log_likelihoods(models: Sequence[HMM], sequences: Sequence[Array]) -> Array:
    """Return the log likelihood ``(n, models)`` of each sequence ``(frames, dims)`` under each model."""
    lengths = np.array([len(sequence) for sequence in sequences], dtype=np.int64)
    origin = models[0].means_.mean(axis=(0, 1))
    out = np.empty((len(sequences), len(models)))
    for rows in np.split(np.arange(len(out)), np.flatnonzero(np.diff(np.cumsum(lengths) // _BATCH)) + 1):
        if len(rows):
            powers = gaussians.powers(np.concatenate([sequences[i] for i in rows.tolist()]), origin)
            for column, model in enumerate(models):
                emission = model._emission(powers, origin)[0]
                out[rows, column] = _forward(model.startprob_, model.transmat_, emission, lengths[rows])[0]
    return out


def as_arrays(models: Sequence[HMM]) -> Tree:
    """Return the parameters of some ``models`` of one shape, stacked, for a model file."""
    return {
        "start": np.array([model.startprob_ for model in models]),
        "transitions": np.array([model.transmat_ for model in models]),
        "weights": np.array([model.weights_ for model in models]),
        "means": np.array([model.means_ for model in models]),
        "variances": np.array([model.covars_ for model in models]),
    }


def from_arrays(stored: Stored, count: int, dims: int) -> list[HMM]:
    """Rebuild ``count`` models of frames with so many ``dims``, from the ``stored`` result of :func:`as_arrays`."""
    means = stored.numbers("means", count, None, None, dims)
    states, mixtures = means.shape[1:3]
    start, transitions = stored.numbers("start", count, states), stored.numbers("transitions", count, states, states)
    weights, variances = stored.positive("weights", count, states, mixtures), stored.positive("variances", *means.shape)
    models = [HMM(states, mixtures) for _ in range(count)]
    for i, model in enumerate(models):
        model.startprob_, model.transmat_ = start[i], transitions[i]
        model.weights_, model.means_, model.covars_ = weights[i], means[i], variances[i]
    return models


def _shares(counts: Array) -> Array:
    return counts / counts.sum(axis=-1, keepdims=True)


def _split(X: Array, count: int) -> list[Array]:
    """Halve the largest group of frames across its principal axis until there are enough groups."""
    groups = [X[:: 1 + len(X) // (200 * count)]]
    while len(groups) < count:
        group = groups.pop(int(np.argmax([len(g) for g in groups])))
        centred = group - group.mean(axis=0)
        side = centred[:, np.argmax(np.square(centred).sum(axis=0))]
        for _ in range(4):
            side = centred @ (side @ centred / (np.abs(side).max() + 1e-30))
        groups += [group[side > 0], group[side <= 0]] if 0 < (side > 0).sum() < len(group) else [group, group]
    return groups


@kernel
def _forward(start: Array, moves: Array, emission: Array, lengths: Array) -> tuple[Array, Array, Array]:
    """Return each sequence's score and final state probabilities, and P(previous state | state) per frame."""
    states = len(start)
    log_moves = np.log(moves)
    scores, final = np.empty(len(lengths)), np.empty((len(lengths), states))
    came_from = np.zeros((emission.shape[1], states, states))
    alpha, previous = np.empty(states), np.empty(states)
    first = 0
    for s in range(len(lengths)):
        for j in range(states):
            alpha[j] = max(np.log(start[j]), -1e300) + emission[j, first]
        for t in range(first + 1, first + lengths[s]):
            alpha, previous = previous, alpha
            for j in range(states):
                top, total = -1e300, 0.0
                for i in range(states):
                    top = max(top, previous[i] + log_moves[i, j])
                for i in range(states):
                    gap = previous[i] + log_moves[i, j] - top
                    share = 1.0 if gap >= 0 else np.exp(gap) if gap > -40 else 0.0
                    came_from[t, j, i] = share
                    total += share
                for i in range(states):
                    came_from[t, j, i] /= max(total, 1.0)
                alpha[j] = top + emission[j, t] + (np.log(total) if total > 1 else 0.0)
        top, total = alpha.max(), 0.0
        for j in range(states):
            total += np.exp(alpha[j] - top)
        scores[s] = top + np.log(total)
        for j in range(states):
            final[s, j] = np.exp(alpha[j] - scores[s])
        first += lengths[s]
    return scores, final, came_from


@kernel
def _expect(start: Array, moves: Array, emission: Array, lengths: Array, weights: Array) -> tuple[Any, ...]:
    """Return the score, γ (states, frames), and the expected starts and transitions (equations 3.13 to 3.17)."""
    scores, final, came_from = _forward(start, moves, emission, lengths)
    states = len(start)
    gamma, starts, counts = np.zeros(emission.shape), np.zeros(states), np.zeros((states, states))
    first, score = 0, 0.0
    for s in range(len(lengths)):
        last = first + lengths[s] - 1
        for j in range(states):
            gamma[j, last] = weights[s] * final[s, j]
        for t in range(last, first, -1):
            for j in range(states):
                if gamma[j, t] < 1e-30:
                    gamma[j, t] = 0.0
                for i in range(states):
                    xi = came_from[t, j, i] * gamma[j, t]
                    gamma[i, t - 1] += xi
                    counts[i, j] += xi
        for j in range(states):
            starts[j] += gamma[j, first]
        first, score = last + 1, score + weights[s] * scores[s]
    return score, gamma, starts, counts
