"""Flattening the memberships of a clip that is unlike those of training. Its emotion stays the same."""

from dataclasses import dataclass

import numpy as np

from emonb._runtime.archive import Stored, Tree
from emonb.core import Array
from emonb.systems.acoustic import ridge
from emonb.systems.acoustic.speakers import Points

NEIGHBOURS = 10
"""The training clips that a clip is compared with. Fewer would be swayed by one that has the same words."""
EVIDENCE = np.array([1.0, 0.1])
"""The weights of a clip's angle to its neighbours, and of its distance from them. A bad room changes the distance
too, where the model still does well."""
NOVELTY, SHARPNESS = (0.5, 1.5), (1.0, 0.15)
"""As novelty rises from its first value to its second, scores are scaled down likewise. Most new speakers stay below
the first. These were fitted by training on each of four corpora, and testing on the others and on degraded clips."""
_REFERENCE_ROWS = 300  # Enough to find a median and a spread.
_LEAST_SPREAD = 0.02  # With few features every clip has close neighbours, and a tiny spread would make many novel.


def remoteness(points: Points, support: Points, inner: Array) -> Array:
    """Measure how far some clips lie from their nearest training clips.

    The directions in which channels move a clip are left out. They hold its broad outline, in which any loud clip is
    like any other, and it is the finer detail that gives another corpus away.

    Parameters
    ----------
    points, support : Points
        The clips, and the training clips.
    inner : ndarray of shape (n, support)
        Their inner products; minus infinity for a pair that is not to be compared.

    Returns
    -------
    ndarray of shape (n, 2)
        One less the mean cosine, and the mean squared distance as a share of the mean squared length.
    """
    inner = inner - points.outline @ support.outline.T
    own, theirs = (np.maximum(each.squares - np.square(each.outline).sum(axis=1), 1e-3) for each in (points, support))
    angles = 1 - inner / np.sqrt(np.outer(own, theirs))
    distances = ridge.squared_distances(inner, own, theirs) / theirs.mean()
    nearest = [np.partition(gaps, NEIGHBOURS - 1, axis=1)[:, :NEIGHBOURS] for gaps in (angles, distances)]
    return np.mean(nearest, axis=2).T


@dataclass(frozen=True)
class Novelty:
    """The ``usual`` :func:`remoteness` ``(2,)`` of a new speaker's clip, and its ``spread``."""

    usual: Array
    spread: Array

    @classmethod
    def fit(cls, support: Points, inner: Array) -> Novelty | None:
        """Measure training clips against those of other speakers, or against all others if too few are named.

        Parameters
        ----------
        support : Points
        inner : ndarray of shape (support, support)

        Returns
        -------
        Novelty or None
            None if there are too few clips to tell what is usual.
        """
        if len(support) <= 2 * NEIGHBOURS:
            return None
        rows = slice(None, None, 1 + len(support) // _REFERENCE_ROWS)
        others = (support.speakers[rows, None] != support.speakers) | (support.speakers == "")
        if others.sum(axis=1).min() <= NEIGHBOURS:
            others[:] = True
        others &= np.arange(len(support))[rows, None] != np.arange(len(support))
        found = remoteness(support[rows], support, np.where(others, inner[rows], -np.inf))
        low, usual, high = np.percentile(found, (16, 50, 84), axis=0)  # One deviation either way, were it normal.
        return cls(usual, np.maximum((high - low) / 2, _LEAST_SPREAD))

    def sharpness(self, points: Points, support: Points, inner: Array) -> Array:
        """Return the factor ``(n,)`` on the scores of some clips. The arguments are those of :func:`remoteness`."""
        deviations = (remoteness(points, support, inner) - self.usual) / self.spread
        return np.interp(deviations @ EVIDENCE, NOVELTY, SHARPNESS)

    def arrays(self) -> Tree:
        """Return what a model file stores."""
        return {"usual": self.usual, "spread": self.spread}

    @classmethod
    def read(cls, stored: Stored) -> Novelty:
        """Rebuild it from its ``stored`` arrays."""
        return cls(stored.numbers("usual", 2), stored.positive("spread", 2))
