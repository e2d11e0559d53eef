"""Turning sequences of any length into vectors, by their likelihood under reference HMMs (thesis section 3.2)."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from emonb import hmm
from emonb._runtime.archive import Stored, Tree
from emonb.core import Array, has_label, memberships, moments


def trimmed_moments(frames: Array) -> tuple[Array, Array]:
    """Return each column's mean and deviation ``(dims,)`` between its 5th and 95th percentile (section 3.2.2).

    >>> frames = np.append(np.tile([-1.0, 1.0], 50), [1e6, -1e6])[:, None]
    >>> [value.round(1).item() for value in trimmed_moments(frames)]
    [0.0, 1.0]
    """
    cut = len(frames) // 20
    return moments(np.sort(frames.T, axis=1).T[cut : len(frames) - cut])


class Aligner(TransformerMixin, BaseEstimator):
    """Represent a sequence by its log likelihood per frame under each reference HMM (equation 3.28).

    Each HMM keeps the normalisation of its own class and applies it to every sequence, so a sequence's label
    is never needed to transform it.

    Parameters
    ----------
    per_class : int
        Reference HMMs for each class.
    clips : int
        Sequences that each is trained on, drawn from its class's labelled rows.
    states, mixtures, iterations : int
        See :class:`emonb.hmm.HMM`.
    random_state : int
        Seeds the draw.
    """

    def __init__(
        self,
        per_class: int = 2,
        clips: int = 5,
        states: int = 2,
        mixtures: int = 2,
        iterations: int = 30,
        random_state: int = 0,
    ) -> None:
        self.per_class = per_class
        self.clips = clips
        self.states = states
        self.mixtures = mixtures
        self.iterations = iterations
        self.random_state = random_state

    def fit(self, X: Sequence[Array], y: Any) -> Self:
        """Train on n sequences ``X``, each ``(frames, dims)``, that have crisp or fuzzy labels ``y``, or none."""
        labels = memberships(y)[1]
        winners = np.where(has_label(labels), labels.argmax(axis=1), -1)
        random = np.random.default_rng(self.random_state)
        self.models_, offsets = [], []
        for label in np.unique(winners[winners >= 0]):
            rows = random.permutation(np.flatnonzero(winners == label))
            mean, deviation = trimmed_moments(np.concatenate([X[i] for i in rows]))
            for turn in range(self.per_class):
                share = rows[turn % len(rows) :: self.per_class][: self.clips]
                frames = (np.concatenate([X[i] for i in share]) - mean) / deviation
                model = hmm.HMM(self.states, self.mixtures, self.iterations).fit(frames, [len(X[i]) for i in share])
                # Folding the normalisation into the model lets all models score the same raw frames.
                model.means_, model.covars_ = model.means_ * deviation + mean, model.covars_ * deviation**2
                self.models_.append(model)
                offsets.append(np.log(deviation).sum())
        self.offsets_ = np.array(offsets)
        return self

    def transform(self, X: Sequence[Array]) -> Array:
        """Return log likelihoods per frame, ``(n, reference HMMs)``, for n sequences ``X``."""
        return hmm.log_likelihoods(self.models_, X) / np.array([len(x) for x in X])[:, None] + self.offsets_

    def arrays(self) -> Tree:
        """Return the reference ``hmms`` and their ``offsets``, for a model file."""
        return {"hmms": hmm.as_arrays(self.models_), "offsets": self.offsets_}

    @classmethod
    def read(cls, stored: Stored, dims: int) -> Self:
        """Rebuild a fitted aligner of frames with so many ``dims`` from its ``stored`` arrays."""
        aligner = cls()
        aligner.offsets_ = stored.numbers("offsets", None)
        aligner.models_ = hmm.from_arrays(stored["hmms"], len(aligner.offsets_), dims)
        return aligner
