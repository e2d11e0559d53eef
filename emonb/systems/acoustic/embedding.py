"""Joining feature sets into one long vector per utterance, without any labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from emonb import features, gaussians
from emonb._runtime.archive import Stored, Tree
from emonb.core import Array, Copies, Views, moments, sample_frames
from emonb.features.dsp import delta
from emonb.systems.parts import Representation

SHARES = {"cepstrum": 0.5, "texture": 0.5, "trajectory": 1.7, "encoder": 27.0}
"""Each set's part of the vector's variance; any other set has 1. They were chosen on EmoDB and CREMA-D. The cepstrum
repeats much of the spectrum, and an encoder alone is worth about four times all the other sets."""
GAUSSIANS = 32
"""In the mixture behind a Fisher vector: about one for each kind of speech sound."""
MOST_DEVIATIONS = 3.0
"""A feature is clipped here, so that no single one can make a clip an outlier."""
ROUNDING = 1e-5
"""The least deviation of a column of our own sets. A few vary only by rounding, which must not be scaled up."""
# The mixture only has to sort frames roughly, so a sample and a few iterations are enough.
_MIXTURE_CLIPS, _MIXTURE_FRAMES, _MIXTURE_ITERATIONS = 1000, 30_000, 12
_FISHER_CLIPS = 16  # Done at once; their frames stay in the processor's cache.


@dataclass(frozen=True)
class Mixture:
    """Gaussians with ``weights`` ``(m,)``, and ``means`` and ``variances`` ``(m, dims)``."""

    weights: Array
    means: Array
    variances: Array

    def arrays(self) -> Tree:
        """Return them in the shape of one HMM with one state, which is how a model file holds them."""
        return {
            "weights": self.weights[None, None],
            "means": self.means[None, None],
            "variances": self.variances[None, None],
        }

    @classmethod
    def read(cls, stored: Stored, dims: int) -> Mixture:
        """Rebuild a mixture from its ``stored`` arrays, for frames of so many ``dims``."""
        means = stored.numbers("means", 1, 1, None, dims)
        weights, variances = stored.positive("weights", *means.shape[:3]), stored.positive("variances", *means.shape)
        return cls(weights[0, 0], means[0, 0], variances[0, 0])


def fisher_vectors(mixture: Mixture, sequences: Sequence[Array]) -> Array:
    """Describe each sequence by how its frames pull on the means and variances of a Gaussian mixture.

    Parameters
    ----------
    mixture : Mixture
    sequences : sequence of n ndarrays of shape (frames, dims)

    Returns
    -------
    ndarray of shape (n, 2 * m * dims)
        The gradient of the log likelihood, square-rooted and scaled to unit length.
    """
    mean, variance, dims = mixture.means, mixture.variances, mixture.means.shape[1]
    powers = gaussians.powers(np.concatenate(sequences), np.zeros(dims))
    shares = gaussians.mix(gaussians.coefficients(mixture.weights, mean, variance) @ powers.T)[1]
    edges = np.cumsum([0, *map(len, sequences)])
    sums = np.array([shares[:, start:stop] @ powers[start:stop] for start, stop in pairwise(edges)])
    first, second, count = sums[..., :dims], sums[..., dims:-1], sums[..., -1:]
    shift = (first - count * mean) / np.sqrt(variance)
    stretch = ((second - 2 * first * mean + count * mean**2) / variance - count) / np.sqrt(2)
    pull = (np.concatenate([shift, stretch], axis=2) / np.sqrt(mixture.weights)[:, None]).reshape(len(sums), -1)
    pull = np.copysign(np.sqrt(np.abs(pull)), pull)
    return pull / (np.linalg.norm(pull, axis=1, keepdims=True) + 1e-12)


@dataclass(frozen=True)
class Block:
    """How one feature set enters the vector. Sequences first become Fisher vectors, under the ``mixture``."""

    mixture: Mixture | None
    mean: Array
    deviation: Array
    share: float
    """Of the whole vector's variance."""

    def scale(self, x: Array) -> None:
        """Standardise the set's vectors ``x`` ``(n, dims)`` and give them their share, in place."""
        x -= self.mean
        x /= self.deviation
        np.clip(x, -MOST_DEVIATIONS, MOST_DEVIATIONS, out=x)
        x *= np.sqrt(self.share / len(self.mean))


