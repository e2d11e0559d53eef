"""Cullen and Harte's recogniser: a left-to-right HMM per class and feature set, and a sum of log likelihoods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.decomposition import PCA

from emonb import hmm
from emonb._runtime.archive import Stored, Tree
from emonb.core import Array, EmonbError, Views, has_label, moments, sample_frames, softmax
from emonb.features import SYSTEM_SETS
from emonb.features.dsp import delta
from emonb.systems.ensemble import Ensemble, FusedHead, require_some
from emonb.systems.parts import Pool, Representation

KEPT_VARIANCE = 0.99
"""The share of the variance that PCA keeps. The paper gives none; 95% loses about two points of UAR."""
CEPSTRA = ("mfcc", "mfcc12")
"""The sets that skip PCA, as in the paper, since the cosine transform has already decorrelated them."""
ITERATIONS = 10
"""Of Baum-Welch. The likelihood has all but stopped rising by then."""
_PCA_FRAMES = 20_000  # Plenty to estimate a covariance from.
_UNSEEN = -1e12  # The score of a class that had no training clip.


@dataclass(frozen=True)
class ProjectedFrames(Representation):
    """For each set, a mean ``(dims,)`` and a matrix ``(dims, components)`` that standardises and reduces frames."""

    means: dict[str, Array]
    matrices: dict[str, Array]

    def transform(self, views: Views) -> Views:
        """Return each set of ``views`` as the sequences ``(frames, 2 * components)`` that its HMMs see."""
        return Views({name: [self._project(name, x) for x in views[name]] for name in self.means})

    def _project(self, name: str, frames: Array) -> Array:
        reduced = (np.atleast_2d(frames) - self.means[name]) @ self.matrices[name]
        return np.hstack([reduced, delta(reduced)])

    def arrays(self) -> Tree:
        """Return each set's ``mean`` and ``matrix``."""
        return {name: {"mean": self.means[name], "matrix": self.matrices[name]} for name in self.means}


@dataclass(frozen=True)
class ClassHMMs(FusedHead):
    """For each feature set, an HMM of each class that was ``seen`` in training, of so many ``classes``."""

    models: dict[str, list[hmm.HMM]]
    seen: Array
    classes: int

    def scores(self, clips: Views) -> Array:
        """Return the log likelihoods ``(sets, n, k)`` of the paper's equation 1.

        Its sets all have a frame every 10 ms. One that has fewer is scaled up to as many, to keep its say.
        """
        out, frames = np.full((len(self.models), len(clips), self.classes), _UNSEEN), _frames(clips)
        for scores, own, (name, models) in zip(out, frames, self.models.items()):
            scores[:, self.seen] = hmm.log_likelihoods(models, clips[name]) * (frames.max(axis=0) / own)[:, None]
        return out

    def soften(self, scores: Array, clips: Views) -> Array:
        """Return the memberships ``(..., n, k)`` of the ``scores`` per frame, which changes no decision.

        An HMM takes its frames for independent witnesses, so whole likelihoods would give all or nothing.
        """
        return softmax(scores / _frames(clips).max(axis=0)[:, None])

    def arrays(self) -> Tree:
        """Return the ``weights`` of the sets, their ``hmms``, and the classes ``seen``."""
        hmms = {name: hmm.as_arrays(models) for name, models in self.models.items()}
        return {"weights": self.weights, "seen": self.seen, "hmms": hmms}


def _frames(clips: Views) -> Array:
    return np.array([[len(x) for x in clips[name]] for name in clips])


class LateHMM(Ensemble):
    """Late integration of HMM classifiers. A clip counts towards each class by its membership.

    Frames are standardised and, except for MFCCs, reduced by PCA to 99% of their variance; then three-frame deltas
    are appended. The class with the largest weighted sum of log likelihoods wins.

    Parameters
    ----------
    sets : sequence of str
        Feature sets. A static one counts as a sequence of one frame.
    states, mixtures : int
        1 to 5 states, with 1 to 15 Gaussians each.
    weights : {"equal", "mce", "mmi"}
        How the sets are weighted.
    """

    median = 7

    def __init__(
        self, sets: Sequence[str] = SYSTEM_SETS["late-hmm"], states: int = 3, mixtures: int = 4, weights: str = "equal"
    ) -> None:
        self.sets = sets
        self.states = states
        self.mixtures = mixtures
        self.weights = weights

    def make_pool(self, views: Views, labels: Array) -> Pool:
        """Fit each set's projection to the frames of the labelled clips."""
        require_some(labels)
        labelled, means, matrices = views[has_label(labels)], {}, {}
        for name in views:
            frames = sample_frames([np.atleast_2d(x) for x in labelled[name]], _PCA_FRAMES)
            mean, deviation = moments(frames)
            matrix = np.diag(1 / deviation)
            if name not in CEPSTRA and np.ptp(frames, axis=0).any():
                matrix = matrix @ PCA(KEPT_VARIANCE).fit((frames - mean) / deviation).components_.T
            means[name], matrices[name] = mean.astype(np.float32), matrix.astype(np.float32)
        representation = ProjectedFrames(means, matrices)
        return Pool(representation, views, representation.transform(views))

    def make_head(self, pool: Pool, labels: Array) -> FusedHead:
        """Train the HMMs and their weights. These are scaled to sum to one, which changes no decision."""
        head = super().make_head(pool, labels)
        return replace(head, weights=head.weights / head.weights.sum())

    def equal_head(self, pool: Pool, labels: Array) -> ClassHMMs:
        """Train an HMM for each set and class."""
        if not (1 <= self.states <= 5 and 1 <= self.mixtures <= 15):
            raise EmonbError("late-hmm takes 1 to 5 states and 1 to 15 mixtures.")
        seen = np.flatnonzero(labels.any(axis=0))
        models = {name: [self._train(pool.clips[name], labels[:, c]) for c in seen] for name in pool.clips}
        return ClassHMMs(np.full(len(models), 1 / len(models)), models, seen, labels.shape[1])

    def _train(self, sequences: list[Array], shares: Array) -> hmm.HMM:
        chosen = [sequences[i] for i in np.flatnonzero(shares)]
        model = hmm.HMM(self.states, self.mixtures, ITERATIONS, left_to_right=True)
        return model.fit(np.concatenate(chosen), [len(x) for x in chosen], shares[shares > 0])

    def read_representation(self, stored: Stored, widths: Mapping[str, int]) -> ProjectedFrames:
        """Rebuild the projections."""
        means = {name: stored[name].numbers("mean", width) for name, width in widths.items()}
        matrices = {name: stored[name].numbers("matrix", width, None) for name, width in widths.items()}
        return ProjectedFrames(means, matrices)

    def read_head(self, stored: Stored, representation: ProjectedFrames, classes: int) -> ClassHMMs:
        """Rebuild the HMMs."""
        seen = stored.indices("seen", None, range(classes))
        models = {
            name: hmm.from_arrays(stored["hmms"][name], len(seen), 2 * matrix.shape[1])
            for name, matrix in representation.matrices.items()
        }
        return ClassHMMs(stored.numbers("weights", len(models)), models, seen, classes)
