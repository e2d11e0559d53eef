"""The thesis's recogniser (its figure 4.1): align the sequences, one F²SVM per feature set, multiply."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from emonb import fusion
from emonb._runtime.archive import Stored, Tree
from emonb.align import Aligner
from emonb.core import Array, Views, has_label, moments
from emonb.features import SYSTEM_SETS
from emonb.fsvm import F2SVM
from emonb.systems.ensemble import Ensemble, FusedHead, require_some
from emonb.systems.parts import Pool, Representation

GAMMA = 0.5
"""Of the RBF kernel, times the dimensions. Two typical clips then have a kernel of 1 / e."""
WHITENING_FLOOR = 0.02
"""Added to each direction's variance before whitening, so that directions of mere noise are not blown up."""


@dataclass(frozen=True)
class Scaler:
    """A mean ``(dims,)``, and a factor per column ``(dims,)`` or a whitening matrix ``(dims, dims)``."""

    mean: Array
    scale: Array

    @classmethod
    def fit(cls, x: Array, *, whiten: bool) -> Scaler:
        """Return the scaler that gives ``x`` ``(n, dims)`` a mean variance of one; ``whiten`` also decorrelates it."""
        mean, deviation = moments(x)
        if not whiten:
            return cls(mean, 1 / deviation)
        unit = (x - mean) / deviation
        variances, directions = np.linalg.eigh(unit.T @ unit / len(x))
        matrix = directions / np.sqrt(variances + WHITENING_FLOOR) @ directions.T
        return cls(mean, matrix / deviation[:, None] / ((unit @ matrix).std() + 1e-12))

    def __call__(self, x: Array) -> Array:
        """Return ``x`` ``(n, dims)`` scaled."""
        return (x - self.mean) * self.scale if self.scale.ndim == 1 else (x - self.mean) @ self.scale


@dataclass(frozen=True)
class AlignedSets(Representation):
    """A vector for each feature set: sequences are aligned, and then every set is scaled."""

    aligners: dict[str, Aligner]
    scalers: dict[str, Scaler]

    def transform(self, views: Views) -> Views:
        """Return each set of ``views`` as the ``(n, dims)`` array that its F²SVM sees."""
        vectors = {}
        for name, scaler in self.scalers.items():
            x = self.aligners[name].transform(views[name]) if name in self.aligners else views[name]
            vectors[name] = scaler(x)
        return Views(vectors)

    def vectors(self, clips: Views, name: str | None = None) -> Array:
        """Return the vectors ``(n, dims)`` that the F²SVM of one set sees, or those of all side by side."""
        return clips[name] if name else np.hstack([clips[each] for each in clips])

    def arrays(self) -> Tree:
        """Return, for each set, its ``mean`` and ``scale``, and for sequences its ``aligner``."""
        tree: dict[str, dict] = {name: {"mean": each.mean, "scale": each.scale} for name, each in self.scalers.items()}
        for name, aligner in self.aligners.items():
            tree[name]["aligner"] = aligner.arrays()
        return tree


@dataclass(frozen=True)
class FuzzySVMs(FusedHead):
    """An F²SVM for each feature set."""

    svms: dict[str, F2SVM]

    def scores(self, clips: Views) -> Array:
        """Return the logarithms ``(sets, n, k)`` of the F²SVMs' memberships."""
        return fusion.logs(np.array([svm.predict_proba(clips[name]) for name, svm in self.svms.items()]))

    def arrays(self) -> Tree:
        """Return the ``weights`` of the sets, and their ``svms``."""
        return {"weights": self.weights, "svms": {name: svm.arrays() for name, svm in self.svms.items()}}


class Thesis(Ensemble):
    """Esparza García's system. Unlabelled rows take no part.

    The thesis names no kernel. Ours is an RBF on standardised features. We depart from it in two ways, which
    ``balanced=False`` and ``whiten=False`` undo.

    Parameters
    ----------
    sets : sequence of str
        Feature sets. Those that are sequences are aligned by :class:`~emonb.align.Aligner`.
    C, slope, balanced
        See :class:`~emonb.fsvm.F2SVM`.
    weights : {"equal", "mce", "mmi"}
        Equal weights are the thesis's product rule.
    random_state : int
        Seeds the choice of clips for the reference HMMs.
    whiten : bool
        Decorrelate each aligned set, for the F²SVMs and for k-NN alike. Its coordinates, all likelihoods of one clip,
        otherwise rise and fall together.
    """

    slow_to_represent = True

    def __init__(
        self,
        sets: Sequence[str] = SYSTEM_SETS["thesis"],
        C: float = 2.0,
        slope: float = 2.0,
        balanced: bool = True,
        weights: str = "equal",
        random_state: int = 0,
        whiten: bool = True,
    ) -> None:
        self.sets = sets
        self.C = C
        self.slope = slope
        self.balanced = balanced
        self.weights = weights
        self.random_state = random_state
        self.whiten = whiten

    def make_pool(self, views: Views, labels: Array) -> Pool:
        """Train the reference HMMs and the scalers on the labelled clips."""
        require_some(labels)
        aligners, scalers, vectors = {}, {}, {}
        for name in views:
            x = views[name]
            if views.is_sequence(name):
                aligners[name] = Aligner(random_state=self.random_state).fit(x, labels)
                x = aligners[name].transform(x)
            scalers[name] = Scaler.fit(x[has_label(labels)], whiten=self.whiten and name in aligners)
            vectors[name] = scalers[name](x)
        return Pool(AlignedSets(aligners, scalers), views, Views(vectors))

    def equal_head(self, pool: Pool, labels: Array) -> FuzzySVMs:
        """Train an F²SVM on each set. Weights of one make the product rule."""
        svms = {}
        for name in pool.clips:
            svm = F2SVM(self.C, gamma=GAMMA / pool.clips.width(name), slope=self.slope, balanced=self.balanced)
            svms[name] = svm.fit(pool.clips[name], labels)
        return FuzzySVMs(np.ones(len(svms)), svms)

    def read_representation(self, stored: Stored, widths: Mapping[str, int]) -> AlignedSets:
        """Rebuild the aligners and scalers."""
        aligners, scalers = {}, {}
        for name, width in widths.items():
            own, shape = stored[name], [width]
            if "aligner" in own:
                aligners[name] = Aligner.read(own["aligner"], width)
                shape = [len(aligners[name].models_)] * (2 if self.whiten else 1)
            scalers[name] = Scaler(own.numbers("mean", shape[0]), own.numbers("scale", *shape))
        return AlignedSets(aligners, scalers)

    def read_head(self, stored: Stored, representation: AlignedSets, classes: int) -> FuzzySVMs:
        """Rebuild the F²SVMs."""
        scalers = representation.scalers
        svms = {name: F2SVM.read(stored["svms"][name], len(each.mean), classes) for name, each in scalers.items()}
        return FuzzySVMs(stored.numbers("weights", len(svms)), svms)
