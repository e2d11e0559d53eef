"""The short way to add a system: write the learner, and take the representation ready made."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from sklearn.base import clone

from emonb._runtime.archive import Stored, Tree
from emonb.core import Array, Views
from emonb.systems.acoustic.embedding import Embedding
from emonb.systems.base import System
from emonb.systems.parts import Head, Pool


@dataclass(frozen=True)
class ArrayHead(Head):
    """Arrays by name, and the function that applies them to vectors."""

    learnt: dict[str, Array]
    apply: Callable[[dict[str, Array], Array], Array]

    def memberships(self, clips: Array) -> Array:
        """Return memberships ``(n, k)`` for vectors ``(n, dims)``."""
        return self.apply(self.learnt, clips)

    def arrays(self) -> Tree:
        """Return the arrays that were learnt."""
        return self.learnt


class VectorSystem(System):
    """A system whose feature sets are joined into one standardised vector. Write :meth:`learn` and :meth:`apply`."""

    def learn(self, vectors: Array, labels: Array) -> dict[str, Array]:
        """Learn from the training clips.

        Parameters
        ----------
        vectors : ndarray of shape (n, dims)
            Their squared length is about one.
        labels : ndarray of shape (n, k)
            Memberships; zero where there is no label.

        Returns
        -------
        dict
            All that :meth:`apply` needs, as arrays by name. A model file stores them under these names.
        """
        raise NotImplementedError

    def apply(self, learnt: dict[str, Array], vectors: Array) -> Array:
        """Classify clips.

        Parameters
        ----------
        learnt : dict
            From :meth:`learn`.
        vectors : ndarray of shape (n, dims)

        Returns
        -------
        ndarray of shape (n, k)
            Memberships, whose rows sum to one.
        """
        raise NotImplementedError

    def make_pool(self, views: Views, labels: Array) -> Pool:
        """Embed the clips."""
        embedding, vectors = Embedding.fit(views)
        return Pool(embedding, views, vectors)

    def make_head(self, pool: Pool, labels: Array) -> ArrayHead:
        """Call :meth:`learn`."""
        return ArrayHead(self.learn(pool.clips, labels), clone(self).apply)

    def read_representation(self, stored: Stored, widths: Mapping[str, int]) -> Embedding:
        """Rebuild the embedding."""
        return Embedding.read(stored, widths)

    def read_head(self, stored: Stored, representation: Embedding, classes: int) -> ArrayHead:
        """Take the learnt arrays as they were stored."""
        return ArrayHead({name: stored.array(name) for name in stored}, clone(self).apply)
