"""Ignoring the channel: estimating how far a room or a microphone has moved a vector, and moving it back.

The estimate is a ridge regression, learnt from clips and their degraded copies, so it takes no labels. Training on the
copies as further clips does no better, and would multiply the size of every kernel matrix. Shrinking the directions
in which copies differ costs several points with few labels, as emotion moves a vector along them too.
"""

from dataclasses import dataclass

import numpy as np

from emonb._runtime.archive import Stored, Tree
from emonb.core import Array, narrowest

DIRECTIONS = 200
"""The most that moves are described by. Channels move a clip little along any further one."""
PENALTY = 0.7
"""Of the regression, for vectors whose squared length is about one. Half or twice as much scores the same."""
LABELS, DOUBT = (15, 40), (0.25, 0.0)
"""As the labels a class rise from the first count to the second, the doubt falls likewise. A clean clip's estimated
move is about 0.25 long, and is partly its emotion. Losing that costs three points with few labels, and none with many.
"""
_NEGLIGIBLE = 1e-5  # The variance along a direction that is only rounding.


@dataclass(frozen=True)
class ChannelFilter:
    """The ``directions`` ``(m, dims)`` of a channel's moves, and ``weights`` ``(m, dims)`` that estimate each.

    A filter with no directions changes nothing.
    """

    directions: Array
    weights: Array
    doubt: float = 0.0
    """An estimated move up to this long is ignored, and one of twice the length is taken away whole."""

    @classmethod
    def fit(cls, x: Array, of: Array, moves: Array, labels_per_class: float) -> ChannelFilter:
        """Learn to find a copy's move, and to find none in a clip as it was recorded.

        Parameters
        ----------
        x : ndarray of shape (n, dims)
            The clips' vectors.
        of : ndarray of shape (copies,)
            The row of ``x`` that each copy was made from.
        moves : ndarray of shape (copies, dims)
            Each copy's vector, less its clip's.
        labels_per_class : float
            How many there are so far, on average.

        Returns
        -------
        ChannelFilter
        """
        from scipy import linalg

        # There are fewer rows than dimensions, so both steps work on the rows' inner products.
        squares, mixtures = linalg.eigh(moves @ moves.T, driver="evd")
        largest = np.flatnonzero(squares > _NEGLIGIBLE * len(moves))[-DIRECTIONS:]
        directions = (mixtures[:, largest] / np.sqrt(squares[largest])).T @ moves
        rows = np.vstack([x[of] + moves, x[np.unique(of)]])
        wanted = np.pad(moves @ directions.T, ((0, len(rows) - len(of)), (0, 0)))
        gram = rows @ rows.T + PENALTY * np.eye(len(rows), dtype=np.float32)
        weights = linalg.cho_solve(linalg.cho_factor(gram), wanted).T @ rows
        directions, weights = (each.astype(np.float16).astype(np.float32) for each in (directions, weights))
        return cls(directions, weights, float(np.interp(labels_per_class, LABELS, DOUBT)))

    def apply(self, x: Array) -> Array:
        """Return the vectors ``x`` ``(n, dims)``, less their estimated moves, as far as we believe those."""
        estimates = x @ self.weights.T
        estimates *= np.interp(np.linalg.norm(estimates, axis=1, keepdims=True), (self.doubt, 2 * self.doubt), (0, 1))
        moves = estimates @ self.directions
        return np.subtract(x, moves, out=moves)

    def arrays(self) -> Tree:
        """Return what a model file stores. :meth:`fit` has rounded the matrices, so that they take half the room."""
        return {"directions": narrowest(self.directions), "weights": narrowest(self.weights), "doubt": self.doubt}

    @classmethod
    def read(cls, stored: Stored, width: int) -> ChannelFilter:
        """Rebuild a filter from its ``stored`` arrays, for vectors of this ``width``."""
        directions = stored.numbers("directions", None, width).astype(np.float32)
        weights = stored.numbers("weights", len(directions), width).astype(np.float32)
        return cls(directions, weights, float(stored.numbers("doubt")))