@dataclass(frozen=True)
class Embedding(Representation):
    """Standardised feature sets side by side, with a total variance of about one."""

    blocks: dict[str, Block]

    @classmethod
    def fit(cls, views: Views) -> tuple[Embedding, Array]:
        """Return the embedding of all sets in ``views``, and those utterances as float32 ``(n, dims)``."""
        shares = {name: SHARES.get(features.family(name), 1.0) for name in views}
        blocks, vectors = {}, []
        for name, share in shares.items():
            mixture = _fit_mixture(views[name]) if views.is_sequence(name) else None
            vectors.append(_as_vectors(mixture, views[name]))
            mean, deviation = (part.astype(np.float32) for part in moments(vectors[-1]))
            blocks[name] = Block(mixture, mean, _floored(name, deviation), share / sum(shares.values()))
        embedding = cls(blocks)
        return embedding, embedding._join(vectors)

    def transform(self, views: Views) -> Array:
        """Return the utterances of ``views`` as float32 ``(n, dims)``."""
        return self._join([_as_vectors(block.mixture, views[name]) for name, block in self.blocks.items()])

    def moves(self, copies: Copies, x: Array) -> Array:
        """Return ``(copies, dims)`` how far each of the ``copies`` lies from its clip, whose vectors are ``x``."""
        moves = np.zeros((len(copies.of), self.width), np.float32)
        for name, columns in self.columns().items():
            if name in copies.views.sets:  # Any other set counts as unmoved.
                block, own = self.blocks[name], moves[:, columns]
                own += _as_vectors(block.mixture, copies.views[name])
                block.scale(own)
                own -= x[copies.of, columns]
        return moves

    def _join(self, vectors: list[Array]) -> Array:
        joined = np.concatenate(vectors, axis=1, dtype=np.float32)
        for name, columns in self.columns().items():
            self.blocks[name].scale(joined[:, columns])
        return joined

    @property
    def width(self) -> int:
        """The length of the joined vector."""
        return sum(len(block.mean) for block in self.blocks.values())

    def columns(self) -> dict[str, slice]:
        """Return where each set lies in the joined vector."""
        edges = np.cumsum([0, *(len(block.mean) for block in self.blocks.values())])
        return {name: slice(*ends) for name, ends in zip(self.blocks, pairwise(edges))}

    @property
    def steps(self) -> Array:
        """A 36th of each column's deviation, ``(dims,)``. On this grid a vector fits in a byte a column."""
        return np.concatenate(
            [np.full(len(b.mean), np.sqrt(b.share / len(b.mean)) / 36, "f4") for b in self.blocks.values()]
        )

    def in_steps(self, x: Array) -> Array:
        """Return the vectors ``x`` ``(n, dims)`` as whole numbers of :attr:`steps`, from -127 to 127."""
        counts = x / self.steps
        return np.clip(np.rint(counts, out=counts), -127, 127, out=counts).astype(np.int8)

    def vectors(self, clips: Array, name: str | None = None) -> Array:
        """Return the joined vectors ``clips`` as they are, or only the columns of the set ``name``."""
        return clips[:, self.columns()[name]] if name else clips

    def arrays(self) -> Tree:
        """Return each set's ``mean``, ``deviation`` and ``share``, and for sequences its ``mixture``."""
        tree: dict[str, dict] = {}
        for name, block in self.blocks.items():
            tree[name] = {"mean": block.mean, "deviation": block.deviation, "share": block.share}
            if block.mixture:
                tree[name]["mixture"] = block.mixture.arrays()
        return tree

    @classmethod
    def read(cls, stored: Stored, widths: Mapping[str, int]) -> Embedding:
        """Rebuild an embedding from its ``stored`` arrays, for feature sets of these ``widths``."""
        blocks = {}
        for name, width in widths.items():
            own, mixture = stored[name], None
            if "mixture" in own:
                mixture = Mixture.read(own["mixture"], 2 * width)
                width = 2 * mixture.means.size
            share = float(own.positive("share"))
            blocks[name] = Block(
                mixture, own.numbers("mean", width), _floored(name, own.positive("deviation", width)), share
            )
        return cls(blocks)


def _floored(name: str, deviation: Array) -> Array:
    return np.maximum(deviation, ROUNDING) if name in features.SYSTEM_SETS["acoustic"] else deviation


def _as_vectors(mixture: Mixture | None, values: Array | Sequence[Array]) -> Array:
    if mixture is None:
        return np.asarray(values)
    parts = (values[start : start + _FISHER_CLIPS] for start in range(0, len(values), _FISHER_CLIPS))
    return np.concatenate([fisher_vectors(mixture, list(map(_with_slopes, part))).astype(np.float32) for part in parts])


def _with_slopes(frames: Array) -> Array:
    return np.hstack([frames, delta(frames, 2)], dtype=float)


def _fit_mixture(sequences: Sequence[Array]) -> Mixture:
    from emonb import hmm  # With hmmlearn comes scikit-learn, which predicting does without.

    some = sequences[:: 1 + len(sequences) // _MIXTURE_CLIPS]
    frames = sample_frames([_with_slopes(x) for x in some], _MIXTURE_FRAMES)
    deviation = moments(frames)[1]
    # An HMM of one state is a Gaussian mixture. scikit-learn's GaussianMixture takes 1.6 to 2.7 times as long,
    # and this fit is a third of the time that a fold of EmoDB takes.
    fitted = hmm.HMM(1, GAUSSIANS, _MIXTURE_ITERATIONS).fit(frames / deviation)
    return Mixture(fitted.weights_[0], fitted.means_[0] * deviation, fitted.covars_[0] * deviation**2)
